"""Without PyTorch, which is an optional extra, the layer's doctests and tests are not collected."""

from importlib.util import find_spec

collect_ignore = [] if find_spec("torch") else ["labelgraph/nn", "tests/nn"]
