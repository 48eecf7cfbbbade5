"""A label graph as the loss of a PyTorch network. Nothing else in the package imports this."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":  # a broken installation speaks for itself
        raise
    raise ModuleNotFoundError(
        "labelgraph.nn needs PyTorch: pip install 'labelgraph[torch]'.", name="torch"
    ) from None

from labelgraph.nn.layer import CRFLayer

__all__ = ["CRFLayer"]
