"""Label trees of other packages. Each job times itself, and returns each row's best labels."""

import os
import tempfile
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.timing import THREADS, clock

#: Omikuji's defaults are Parabel's. Bonsai has a shallow, unbalanced tree with wide nodes.
OMIKUJI = {"Parabel": {}, "Bonsai": {"k": 100, "balanced": False, "max_depth": 3}}


@contextmanager
def _without_stderr():
    """Omikuji's progress bars cannot be turned off."""
    kept = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)


def _omikuji(method, rows, labels, folder, k):
    """Return the seconds to fit, which leave out writing its input, and a way to predict."""
    import omikuji

    settings, path = omikuji.Model.default_hyper_param(), Path(folder, "train.txt")
    for name, value in OMIKUJI[method].items():
        setattr(settings, name if name == "max_depth" else f"cluster_{name}", value)
    is_filled = rows.getnnz(axis=1) * labels.getnnz(axis=1) > 0  # it cannot read the others
    with path.open("wb") as file:
        file.write(b"%d %d %d\n" % (is_filled.sum(), rows.shape[1], labels.shape[1]))
        dump_svmlight_file(rows[is_filled], labels[is_filled], file, multilabel=True)
    start = clock()
    with _without_stderr():
        model = omikuji.Model.train_on_data(str(path), settings, n_threads=THREADS)
    model.densify_weights(0.05)  # as its manual advises for faster prediction
    model.init_prediction_thread_pool(THREADS)

    def predict(new):
        entries = list(zip(new.indices.tolist(), new.data.tolist(), strict=True))
        found = (model.predict(entries[a:b], top_k=k) for a, b in pairwise(new.indptr))
        return [[label for label, _ in own] for own in found]

    return clock() - start, predict


def _pecos(method, rows, labels, folder, k):
    """XR-Linear with its defaults. It predicts fastest once it is loaded for that alone."""
    from pecos.xmc import Indexer, LabelEmbeddingFactory
    from pecos.xmc.xlinear.model import XLinearModel

    start, labels, rows = clock(), labels.astype(np.float32), rows.sorted_indices()
    centroids = LabelEmbeddingFactory.create(labels, rows, method="pifa", threads=THREADS)
    tree = Indexer.gen(centroids, indexer_type="hierarchicalkmeans", threads=THREADS)
    trained = XLinearModel.train(rows, labels, C=tree, threads=THREADS)
    seconds = clock() - start
    trained.save(folder)
    model = XLinearModel.load(folder, is_predict_only=True)

    def predict(new):
        found = model.predict(new.sorted_indices(), only_topk=k, threads=THREADS)
        order = np.argsort(-found.data.reshape(-1, k), axis=1)
        return np.take_along_axis(found.indices.reshape(-1, k), order, axis=1).tolist()

    return seconds, predict


def top_labels(method, texts, Y, asked, k):
    """Return the seconds to fit and to predict, and the (m, k) best labels of the asked texts.

    Y is the parts of a CSR matrix as lists, since the two environments' NumPy may differ.
    """

    def job():
        labels, start = sparse.csr_matrix(Y[:3], Y[3]), clock()
        words = TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32)
        rows, fit = words.fit_transform(texts), _omikuji if method in OMIKUJI else _pecos
        counting = clock() - start
        with tempfile.TemporaryDirectory() as folder:
            fitting, predict = fit(method, rows, labels, folder, k)
        start, best = clock(), predict(words.transform(asked))
        return counting + fitting, clock() - start, best

    return job
