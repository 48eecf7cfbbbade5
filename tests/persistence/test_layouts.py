import re
from contextlib import suppress

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

import labelgraph as lg
from labelgraph.persistence.axes import Checker, Layout
from labelgraph.persistence.layouts import LAYOUTS
from labelgraph.persistence.registry import class_named, stable_names
from labelgraph.persistence.state import Encoder, decode
from tests.learners.estimators import CLASSES, META_CLASSES, make, small_data
from tests.persistence.saved_models import FOLDERS, as_table, opened, recorded, saved_files

X, Y = small_data(40, 3)
TABLE, TWICE = as_table(X), np.arange(40).repeat(2)
CLIQUE = lg.LabelGraph.from_cliques(3, [[0, 1, 2]])
#: By name: a model, its features, and its labels.
FRESH = {cls.__name__: (make(cls), sparse.csr_array(X * (X > 0.7)), Y) for cls in CLASSES} | {
    "default-copied-table": (lg.LabelGraphClassifier(), TABLE.iloc[TWICE], Y[TWICE]),
    "default-texts": (lg.LabelGraphClassifier(), TABLE["text"].to_numpy(object), Y),
    "default-missing": (lg.LabelGraphClassifier(), np.where(X > 1, np.nan, X), Y),
    "CRF-clique": (lg.CRF(CLIQUE, couplings_depend_on_x=True), X, Y),
    "MLCRF-projection": (make(lg.MLCRF, sequence_input="logit+projection"), X, Y),
    "IBLR-plus": (lg.IBLR(plus=True), X[TWICE], Y[TWICE]),
    "chain-calibrated": (lg.ClassifierChain(RidgeClassifier()), X, Y),
    "forest-calibrated": (lg.HierarchyForest(RidgeClassifier(), n_hierarchies=1), X, Y),
}
SAVED = [path for version in FOLDERS for path in saved_files(version)]


class ArrayFinder(Encoder):
    """Notes one array for each attribute; the members of a tuple count as one."""

    def __init__(self):
        super().__init__()
        self.places = {}

    def encode(self, value, place):
        reference = super().encode(value, place)
        if isinstance(reference, dict) and "array" in reference:
            self.places.setdefault((re.sub(r"\[\d+\]", "", place), value.ndim), reference["array"])
        return reference


def truncations(model):
    """Yield where an array was cut short, and the model, whenever loading allows that."""
    finder = ArrayFinder()
    root = finder.encode(model, "model")
    parts = list(finder.parts.values())
    for (place, _), index in finder.places.items():
        for axis in np.flatnonzero(finder.arrays[index].shape):
            arrays = finder.arrays.copy()
            arrays[index] = np.delete(arrays[index], -1, axis)
            try:
                yield place, decode(root, finder.records, arrays, parts)
            except ValueError:
                continue


def assert_truncations_are_refused_or_harmless(model, rows):
    expected = model.predict_proba(rows)
    for place, loaded in truncations(model):
        if getattr(model, "encoder", None):
            loaded.encoder = model.encoder
        with suppress(ValueError, IndexError):  # as from a wrapped classifier's own checks
            np.testing.assert_array_equal(loaded.predict_proba(rows), expected, err_msg=place)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_no_array_of_a_saved_file_can_be_cut_short_unnoticed(path):
    assert_truncations_are_refused_or_harmless(opened(path), recorded(path)[0])


@pytest.mark.parametrize("name", FRESH)
def test_no_array_of_a_fitted_model_can_be_cut_short_unnoticed(name):
    model, rows, labels = FRESH[name]
    model = clone(model).fit(rows, labels)
    assert_truncations_are_refused_or_harmless(model, rows[:8])

    encoder = Encoder()
    encoder.encode(model, "model")
    for record in (record for record in encoder.records if "class" in record):
        layouts = Checker(LAYOUTS).layouts_of(class_named(record["class"]))
        for field, value in record["fields"].items():
            is_array = isinstance(value, dict) and "array" in value
            is_named = any(field in layout.parts for layout in layouts)
            assert is_named or not is_array, f"add {record['class']}.{field} to layouts.py"


ODD_LABELS = {
    "binary": Y[:, 0],
    "constant": np.ones((40, 2), int),
    "one varies": np.c_[Y[:, 0], np.zeros(40, int), np.ones(40, int)],
}


@pytest.mark.parametrize("labels", ODD_LABELS)
@pytest.mark.parametrize("cls", CLASSES)
def test_odd_labels_and_constant_features_fit_the_layouts(cls, labels, tmp_path):
    rows = np.c_[X, np.ones(40)]
    lg.save(make(cls).fit(rows, ODD_LABELS[labels]), tmp_path / "model.lg")


@pytest.mark.parametrize("cls", META_CLASSES)
def test_calibrated_classifiers_fit_the_layouts(cls, tmp_path):
    model = make(cls, estimator=RidgeClassifier()).fit(X, np.c_[Y, np.zeros(40, int)])
    lg.save(model, tmp_path / "model.lg")


def test_every_layout_belongs_to_a_class():
    classes = [*map(class_named, stable_names()), DecisionTreeClassifier, RandomForestClassifier]
    assert LAYOUTS.keys() <= {base.__name__ for cls in classes for base in cls.__mro__}


@pytest.mark.parametrize(
    ("first", "second", "fits"),
    [
        (("n 2", np.zeros((3, 2))), ("n", np.zeros(3)), True),
        (("n 2", np.zeros((3, 2))), ("n", np.zeros(4)), False),
        (("n 2", np.zeros((3, 2))), ("n", np.zeros((3, 1))), False),
        (("n+1", np.zeros(3)), ("=n", 2), True),
        (("n+1", np.zeros(3)), ("=n", 3), False),
        (("n? 2", np.zeros(2)), ("n? 2", np.zeros((5, 2))), True),
        (("_ <n", np.array([0, 2])), ("n", np.zeros(3)), True),
        (("_ <n", np.array([0, 3])), ("n", np.zeros(3)), False),
        (("=n", 3), ("_ <n", np.array([0, 3])), False),
        (("=n", 3), ("_ <n", np.array([-1])), False),
        (("[2] n*", [np.zeros(1), np.zeros(2)]), ("=n", 3), True),
        (("[2] n*", [np.zeros(1), np.zeros(2)]), ("=n", 2), False),
        (("[2] _", [np.zeros(1)]), ("n", None), False),
    ],
)
def test_patterns(first, second, fits):
    layout = Layout(engine=first[0], decision=second[0])
    checker, model = Checker({"CRF": layout}), lg.CRF(engine=first[1], decision=second[1])
    if fits:
        checker.check(model)
    else:
        with pytest.raises(ValueError, match="do not fit together in CRF"):
            checker.check(model)
