"""The layer as a torch module: precisions, devices, checkpoints, pictures and bad input."""

import copy
import io
import pickle
import subprocess
import sys

import networkx
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from torch.testing import assert_close

import labelgraph
from labelgraph import AtLeast, AtMost, Excludes, Implies, InfeasibleError, LabelGraph, plot
from labelgraph.nn import CRFLayer

NAMES = ["lion", "cat", "animal"]
CHAIN = LabelGraph.chain(NAMES)
TAXONOMY = [Implies("lion", "cat"), Implies("cat", "animal")]
LOGITS = torch.tensor([[0.5, -1.0, 2.0], [1.5, 0.25, -3.0]])
Y = torch.tensor([[0.0, 1, 1], [torch.nan, 0, 1]])


@pytest.fixture
def layer():
    layer = CRFLayer(CHAIN, TAXONOMY)
    layer.pair_weights.data = torch.tensor([0.5, -2.0])
    return layer


def step(layer, logits):
    logits, layer.pair_weights.grad = logits.clone().requires_grad_(), None
    losses = layer(logits, Y.to(logits.device))
    losses.sum().backward()
    return losses, logits.grad, layer.pair_weights.grad


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_tensors_come_back_in_their_own_dtype(layer, dtype):
    losses, by_logits, by_weights = step(layer, LOGITS)
    assert_close(step(layer, LOGITS.to(dtype))[2], by_weights)
    found = step(layer.to(dtype), LOGITS.to(dtype))
    assert_close(
        found, [each.to(dtype) for each in (losses, by_logits, by_weights)], rtol=1e-6, atol=1e-6
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_gives_float32_losses_as_torch_does(layer, dtype):
    losses, by_logits, by_weights = step(layer, LOGITS)
    with torch.autocast("cpu", dtype):
        assert_close(step(layer, LOGITS.to(dtype)), (losses, by_logits.to(dtype), by_weights))


def test_tensors_come_back_on_their_own_device(layer):
    """Torch's lazy device stands in for a GPU: NumPy cannot read its tensors either."""
    pytest.importorskip("torch._lazy.ts_backend").init()
    expected = step(layer, LOGITS)
    found = step(layer, LOGITS.to("lazy"))
    assert [each.device.type for each in found] == ["lazy", "lazy", "cpu"]
    assert_close(tuple(each.cpu() for each in found), expected)
    assert step(layer.to("lazy"), LOGITS.to("lazy"))[2].device.type == "lazy"


def test_second_derivatives_are_refused(layer):
    logits = LOGITS.clone().requires_grad_()
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(layer(logits**2, Y).sum(), logits, create_graph=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracing_is_refused(layer):
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit.trace(layer, (LOGITS, Y), check_trace=False)


def test_copies_and_checkpoints(layer):
    expected = layer(LOGITS, Y)
    torch.save(torch.nn.Sequential(layer).state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    same = LabelGraph.from_edges(NAMES, [("cat", "lion"), ("cat", "animal")])
    fresh = CRFLayer(same, TAXONOMY[::-1])
    torch.nn.Sequential(fresh).load_state_dict({key: value.half() for key, value in state.items()})
    copies = fresh, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))
    layer.reset_parameters()
    for each in copies:
        assert_close(each(LOGITS, Y), expected)
    assert not torch.allclose(layer(LOGITS, Y), expected)


def test_checkpoints_can_be_averaged(layer):
    states = [CRFLayer(CHAIN, TAXONOMY).state_dict()] * 3 + [layer.state_dict()]
    total = {key: sum(state[key] for state in states) for key in states[0]}
    with pytest.raises(RuntimeError, match="changed as if it held weights"):
        layer.load_state_dict(total)
    layer.load_state_dict({key: value / 4 for key, value in total.items()})
    assert layer.pair_weights.tolist() == [0.125, -0.5]


def joining(*edges):
    return LabelGraph.from_index(NAMES, edges)


@pytest.mark.parametrize(
    ("graph", "keywords", "message"),
    [
        (LabelGraph.chain(["puma", *NAMES[1:]]), {}, "checkpoint has the label 'lion'"),
        (LabelGraph.chain(NAMES[::-1]), {}, "labels are in another order"),
        (joining((0, 1), (0, 2)), {}, r"checkpoint has the edge \('cat', 'animal'\)"),
        (joining((1, 2), (0, 1)), {}, "edges are in another order"),
        (CHAIN, {"n_sizes": 2}, "layer has the size factor n_sizes=2"),
        (CHAIN, {"constraints": TAXONOMY[0]}, r"has the constraint Implies\('cat', 'animal'\)"),
    ],
)
def test_a_checkpoint_of_another_structure_is_named(layer, graph, keywords, message):
    other = CRFLayer(graph, **keywords)
    with pytest.raises(RuntimeError, match=message):
        other.load_state_dict(layer.state_dict(), strict=False)
    assert not other.pair_weights.any()


def test_couplings_and_picture():
    layer = CRFLayer(networkx.DiGraph(CHAIN.edges))
    layer.pair_weights.data = torch.tensor([0.5, -2.0])
    for table in layer.couplings(), layer.couplings(LOGITS):
        assert table[["source", "target", "weight", "sign"]].values.tolist() == [
            ["cat", "animal", -2.0, "repels"],
            ["lion", "cat", 0.5, "attracts"],
        ]
    assert (layer.couplings(LOGITS)["standard_error"] > 0).all()
    texts = [text.get_text() for text in plot.graph(layer, Figure().subplots()).texts]
    assert set(NAMES) < set(texts)


def test_couplings_count_what_a_clique_adds():
    layer = CRFLayer(LabelGraph.from_cliques(NAMES, [NAMES]))
    layer.clique_scores.data[6:] = 1.5  # the entries in which the first two labels are on
    assert_allclose(layer.couplings()["weight"], [1.5, 0, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("logits", "targets", "message"),
    [
        (LOGITS.numpy(), Y, "must be a tensor of floating-point numbers; got ndarray"),
        (Y.long(), LOGITS, "got torch.int64"),
        (LOGITS.T, Y, r"shape \(\.\.\., 3\).*got \(3, 2\)"),
        (LOGITS, Y[:1], r"shape of the logits, \(2, 3\).*got \(1, 3\)"),
        (LOGITS, torch.tensor([0, 2]), "a 0 or a 1 for each label"),
        (LOGITS, Y * 0.9, "'cat' is 0.9 in row 0. Soft labels"),
        (LOGITS, 2 * Y - 1, "'lion' is -1 in row 0. If that marks a label to ignore, write NaN"),
        (LOGITS, list(Y.T), "list of tensors, which could be its rows or its columns"),
        (LOGITS.log(), Y, "must be finite, but label 'cat' is nan in row 0"),
        (LOGITS[None] / 0, Y[None], r"'lion' is inf in row \(0, 0\)"),
        (torch.full((2, 3), 1e308, dtype=torch.float64), Y, "row 0, the logits are so large"),
    ],
)
def test_bad_input(layer, logits, targets, message):
    with pytest.raises((TypeError, ValueError), match=message):
        layer(logits, targets)


def test_constraints_that_only_conflict_together_are_named():
    layer = CRFLayer(CHAIN, [AtLeast(1), *TAXONOMY])
    targets = torch.stack([Y, Y])
    targets[1, 0] = torch.tensor([1, torch.nan, 0])
    message = r"row \(1, 0\), Y breaks Implies\('lion', 'cat'\) and Implies\('cat', 'animal'\)\."
    with pytest.raises(InfeasibleError, match=message) as raised:
        layer(LOGITS.expand(2, 2, 3), targets)
    assert raised.value.row == 2


def test_diverged_parameters_are_named(layer):
    layer.pair_weights.data[0] = np.nan
    with pytest.raises(ValueError, match="parameters are no longer finite"):
        layer(LOGITS, Y)


@pytest.mark.parametrize(
    ("graph", "keywords", "message"),
    [
        ("tree", {}, r"such as LabelGraph.chow_liu\(Y\)"),
        (CHAIN, {"objective": "pseudo"}, "objective must be"),
        (CHAIN, {"n_sizes": -1}, "n_sizes"),
        (CHAIN, {"constraints": Excludes("cat", "loin")}, "the nearest is 'lion'"),
        (CHAIN, {"constraints": [AtLeast(2), AtMost(1)]}, "No label set obeys"),
    ],
)
def test_bad_settings(graph, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CRFLayer(graph, **keywords)


def test_torch_is_optional():
    assert labelgraph.nn.CRFLayer is CRFLayer and "nn" not in labelgraph.__all__
    code = "import sys; sys.modules['torch'] = None; import labelgraph; labelgraph.nn"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert errors.endswith("labelgraph.nn needs PyTorch: pip install 'labelgraph[torch]'.\n")
