"""The classes that a model file may hold, under names that never change.

A file records only the name. When a class moves or is renamed, edit where its name leads.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any


def _in(module: str, *names: str) -> dict[str, str]:
    return {name: f"labelgraph.{module}:{name}" for name in names}


#: Each stable name, and where its class is today. A class is imported when a file needs it.
CLASSES: dict[str, str] = {
    # Estimators
    **_in("learners.binary_relevance", "BinaryRelevance"),
    **_in("learners.bpmll", "BPMLL"),
    **_in("learners.chf", "CHF"),
    **_in("learners.classifier_chain", "ClassifierChain", "ProbabilisticClassifierChain"),
    **_in("learners.crf", "CRF"),
    **_in("learners.ensemble_chain", "EnsembleClassifierChain"),
    **_in("learners.hierarchy_forest", "HierarchyForest"),
    **_in("learners.iblr", "IBLR"),
    **_in("learners.label_graph_classifier", "LabelGraphClassifier"),
    **_in("learners.label_powerset", "LabelPowerset"),
    **_in("learners.mlcrf", "MLCRF"),
    **_in("learners.mlknn", "MLkNN"),
    **_in("learners.mmoc", "MMOC"),
    **_in("learners.rakel", "RAkEL"),
    **_in("learners.rank_svm", "RankSVM"),
    **_in("learners.structural_twin_svm", "StructuralTwinSVM"),
    **_in("learners.twin_svm", "MLTSVM"),
    # Their parameters
    **_in("graph", "LabelGraph"),
    **_in("decisions", "Threshold", "TopLabels"),
    **_in("potentials", "AtLeast", "AtMost", "ExactlyOne", "Excludes", "Implies"),
    **_in("inference", "Ancestral", "Beam", "BranchAndBound", "Exhaustive", "ForwardBackward"),
    **_in("inference", "Gibbs", "Greedy", "ILP", "JunctionTree", "LoopyBP", "MeanField"),
    **_in("inference", "Pgmpy", "Support", "Viterbi"),
    **_in("splits", "MultilabelStratifiedKFold"),
    # Their fitted parts
    **_in("decisions", "Reference"),
    **_in("potentials", "Mixture", "Potentials"),
    **_in("potentials.links", "ClassifierLinks", "LogisticLinks"),
    **_in("potentials.terms", "Count", "Listed", "Table"),
    **_in("learners.hierarchy_forest", "Branch"),
    **_in("learners.margins", "Calibrated"),
    **_in("learners.neighbourhood", "Neighbourhood"),
    **_in("learners.node_forest", "NodeForest"),
    **_in("learners.scoring.cross_fitted", "CrossFitted"),
    **_in("learners.scoring.field", "ScoreField"),
    **_in("learners.scoring.given", "GivenScores"),
    **_in("learners.scoring.portfolio", "KernelRidge", "Keywords", "Portfolio", "Trees"),
    **_in("preprocessing.table_encoder", "TableEncoder"),
    **_in("learners.scoring.relatives", "Nearness", "RelativeBlend"),
    **_in("learners.scoring.uncalibrated", "UncalibratedRelevance"),
    **_in("learners.scoring.views", "Views"),
    **_in("learners.table_features", "TableFeatures"),
    **_in("learners.wrapping", "ConstantClassifier"),
    **_in("solvers.calibration", "Sigmoids", "Temperature"),
    **_in("solvers.forest", "Forest"),
    **_in("solvers.kernel_ridge", "KernelRidgeBank"),
    **_in("solvers.kernels", "Kernel"),
    **_in("solvers.logistic", "LogisticFit"),
    **_in("solvers.neighbours", "DenseSearch", "SparseSearch"),
    **_in("solvers.network", "Network"),
    **_in("solvers.scaling", "Scaling"),
    **_in("solvers.score_field", "Combination"),
    **_in("solvers.set_bonus", "SetBonus"),
    **_in("solvers.softmax", "SoftmaxFit"),
    **_in("solvers.thresholds", "LinearCut"),
    **_in("splits.sketch", "Sketch"),
    # A file with only our own models in a pipeline must not depend on scikit-learn's version.
    "Pipeline": "sklearn.pipeline:Pipeline",
}


def class_named(name: str) -> type:
    """Return the class that a stable name stands for."""
    if name not in CLASSES:
        raise ValueError(f"it holds a {name!r}, which this version of labelgraph does not know")
    return resolve_name(CLASSES[name])


@cache
def stable_name(cls: type) -> str | None:
    """Return the name under which a class is stored, if it has one. A subclass has none."""
    namesakes = (name for name, home in CLASSES.items() if home.endswith(f":{cls.__name__}"))
    return next((name for name in namesakes if class_named(name) is cls), None)


def full_name(thing: Any) -> str:
    """Return the module and name of a class or function."""
    return f"{thing.__module__}.{thing.__qualname__}"
