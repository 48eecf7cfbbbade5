"""Rerun the ML-CRF paper's experiment, and print it as Markdown: ``python -m benchmarks.paper``.

Each finished fold is kept, so an interrupted run resumes where it stopped.
"""

import argparse
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import parallel_config
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import labelgraph
from benchmarks.harness import hardware, load_set
from labelgraph.evaluation.models.comparison import Comparison
from labelgraph.evaluation.models.markdown_latex import to_markdown

SETS = ("emotions", "image", "rcv1-top10", "scene", "yeast")
SCALED_SETS = ("emotions", "image")

#: Each method's class and parameters.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "BR": ("BinaryRelevance", {"C": "cv"}),
    "CC": ("ClassifierChain", {"C": "cv", "order": "natural"}),
    "CHF": ("CHF", {"C": "cv"}),
    "PCC": ("ProbabilisticClassifierChain", {"C": "cv", "order": "natural"}),
    "IBLR": ("IBLR", {"C": "cv", "k": 10, "plus": True}),
    "ML-kNN": ("MLkNN", {"k": 10}),
    "MMOC": ("MMOC", {"C": "cv", "logistic_weight": 1.0}),
    "ML-CRF": ("MLCRF", {}),
}
#: The methods that the paper lacks, at their defaults.
EXTRA_METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "ECC": ("EnsembleClassifierChain", {}),
    "LabelPowerset": ("LabelPowerset", {}),
    "RAkEL": ("RAkEL", {}),
    "HierarchyForest": ("HierarchyForest", {}),
    "IBLR without x": ("IBLR", {}),
    "CRF": ("CRF", {}),
    "RankSVM": ("RankSVM", {}),
    "BP-MLL": ("BPMLL", {}),
    "MLTSVM": ("MLTSVM", {}),
    "StructuralTwinSVM": ("StructuralTwinSVM", {}),
}
ALL_METHODS = METHODS | EXTRA_METHODS

#: As published in "Multi-Label Learning Based on Conditional Random Fields"; in METHODS' order.
PUBLISHED = {
    "micro_f1": {
        "emotions": (0.645, 0.621, 0.672, 0.664, 0.692, 0.656, 0.687, 0.697),
        "image": (0.479, 0.550, 0.541, 0.565, 0.573, 0.504, 0.572, 0.576),
        "rcv1-top10": (0.582, 0.595, 0.597, 0.600, 0.566, 0.314, 0.295, 0.598),
        "scene": (0.696, 0.697, 0.722, 0.722, 0.758, 0.736, 0.711, 0.733),
        "yeast": (0.635, 0.628, 0.637, 0.645, 0.661, 0.646, 0.651, 0.629),
    },
    "harmonic_macro_f1": {
        "emotions": (0.632, 0.621, 0.667, 0.659, 0.690, 0.656, 0.679, 0.695),
        "image": (0.486, 0.562, 0.546, 0.575, 0.581, 0.516, 0.578, 0.585),
        "rcv1-top10": (0.500, 0.537, 0.526, 0.534, 0.487, 0.257, 0.385, 0.525),
        "scene": (0.703, 0.709, 0.730, 0.729, 0.765, 0.743, 0.721, 0.776),
        "yeast": (0.457, 0.467, 0.461, 0.486, 0.498, 0.478, 0.473, 0.476),
    },
}
TITLES = {
    "micro_f1": "Micro-F1",
    "harmonic_macro_f1": "Macro-F1 as in the paper (harmonic)",
    "macro_f1": "Standard macro-F1",
}


def published(metric: str, dataset: str, method: str) -> float | None:
    """Return the paper's figure, if it has one."""
    if metric not in PUBLISHED or method not in METHODS:
        return None
    return PUBLISHED[metric][dataset][list(METHODS).index(method)]


def falls_short(score: float, figure: float, method: str) -> bool:
    """Whether a score is missing, or further below the published one than is tolerated."""
    return pd.isna(score) or figure - score > (0.01 if method == "ML-CRF" else 0.025)


