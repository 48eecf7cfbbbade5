"""The classes that a model file may hold, under names that never change.

A file records only the name. A public estimator or engine is stored under its public name, and any
other class needs a line here. When such a class moves or is renamed, edit where its name leads.
"""

from functools import cache
from pkgutil import resolve_name

from sklearn.base import BaseEstimator

import labelgraph
from labelgraph.inference import Engine


def _in(module: str, *names: str) -> dict[str, str]:
    return {name: f"labelgraph.{module}:{name}" for name in names}


#: Each stable name, and where its class is today. A class is imported when a file needs it.
CLASSES: dict[str, str] = {
    # Parameters
    **_in("graph", "LabelGraph"),
    **_in("decisions", "Threshold", "TopLabels"),
    **_in("potentials", "AtLeast", "AtMost", "ExactlyOne", "Excludes", "Implies"),
    **_in("splits", "MultilabelStratifiedKFold"),
    # Fitted parts
    **_in("decisions", "Reference"),
    **_in("potentials", "Mixture", "Potentials", "Shortlist"),
    **_in("potentials.shortlist", "Tail"),
    **_in("learners.default.many_labels.pair_counts", "PairCounts"),
    **_in("learners.default.many_labels.coupled", "CoupledField"),
    **_in("learners.default.many_labels.nested", "NestedField"),
    **_in("potentials.conditionals", "ClassifierLinks", "LogisticLinks"),
    **_in("potentials.noisy_or", "NoisyOrLinks"),
    **_in("potentials.factors", "Count", "Listed", "Table"),
    **_in("learners.hierarchical._branches", "Branch"),
    **_in("learners._core.margins", "Calibrated"),
    **_in("learners._core.neighbourhood", "Neighbourhood"),
    **_in("_base.row_hashes", "HashSample"),
    **_in("learners.hierarchical._node_forest", "NodeForest"),
    **_in("learners._stacking.cross_fitted", "CrossFitted"),
    **_in("learners._stacking.calibrated_crf", "ScoreField"),
    **_in("learners._stacking.given_scores", "GivenScores"),
    **_in("learners.default._base_learners", "Interactions", "KernelRidge", "Keywords", "Trees"),
    **_in("learners.default._neighbours", "Neighbours"),
    **_in("learners.default._embedded", "EmbeddedTexts", "EmbeddingView", "NameSimilarity"),
    **_in("learners.default._best_tokens", "BestTokens"),
    **_in("preprocessing.embedding.encoders", "AbsentEncoder"),
    "Portfolio": "labelgraph.learners.default._base_learners:Ensemble",
    **_in("learners.default._text_learners", "TextEnsemble"),
    **_in("learners.default._label_names", "NameMatches"),
    **_in("learners.default._base_rates", "BaseRates"),
    **_in("learners.default.shortlist.shortlister", "Shortlister"),
    **_in("learners.default.shortlist._features", "ColumnEmbeddings", "FeatureMap"),
    **_in("learners.default.shortlist._landmarks", "Landmarks"),
    **_in("learners.default.shortlist._names", "NameIndex"),
    **_in("learners.default.shortlist._scorers", "Scorers"),
    **_in("learners.default.shortlist._text_rows", "TextRows"),
    **_in("solvers.shortlist.label_svms", "LabelSVMs"),
    **_in("preprocessing.table_encoder", "Categories", "TableEncoder"),
    **_in("preprocessing.ngrams", "Vocabulary"),
    **_in("preprocessing.speller", "Speller"),
    **_in("preprocessing.text_weights", "TextWeights"),
    **_in("solvers.sparse_svm", "SparseSVMs"),
    **_in("learners.default._relatives", "Nearness", "RelativeMetaLearner"),
    **_in("learners.independent._uncalibrated", "UncalibratedRelevance"),
    **_in("preprocessing.feature_views", "Views"),
    **_in("learners._core.wrapping", "ConstantClassifier"),
    **_in("solvers.calibration", "Sigmoids", "Temperature"),
    **_in("solvers.packed_forest", "Forest"),
    **_in("learners.default._kernel_ridge", "KernelRidgeBank"),
    **_in("solvers.kernel_functions", "Kernel"),
    **_in("solvers.logistic.fit", "LogisticFit"),
    **_in("solvers.neighbours.search", "DenseSearch", "SparseSearch"),
    **_in("solvers.mlp.network", "Network"),
    **_in("preprocessing.scaling", "Scaling"),
    **_in("solvers.crf.on_scores", "Combination"),
    **_in("learners.default._held_out_scores", "HeldOutTruth"),
    **_in("learners.default._taxonomy_field", "TaxonomyField"),
    **_in("learners.default._set_bonus", "SetBonus"),
    **_in("solvers.softmax.fit", "SoftmaxFit"),
    **_in("solvers.ranking_thresholds", "LinearCut"),
    **_in("splits.related.sketch", "Sketch"),
    # A file with only our own models in a pipeline must not depend on scikit-learn's version.
    "Pipeline": "sklearn.pipeline:Pipeline",
}


def class_named(name: str) -> type:
    """Return the class that a stable name stands for."""
    cls = resolve_name(CLASSES[name]) if name in CLASSES else _public_class(name)
    if cls is None:
        raise ValueError(f"it holds a {name!r}, which this version of labelgraph does not know")
    return cls


def stable_names() -> list[str]:
    """Return the name of every class that a model file may hold."""
    return [*filter(_public_class, dir(labelgraph)), *CLASSES]


def _public_class(name: str) -> type | None:
    value = getattr(labelgraph, name) if name[:1].isupper() and name in dir(labelgraph) else None
    return value if isinstance(value, type) and issubclass(value, BaseEstimator | Engine) else None


@cache
def stable_name(cls: type) -> str | None:
    """Return the name under which a class is stored, if it has one. A subclass has none."""
    if _public_class(cls.__name__) is cls:
        return cls.__name__
    namesakes = (name for name, home in CLASSES.items() if home.endswith(f":{cls.__name__}"))
    return next((name for name in namesakes if class_named(name) is cls), None)
