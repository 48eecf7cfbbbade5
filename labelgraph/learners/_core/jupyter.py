"""How a model shows itself in Jupyter."""

from base64 import b64encode
from typing import Any


class DrawsItsGraph:
    """Adds a fitted model's graph below scikit-learn's diagram. It goes before ``BaseEstimator``.

    ``sklearn.set_config(display="text")`` turns both off.
    """

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)  # type: ignore[misc]
        if "text/html" in bundle and hasattr(self, "graph_"):
            from labelgraph.plot.notebook import picture

            png, size = picture(self)
            source = f"data:image/png;base64,{b64encode(png).decode()}"
            bundle["text/html"] += f'<img alt="Label graph" width="{size["width"]}" src="{source}">'
        return bundle
