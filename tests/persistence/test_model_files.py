import datetime
import hashlib
import io
import json
import pickle
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import labelgraph as lg
from labelgraph.evaluation.metrics import micro_f1
from labelgraph.inference import ENGINES
from labelgraph.persistence import registry
from labelgraph.persistence.archive import HEADER, ModelFileError, load, model_info, save
from labelgraph.persistence.state import Encoder, decode
from labelgraph.solvers.logistic.batched_lbfgs import Tolerance
from tests.learners.estimators import CLASSES, META_CLASSES, make, small_data
from tests.persistence.saved_models import FOLDERS, as_table

X, Y = small_data(40, 3)
TABLE = as_table(X)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.lg"


def assert_survives(model, rows, path, **options):
    save(model, path, **options)
    loaded = load(path, **options)
    assert type(loaded) is type(model)
    assert np.array_equal(loaded.predict(rows), model.predict(rows))
    assert np.array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    return loaded


def rebuilt(value):
    encoder = Encoder()
    state = json.dumps([encoder.encode(value, "value"), encoder.records], allow_nan=False)
    assert not encoder.parts
    return decode(*json.loads(state), encoder.arrays, [])


def rewrite(path, edit, sign=True):
    """Change a file's members, and by default bring its checksums up to date."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members.pop(HEADER))
    edit(header, members)
    if sign:
        header["sha256"] = {name: hashlib.sha256(b).hexdigest() for name, b in members.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {HEADER: json.dumps(header), **members}.items():
            archive.writestr(name, data)


def edit_field(path, owner, field, change):
    """Change an array in the first record of a class or kind."""

    def edit(header, members):
        records, stream = json.loads(members["state.json"])["records"], members["arrays.bin"]
        record = next(r for r in records if owner in (r.get("class"), r.get("kind")))
        source, target, index = io.BytesIO(stream), io.BytesIO(), 0
        while source.tell() < len(stream):
            array = np.load(source)
            np.save(target, change(array) if index == record["fields"][field]["array"] else array)
            index += 1
        members["arrays.bin"] = target.getvalue()

    rewrite(path, edit)


@pytest.mark.parametrize("cls", CLASSES)
def test_every_estimator_is_stored_by_stable_names_alone(cls, path):
    """This fails, naming the class, when fitted state holds one that the registry lacks."""
    rows = sparse.csr_array(X)
    assert_survives(make(cls).fit(rows, Y), rows, path)
    with zipfile.ZipFile(path) as archive:
        assert "parts.skops" not in archive.namelist()
        assert b"labelgraph." not in archive.read("state.json")


@pytest.mark.parametrize("cls", META_CLASSES)
def test_every_wrapped_estimator_survives(cls, path):
    constant = np.c_[Y, np.ones(len(Y), int)]
    model = make(cls, estimator=DecisionTreeClassifier(max_depth=2)).fit(X, constant)
    assert_survives(model, X[:5], path)


@pytest.mark.parametrize(
    "model",
    [
        lg.CRF(graph=nx.path_graph(3), couplings_depend_on_x=True),
        lg.CRF(graph=lg.LabelGraph.from_cliques(3, [[0, 1, 2]]), decision=lg.Threshold([0.2] * 3)),
        lg.CRF(unary=LogisticRegression(), random_state=np.random.RandomState(0)),
        lg.CRF(unary="logits", constraints=[lg.ExactlyOne([0, 1]), lg.Excludes(1, 2)]),
        lg.LabelGraphClassifier([LinearSVC()], constraints=[lg.AtLeast(1)]),
        lg.MLTSVM(kernel="poly"),
        make(lg.MLCRF, sequence_input="projection"),
        make(lg.HierarchyForest, hierarchy={0: [1, 2]}),
        lg.BinaryRelevance(CalibratedClassifierCV(LinearSVC(), cv=2)),
        lg.BinaryRelevance(RandomForestClassifier(2)),
        lg.BinaryRelevance(HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5)),
        lg.BinaryRelevance(KNeighborsClassifier()),
        lg.BinaryRelevance(make_pipeline(StandardScaler(), lg.MLkNN(k=3))),
        make_pipeline(FunctionTransformer(np.tanh), SimpleImputer(), lg.ClassifierChain()),
        GridSearchCV(
            lg.BinaryRelevance(),
            {"decision": ["map", lg.TopLabels(1)]},
            scoring=make_scorer(micro_f1),
            cv=lg.MultilabelStratifiedKFold(2),
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_options_and_nestings_survive(model, path):
    assert_survives(model.fit(X[:, :3], Y), X[:, :3], path)


@pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(),
    reason="trees split on categories from scikit-learn 1.10",
)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_trees_that_split_on_categories_survive(splitter, path):
    codes = np.c_[np.arange(len(Y)) % 7, X[:, 0]]
    tree = DecisionTreeClassifier(splitter=splitter, categorical_features=[0], random_state=0)
    assert_survives(lg.BinaryRelevance(tree).fit(codes, Y), codes, path)


def test_a_chain_that_keeps_a_table_survives(path):
    columns = make_column_transformer((TfidfVectorizer(), "text"), (OneHotEncoder(), ["kind"]))
    chain = lg.ClassifierChain(make_pipeline(columns, LogisticRegression()), decision="f1_micro")
    loaded = assert_survives(chain.fit(TABLE, pd.DataFrame(Y, columns=[*"abc"])), TABLE, path)
    assert loaded.graph_ == chain.graph_
    assert list(loaded.feature_names_in_) == list(TABLE)


def test_the_registry_is_complete_and_leads_somewhere():
    for name in registry.stable_names():
        assert registry.stable_name(registry.class_named(name)) == name
    for engine in ENGINES.values():
        assert rebuilt(engine()).get_params() == engine().get_params()


_ATOMS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("aé=\n\0")
_KEYS = _ATOMS | st.binary() | st.dates() | st.tuples(_ATOMS, _ATOMS)


@given(st.recursive(_KEYS, lambda v: st.lists(v) | st.dictionaries(_KEYS, v), max_leaves=10))
def test_plain_values_come_back_alike(value):
    assert repr(rebuilt(value)) == repr(value)


def test_tables_keep_their_types():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], "Int64"),
            "grade": pd.Categorical(["b", None], ["b", "a"], ordered=True),
            "when": pd.to_datetime(["2020-01-01", None]).tz_localize("Europe/Paris"),
            "mixed": [datetime.date(2020, 1, 1), 3],
            7: ["text", None],
        },
        index=[5, 3],
    )
    pd.testing.assert_frame_equal(rebuilt(frame), frame)


def test_caches_and_the_clock_are_left_out(path):
    model = lg.CRF().fit(X, Y)
    save(model, path)
    before = path.read_bytes()
    model.predict(X, decision="f1_macro")
    save(model, path)
    assert path.read_bytes() == before


class Doubler(StandardScaler):
    def transform(self, X):
        return 2 * X


def test_own_code_needs_trust_both_ways(path):
    model = make_pipeline(Doubler(), lg.BinaryRelevance()).fit(X, Y)
    with pytest.raises(ModelFileError, match=r"model.steps\[0\]\[1\] needs .*Doubler"):
        save(model, path)
    assert not list(path.parent.iterdir())
    assert_survives(model, X, path, trusted=[Doubler])
    with pytest.raises(ModelFileError, match=r"needs .*Doubler"):
        load(path)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda posterior: posterior.map(), "model.decision is .*<lambda>"),
        (Tolerance._make(Tolerance._fields), "Tolerance, which has no name"),
    ],
)
def test_a_refused_model_leaves_the_old_file(value, message, path):
    path.write_text("old")
    with pytest.raises(ModelFileError, match=message):
        save(lg.CRF(decision=value), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_foreign_cut_and_altered_files_are_named(path):
    save(lg.BinaryRelevance().fit(X, Y), path, metadata={"by": "me"})
    assert model_info(path)["metadata"] == {"by": "me"}
    whole, archive = path.read_bytes(), io.BytesIO()
    np.savez(archive, X=X)
    middle = len(whole) // 2
    for data, message in [
        (b"", "not a labelgraph model"),
        (pickle.dumps(lg.CRF()), "not a labelgraph model"),
        (archive.getvalue(), "not a labelgraph model"),
        (whole[:middle], "cut short"),
        (whole[:middle] + bytes(8) + whole[middle + 8 :], "damaged"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ModelFileError, match=f"model.lg: .*{message}"):
            load(path)


def _replacing(member, old, new):
    return lambda _, members: members.update({member: members[member].replace(old, new)})


@pytest.mark.parametrize(
    ("edit", "sign", "message"),
    [
        (lambda header, _: header.update(version=99), True, "format 99.*Upgrade"),
        (_replacing("state.json", b"own", b"won"), False, "checksum"),
        (_replacing("state.json", b"BinaryRelevance", b"os.system"), True, "does not know"),
        (_replacing("arrays.bin", b"(3,), }" + b" " * 12, b"(3000000000000,), }"), True, "claims"),
    ],
)
def test_edited_files_are_refused(edit, sign, message, path):
    save(lg.BinaryRelevance().fit(X, Y), path)
    rewrite(path, edit, sign)
    with pytest.raises(ModelFileError, match=message):
        load(path)


@pytest.mark.parametrize(
    ("name", "owner", "field", "change"),
    [
        ("CRF-constrained", "LabelGraph", "edge_index", lambda edges: edges + 9),
        ("CRF-constrained", "CRF", "edge_weights_", lambda weights: weights[:1]),
        ("CRF", "Potentials", "unary", lambda unary: unary[:, :1]),
        ("ClassifierChain", "LogisticLinks", "weights", lambda weights: weights[:1]),
        ("RAkEL", "Table", "values", lambda values: values[..., :2]),
        ("MLkNN", "DenseSearch", "X", lambda rows: rows[:3]),
        ("HierarchyForest", "Forest", "children", lambda children: children + 1000),
        ("HierarchyForest", "Forest", "children", lambda children: children * 0),
        ("HierarchyForest", "Forest", "leaves", lambda leaves: leaves[:1]),
        ("HierarchyForest", "Forest", "feature", lambda features: features + 1000),
        ("ClassifierChain", "ClassifierChain", "label_coef_", lambda weights: weights[:, :1]),
        ("ClassifierChain", "ClassifierChain", "order_", lambda order: order - 1),
        ("LabelGraphClassifier", "KernelRidgeBank", "basis", lambda basis: np.tile(basis, 2)),
        ("LabelGraphClassifier", "Views", "measured_", lambda columns: columns + 1),
        ("LabelGraphClassifier-table", "Views", "counted_", lambda columns: columns + 1000),
        ("LabelGraphClassifier-table", "Keywords", "hits_", lambda hits: hits[:1]),
        ("BPMLL", "Scaling", "columns", lambda columns: columns + 1),
        ("BPMLL", "Scaling", "columns", lambda columns: columns / 2),
        ("Pipeline-table", "sparse", "indices", lambda indices: indices + 10_000),
    ],
)
def test_arrays_that_do_not_fit_never_reach_a_kernel(name, owner, field, change, path):
    path.write_bytes((FOLDERS[1] / f"{name}.lg").read_bytes())
    edit_field(path, owner, field, change)
    with pytest.raises(ModelFileError, match=r"do not fit|indices"):
        load(path)


@pytest.mark.parametrize("field", ["left_child", "feature"])
def test_a_wrapped_tree_is_checked_too(field, path):
    save(lg.BinaryRelevance(DecisionTreeClassifier()).fit(X, Y), path)
    edit_field(path, "tree", field, lambda indices: indices + 1000)
    with pytest.raises(ModelFileError, match="do not fit"):
        load(path)


@pytest.mark.filterwarnings("error")
def test_another_scikit_learn_matters_only_to_its_own_estimators(path):
    def age(header, members):
        header["written_by"]["scikit-learn"] = "1.0.2"
        members["state.json"] = members["state.json"].replace(b'"warm_start":false,', b"")

    path.write_bytes((FOLDERS[1] / "HierarchyForest.lg").read_bytes())
    rewrite(path, age)
    load(path)
    save(lg.BinaryRelevance(LogisticRegression()), path)
    rewrite(path, age)
    with pytest.warns(UserWarning, match="scikit-learn 1.0.2"):
        assert load(path).estimator.warm_start is False