def run(methods: list[str], dataset: str, cache: Path, n_jobs: int) -> Comparison:
    """Cross-validate methods on one data set by the paper's protocol."""
    models = {}
    for method in methods:
        kind, parameters = ALL_METHODS[method]
        model = getattr(labelgraph, kind)(**parameters)
        models[method] = make_pipeline(MinMaxScaler(), model) if dataset in SCALED_SETS else model
    with parallel_config("loky", inner_max_num_threads=1):
        return labelgraph.compare_models(
            models,
            *load_set(dataset),
            cv=KFold(10, shuffle=True, random_state=0),
            metrics=TITLES,
            baseline="ML-CRF" if "ML-CRF" in methods else methods[0],
            cache=cache,
            n_jobs=n_jobs,
            verbose=True,
        )


def report(result: Comparison) -> Iterator[str]:
    """Yield the blocks of a Markdown page."""
    yield (
        "Each cell is the mean of ten folds. After a slash comes the figure published in "
        '"Multi-Label Learning Based on Conditional Random Fields". † marks a cell more than 0.025 '
        "below it, or 0.01 for ML-CRF. (+) and (−) mean better and worse than our "
        f"{result.baseline} by the plain paired t-test at 0.05."
    )
    means, marks, shortfalls = result.means, result.marks(test="plain"), []
    for metric, title in TITLES.items():
        cells = means[metric].map("{:.3f}".format).replace("nan", "failed") + marks[metric]
        for (dataset, method), score in means[metric].items():
            if (figure := published(metric, dataset, method)) is not None:
                short = falls_short(score, figure, method)
                cells[dataset, method] += f" / {figure:.3f}{' †' * short}"
                if short:
                    shortfalls.append(
                        f"- {method} on {dataset}, {title}: {score:.4f} / {figure:.3f}"
                    )
        yield f"### {title}\n\n{by_method(cells)}"
    seconds = (means["fit_time"] + means["predict_time"]).map("{:.3f}".format)
    yield f"### Seconds to fit and predict a fold\n\n{by_method(seconds.replace('nan', 'failed'))}"
    yield f"Each fit has one core. {hardware()}."
    yield "### Cells that fall short\n\n" + ("\n".join(shortfalls) or "None.")
    for column, title in ("error", "Failures"), ("warnings", "Warnings"):
        folds = result.folds[result.folds[column] != ""].groupby(["dataset", "model"], sort=False)
        if len(folds):
            yield f"### {title}\n\n{to_markdown(folds[column].agg(folds='size', first='first'))}"


def by_method(cells: pd.Series) -> str:
    """Return a Markdown table with a row for each method and a column for each data set."""
    table = cells.unstack("dataset").loc[cells.index.unique("model"), cells.index.unique("dataset")]
    return to_markdown(table.rename_axis("method"))


def default_cache() -> Path:
    """Return a folder named after the package's source, so that an edit outdates its folds."""
    sources = sorted(Path(labelgraph.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    return Path(__file__).parents[1] / ".paper_cache" / digest[:12]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=ALL_METHODS, default=list(METHODS))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--extra", action="store_true", help="add the methods that the paper lacks")
    parser.add_argument("--jobs", type=int, default=2, help="how many cores to use (default: 2)")
    parser.add_argument(
        "--cache",
        type=Path,
        default=default_cache(),
        help="where to keep finished folds; unlike the default, it outlives edits to the package",
    )
    options = parser.parse_args()
    methods = [*options.methods, *(EXTRA_METHODS if options.extra else [])]
    result = Comparison.join(
        {dataset: run(methods, dataset, options.cache, options.jobs) for dataset in options.sets}
    )
    print("\n\n".join(report(result)))
    if len(result.failures):
        raise SystemExit("Some fits failed; run again to retry them.")


if __name__ == "__main__":
    main()
