"""What a label graph adds to another model's scores, on real text.

GoEmotions (Demszky et al. 2020) has Reddit comments that people labelled with 28 emotions; some of
its text is offensive. Pass the folder that holds ``goemotions-train.tsv``, ``-dev.tsv``,
``-test.tsv`` and ``goemotions-labels.txt``. The first model is a linear one, but a neural
network's logits go in the same way.
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from labelgraph import CRF, BinaryRelevance, metrics

if len(sys.argv) != 2:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
emotions = (folder / "goemotions-labels.txt").read_text("utf-8").split()


def read(part):
    table = pd.read_csv(folder / f"goemotions-{part}.tsv", sep="\t", header=None, dtype=str)
    numbers = [str(number) for number in range(len(emotions))]
    return table[0], table[1].str.get_dummies(",")[numbers].set_axis(emotions, axis=1)


(train, Y_train), (dev, Y_dev), (test, Y_test) = map(read, ("train", "dev", "test"))
words = TfidfVectorizer(min_df=2, sublinear_tf=True, token_pattern=r"\w+|[^\w\s]")
first_model = make_pipeline(words, BinaryRelevance(C=3.0)).fit(train, Y_train)

# The CRF must learn from rows that the first model has not seen.
held_out, scores = first_model.predict_proba(dev), first_model.predict_proba(test)
calibrated = CRF("independent", unary="probabilities").fit(held_out, Y_dev)
crf = CRF("full", unary="probabilities").fit(held_out, Y_dev)

print(f"{'':<28}{'whole set right':>16}{'row F1':>10}{'empty sets':>12}")
for name, sets in {
    "scores above 0.5": scores > 0.5,
    "calibrated, above 0.5": calibrated.predict(scores),
    "the best single threshold": calibrated.predict(scores, decision="f1_micro"),
    "the CRF's best set": crf.predict(scores),
}.items():
    accuracy, f1 = metrics.subset_accuracy(Y_test, sets), metrics.samples_f1(Y_test, sets)
    print(f"{name:<28}{accuracy:>16.1%}{f1:>10.3f}{(sets.sum(axis=1) == 0).mean():>12.1%}")
print(f"\n{crf.couplings().head().to_string(index=False)}")
