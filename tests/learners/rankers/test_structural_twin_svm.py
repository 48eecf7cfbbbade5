import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import make_blobs
from sklearn.neighbors import kneighbors_graph

from labelgraph import MLTSVM, StructuralTwinSVM
from labelgraph.learners.rankers import _twin_qp as planes
from labelgraph.learners.rankers import structural_twin_svm
from tests.learners.estimators import small_data
from tests.learners.rankers.margins import EXACT, KERNEL, append_ones, general_qp, kernel_values

X, Y = small_data(40, 2)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("narrow", [0, 256])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_matches_a_general_solver(kernel, narrow, form, monkeypatch):
    monkeypatch.setattr(planes, "NARROW", narrow)
    # Extra features make the rows wider than the positives are many.
    rows, y = np.hstack([X, 0.1 * np.random.default_rng(0).normal(size=(40, 25))]), Y[:, 0]
    features = append_ones(rows if kernel == "linear" else kernel_values(kernel, rows, rows))
    H, G = features[y == 1], features[y == 0]
    arcs = kneighbors_graph(rows[y == 1], 2).toarray()
    degrees = np.maximum(arcs, arcs.T).sum(axis=1)
    near = np.unique(cdist(rows[y == 1], rows[y == 0]).argsort(axis=1)[:, :2])
    clusters = AgglomerativeClustering(3).fit_predict(rows[y == 1])
    spread = sum(np.cov(H[clusters == each], rowvar=False, bias=True) for each in range(3))
    assert np.ptp(degrees) > 0 and len(near) < len(G)
    M = (H.T * degrees / degrees.mean()) @ H + 4 * spread + 0.2 * np.eye(H.shape[1])
    plane, minimum = general_qp(M, -G[near], np.full(len(near), 0.7))

    settings = {"k": 2, "n_clusters": 3, "c_structure": 4, "c": 0.7, "ridge": 0.2}
    model = StructuralTwinSVM(kernel=kernel, **settings, **KERNEL, **EXACT).fit(form(rows), y)
    assert model.objective_ == pytest.approx(minimum, rel=1e-6) and model.duality_gap_ <= 1e-9
    assert_allclose(model.raw_scores(form(rows))[:, 0], features @ plane, atol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_without_structure_it_is_the_twin_svm(kernel):
    settings = {"kernel": kernel, "c": 0.5, "ridge": 0.3, "threshold": "tuned"}
    model = StructuralTwinSVM(k=len(X), c_structure=0, **settings).fit(X, Y)
    assert_allclose(model.predict_proba(X), MLTSVM(**settings).fit(X, Y).predict_proba(X))


def test_a_label_with_one_row_or_only_duplicates():
    labels = np.column_stack([np.arange(40) == 7, np.arange(40) < 7])
    rows = np.where(labels[:, 1:], X[0], X)
    assert np.isfinite(StructuralTwinSVM().fit(rows, labels).decision_function(X)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_sample_finds_the_same_clear_clusters(form, monkeypatch):
    rows, blob = make_blobs(200, 4, centers=6, cluster_std=0.1, random_state=0)
    whole = StructuralTwinSVM(c_structure=100).fit(form(rows), blob % 2)
    monkeypatch.setattr(structural_twin_svm, "MAX_CLUSTERED", 30)
    assert_allclose(StructuralTwinSVM(c_structure=100).fit(form(rows), blob % 2).coef_, whole.coef_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_mostly_zero_rows_are_compared_by_angle(form):
    rows = form(np.pad(X, ((0, 0), (0, 20))))
    auto, cosine, euclidean = (
        StructuralTwinSVM(k=2, metric=metric).fit(rows, Y).objective_
        for metric in ("auto", "cosine", "euclidean")
    )
    assert auto == cosine != euclidean
