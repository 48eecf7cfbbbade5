"""The layer's losses and gradients, against enumeration in torch and finite differences."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.testing import assert_close

from labelgraph import AtLeast, AtMost, ExactlyOne, Exhaustive, Implies, LabelGraph
from labelgraph.nn import CRFLayer

NAMES = list("abcde")
GRAPH = LabelGraph.from_cliques(NAMES, map(list, ["cab", "dc", "de", "ea"]))
CONSTRAINTS = [Implies("a", "b"), ExactlyOne(["c", "d"]), AtMost(3)]
SETS = torch.tensor(list(product([0.0, 1.0], repeat=5)), dtype=torch.float64)
A, B, C, D, E = SETS.T
TIED = (A <= B) & (C + D == 1)
ALLOWED = TIED & (SETS.sum(1) <= 3)
WHOLE = SETS[ALLOWED][[0, 3, 5, 8]]
PARTIAL = WHOLE.clone()
PARTIAL[0, :2] = PARTIAL[1, 3] = PARTIAL[2] = torch.nan


def random_layer(*arguments, **keywords):
    torch.manual_seed(0)
    layer = CRFLayer(*arguments, **keywords).double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    return layer, (2 * torch.randn(4, 5, dtype=torch.float64)).requires_grad_()


def scores_of_all_sets(layer, logits, allowed):
    scores = logits @ SETS.T
    for weight, (one, other) in zip(layer.pair_weights, layer.graph_.edge_index, strict=True):
        scores = scores + weight * SETS[:, one] * SETS[:, other]
    if layer.clique_scores is not None:
        scores = scores + layer.clique_scores[(4 * C + 2 * A + B).long()]
    if layer.size_scores is not None:
        scores = scores + layer.size_scores[SETS.sum(1).long().clamp(max=layer.n_sizes - 1)]
    return scores.masked_fill(~allowed, -torch.inf)


def log_total(scores, Y, free=()):
    """Sum over the sets that agree with Y, but for its unknown labels and the free ones."""
    is_free = Y.isnan() | torch.tensor([name in free for name in NAMES])
    agrees = ((Y[:, None] == SETS) | is_free[:, None]).all(2)
    return scores.masked_fill(~agrees, -torch.inf).logsumexp(1)


def assert_same_losses(layer, logits, losses, expected):
    assert_close(losses, expected)
    inputs = [logits, *layer.parameters()]
    for weights in torch.tensor([[0.25] * 4, [2.0, 0.0, 0.5, -1.0]], dtype=torch.float64):
        ours, theirs = (
            torch.autograd.grad(each, inputs, weights, retain_graph=True)
            for each in (losses, expected)
        )
        assert_close(ours, theirs)


@pytest.fixture(params=["circuit", "junction tree", "enumeration"])
def route(request, monkeypatch):
    if request.param == "junction tree":
        monkeypatch.setattr("labelgraph.solvers.crf.batches.MOST_DERIVATIVES", 0)
    if request.param == "enumeration":
        monkeypatch.setattr("labelgraph.solvers.crf.batches._batch_engine", lambda _: Exhaustive())


@pytest.mark.parametrize("Y", [WHOLE, PARTIAL], ids=["whole", "partial"])
def test_equals_enumeration(route, Y):
    layer, logits = random_layer(GRAPH, CONSTRAINTS, n_sizes=3)
    scores = scores_of_all_sets(layer, logits, ALLOWED)
    assert_same_losses(layer, logits, layer(logits, Y), scores.logsumexp(1) - log_total(scores, Y))


def test_gradcheck_with_constraints_and_unknown_labels(route):
    layer, logits = random_layer(GRAPH, CONSTRAINTS, n_sizes=3)
    parameters = dict(layer.named_parameters())

    def losses(logits, *values):
        values = dict(zip(parameters, values, strict=True))
        return torch.func.functional_call(layer, values, (logits, PARTIAL))

    assert torch.autograd.gradcheck(losses, (logits, *parameters.values()))


def test_a_broken_constraint_is_named_on_every_route(route):
    layer, logits = random_layer(GRAPH, CONSTRAINTS)
    for Y in WHOLE.clone(), PARTIAL.clone():
        Y[3, :2] = torch.tensor([1, 0])
        Y[3, 4] = Y[2, 4]
        with pytest.raises(ValueError, match=r"In row 3, Y breaks Implies\('a', 'b'\)\."):
            layer(logits, Y)


@pytest.mark.parametrize("objective", ["likelihood", "pseudolikelihood"])
@pytest.mark.parametrize("n_rows", [1, 300])
def test_an_independent_graph_gives_binary_cross_entropy(objective, n_rows):
    torch.manual_seed(0)
    logits = (30 * torch.randn(n_rows, 40)).requires_grad_()
    Y, known = (torch.rand(2, n_rows, 40) < 0.7).float()
    layer = CRFLayer(LabelGraph.independent(40), objective=objective)
    losses = layer(logits, Y.masked_fill(known == 0, torch.nan))
    expected = binary_cross_entropy_with_logits(logits, Y, known, reduction="none").sum(1)
    assert_close(losses, expected)
    assert_close(*(torch.autograd.grad(each.mean(), logits) for each in (losses, expected)))
    assert not list(layer.parameters())


@pytest.mark.parametrize(
    ("graph", "keywords", "allowed", "blocks"),
    [
        (GRAPH, {"n_sizes": 3}, A >= 0, "abcde"),
        (LabelGraph.full(NAMES), {"constraints": CONSTRAINTS[:2]}, TIED, ["ab", "cd", "e"]),
        (GRAPH, {"constraints": CONSTRAINTS[:2]}, TIED, ["abcd", "e"]),
    ],
)
def test_the_pseudo_likelihood_keeps_constrained_labels_together(graph, keywords, allowed, blocks):
    layer, logits = random_layer(graph, objective="pseudolikelihood", **keywords)
    scores = scores_of_all_sets(layer, logits, allowed)
    expected = sum(log_total(scores, WHOLE, block) - log_total(scores, WHOLE) for block in blocks)
    assert_same_losses(layer, logits, layer(logits, WHOLE), expected)
    with pytest.raises(ValueError, match="'a' is unknown in row 0, but the pseudo-likelihood"):
        layer(logits, PARTIAL)


def test_an_expensive_graph_is_refused_with_advice_that_works():
    dense = LabelGraph.full(40)
    with pytest.raises(ValueError, match=r'too expensive.*Use objective="pseudolikelihood"'):
        CRFLayer(dense, ExactlyOne([0, 1]))
    layer = CRFLayer(dense, ExactlyOne([0, 1]), objective="pseudolikelihood")
    assert_close(layer(torch.zeros(40), torch.eye(40)[0]), torch.tensor(39 * np.log(2)).float())
    for objective in "likelihood", "pseudolikelihood":
        with pytest.raises(ValueError, match="pseudo-likelihood cannot avoid that under these"):
            CRFLayer(dense, AtLeast(1), objective=objective)


def test_an_entangled_taxonomy_is_not_sent_to_the_posterior():
    """Conditioning trained sigmoids on such a taxonomy is slow, and harms their probabilities."""
    crossed = [Implies(child, parent) for child in range(28, 56) for parent in range(28)]
    with pytest.raises(ValueError, match="train with sigmoids and lower each label's probability"):
        CRFLayer(LabelGraph.independent(56), crossed)


def test_base_logits_give_the_frequencies():
    layer, _ = random_layer(GRAPH, CONSTRAINTS, n_sizes=3)
    Y = SETS[ALLOWED][torch.randint(int(ALLOWED.sum()), (1500,))]
    hidden = Y.masked_fill(torch.rand(Y.shape) < 0.2, torch.nan)
    for targets, tolerance in (Y, 1e-3), (hidden, 0.03), (Y.repeat(2, 1), 0.03):
        scores = scores_of_all_sets(layer, layer.base_logits(targets)[None].double(), ALLOWED)
        assert_close((scores.softmax(1) @ SETS)[0], Y.mean(0), atol=tolerance, rtol=0)
    Y = Y.repeat(2, 1)
    Y[2000:, :2] = torch.tensor([1, 0])
    with pytest.raises(ValueError, match=r"In row 20\d\d, Y breaks"):
        layer.base_logits(Y)


def test_base_logits_of_labels_that_never_vary_are_moderate():
    logits = CRFLayer(LabelGraph.independent(3)).base_logits(np.tile([0, 1, np.nan], (100, 1)))
    assert_close(logits.sigmoid(), torch.tensor([0.003, 0.997, 0.5]), atol=0.002, rtol=0)


def test_the_posterior_is_the_distribution_that_is_trained():
    layer, logits = random_layer(GRAPH, CONSTRAINTS, n_sizes=3)
    scores = scores_of_all_sets(layer, logits, ALLOWED).detach()
    posterior = layer.posterior(logits)
    assert_allclose(posterior.marginals(), scores.softmax(1) @ SETS, atol=1e-12)
    assert_allclose(posterior.map(), SETS[scores.argmax(1)])
    evidence = torch.tensor([torch.nan] * 4 + [1]).expand(4, 5)
    given = layer.posterior(logits, evidence=evidence, constraints=AtLeast(1, ["c"]))
    assert_allclose(given.map(), SETS[scores.masked_fill(C * E == 0, -torch.inf).argmax(1)])


def test_training_recovers_planted_couplings():
    planted, _ = random_layer(LabelGraph.chain(NAMES), Implies("a", "e"))
    logits = torch.randn(3000, 5, dtype=torch.float64)
    Y = planted.posterior(logits).sample()[:, 0]
    layer = CRFLayer(LabelGraph.chain(NAMES), Implies("a", "e"))
    for _ in range(30):
        (gradient,) = torch.autograd.grad(layer(logits, Y).mean(), layer.pair_weights)
        layer.pair_weights.data -= 8 * gradient
    assert_close(layer.pair_weights.double(), planted.pair_weights, atol=0.2, rtol=0)


@pytest.mark.parametrize("objective", ["likelihood", "pseudolikelihood"])
def test_leading_dimensions(objective):
    layer, logits = random_layer(GRAPH, CONSTRAINTS[:2], objective=objective)
    flat = layer(logits, WHOLE)
    nested = layer(logits.view(2, 2, 5).transpose(0, 1), WHOLE.view(2, 2, 5).transpose(0, 1))
    assert_same_losses(layer, logits, nested.T.flatten(), flat)
    assert_close(layer(logits[1], WHOLE[1]), flat[1])
    assert layer.posterior(logits.view(2, 2, 5)).map().shape == (4, 5)
    for shape in (5,), (1, 1, 5):
        given = layer.posterior(logits[0].view(shape), evidence=WHOLE[2].view(shape))
        assert_allclose(given.map(), WHOLE[[2]])
    layer(logits[:0], WHOLE[:0]).sum().backward()
    assert not layer.pair_weights.grad.any()


def test_every_form_of_targets():
    layer, logits = random_layer(GRAPH)
    names = [[name for name, on in zip(NAMES, row, strict=True) if on] for row in WHOLE]
    for Y in WHOLE.bool(), WHOLE.long(), WHOLE.to_sparse(), np.asfortranarray(WHOLE), names:
        assert_close(layer(logits, Y), layer(logits, WHOLE))
    shuffled = pd.DataFrame(PARTIAL.numpy(), columns=NAMES)[NAMES[::-1]]
    for Y in shuffled, np.ma.array(WHOLE.long(), mask=PARTIAL.isnan()):
        assert_close(layer(logits, Y), layer(logits, PARTIAL))


def test_changes_after_the_forward_pass_do_not_reach_the_gradient(route):
    layer, logits = random_layer(GRAPH)
    weights, Y = torch.arange(4.0).double(), WHOLE.clone()
    expected = torch.autograd.grad(layer(logits, Y), logits, weights)
    losses = layer(logits, Y)
    for tensor in logits, layer.pair_weights, Y:
        tensor.data.zero_()
    assert_close(torch.autograd.grad(losses, logits, weights), expected)
