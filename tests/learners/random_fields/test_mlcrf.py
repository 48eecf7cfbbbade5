import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import roc_auc_score

from labelgraph import MLCRF
from tests.learners.estimators import make, small_data

X, Y = small_data()


@pytest.mark.parametrize("transitions", ["untied", "tied"])
@pytest.mark.parametrize("sequence_input", ["logit", "logit+projection", "projection"])
def test_the_back_ends_agree(transitions, sequence_input):
    settings = {"transitions": transitions, "sequence_input": sequence_input, "order": [2, 0, 3, 1]}
    native, suite = (make(MLCRF, backend=b, **settings).fit(X, Y) for b in ("native", "crfsuite"))
    assert_allclose(suite.predict_proba(X), native.predict_proba(X), atol=0.005)
    assert native.graph_.edges == ((2, 0), (0, 3), (3, 1))
    assert (np.ptp(native.edge_weights_) < 1e-12) == (transitions == "tied")


def test_viterbi_decodes_and_forward_backward_sums():
    posterior = make(MLCRF).fit(X, Y).posterior(X)
    assert posterior.engine_for("map") == "viterbi"
    assert posterior.engine_for("marginals") == "forward_backward"


def test_the_chain_learns_from_held_out_logits():
    random = np.random.default_rng(0)
    noise, labels = random.normal(size=(100, 200)), random.integers(0, 2, (100, 3))
    held_out, in_sample = (make(MLCRF, cv=cv).fit(noise, labels) for cv in (5, None))
    assert (len(held_out.networks_), len(in_sample.networks_)) == (5, 1)
    assert roc_auc_score(labels, held_out.training_logits_) < 0.63
    assert roc_auc_score(labels, in_sample.training_logits_) > 0.65
    fresh = random.normal(size=(100, 200))
    assert held_out.predict_proba(fresh).std() < in_sample.predict_proba(fresh).std() / 2


def test_a_learned_order_joins_dependent_labels():
    model = make(MLCRF, order="learned").fit(X, np.c_[Y, Y[:, 0]])
    strongest = model.couplings().iloc[0]
    assert {strongest.source, strongest.target} == {0, 4} and strongest.weight > 2


def test_the_chain_passes_over_constant_labels():
    labels = np.c_[Y[:, 0], np.ones(120), Y[:, 1:3], np.zeros(120)]
    model = make(MLCRF, order=[3, 4, 0, 1, 2]).fit(X, labels)
    alone = make(MLCRF, order=[2, 0, 1]).fit(X, Y[:, :3])
    assert model.graph_.edges == ((3, 0), (0, 2))
    assert_allclose(model.predict_proba(X[:1])[0, [1, 4]], [241 / 242, 1 / 242])
    assert_allclose(model.predict_proba(X)[:, [0, 2, 3]], alone.predict_proba(X))


@pytest.mark.parametrize("sequence_input", ["logit", "logit+projection"])
def test_mostly_zero_features_give_one_model_in_any_form(sequence_input):
    words = np.c_[X > 0.5, X < -0.5, np.eye(120, 10)] * 3.0
    dense, csr = (
        make(MLCRF, sequence_input=sequence_input).fit(features, Y)
        for features in (words, sparse.csr_matrix(words))
    )
    assert_allclose(dense.predict_proba(sparse.csr_array(words)), csr.predict_proba(words))
    assert roc_auc_score(Y, csr.predict_proba(words)) > 0.8


@pytest.mark.parametrize("sequence_input", ["logit", "logit+projection", "projection"])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_constant_features_give_the_frequencies(sequence_input, value):
    features, labels = np.full((100, 2), value), np.repeat([[1, 1], [0, 0]], [40, 60], axis=0)
    model = make(MLCRF, sequence_input=sequence_input).fit(features, labels)
    assert_allclose(model.predict_proba(features[:1]), 0.4, atol=0.03)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hidden_layer_sizes", (8, 0)),
        ("hidden_layer_sizes", 2.5),
        ("activation", "gelu"),
        ("dropout", 1.0),
        ("weight_decay", -1),
        ("learning_rate", np.nan),
        ("batch_size", 0),
        ("cv", 1),
        ("sequence_input", "eigenvector"),
        ("transitions", True),
        ("order", [0, 1]),
        ("backend", "crf++"),
        ("C", 0),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        MLCRF(**{name: value}).fit(X, Y)
