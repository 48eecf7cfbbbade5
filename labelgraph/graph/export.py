"""Writing a label graph for other tools: GraphML and Graphviz's DOT."""

import re
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.labels.names import Names

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Graphviz reads backslash sequences and HTML entities in a label.
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n", "\r": "\\r"})


class Exportable:
    """The export methods of ``LabelGraph``."""

    labels: Names
    edge_index: Array
    directed: bool

    def to_graphml(self, path: str | PathLike[str] | None = None, weights: Any = None) -> str:
        """Return the graph as GraphML, for Gephi, Cytoscape or networkx; names are the node ids.

        Parameters
        ----------
        path : path, optional
            A file to write it to as well, in UTF-8.
        weights : array of shape (E,), or the table of ``model.couplings()``, optional
            Each edge's ``weight``.

        Examples
        --------
        >>> from labelgraph import LabelGraph
        >>> 'source="R&amp;D" target="tax"' in LabelGraph.chain(["R&D", "tax"]).to_graphml()
        True
        """
        import networkx

        names = self._texts()
        for name, count in Counter(names).items():
            if count > 1:
                raise ValueError(f"GraphML needs distinct names, but {count} labels read {name!r}.")
        g = networkx.DiGraph() if self.directed else networkx.Graph()
        g.add_nodes_from(names)
        for a, b, weight in self._weighted_edges(weights):
            g.add_edge(names[a], names[b], **({} if weight is None else {"weight": weight}))
        return _written("\n".join(networkx.generate_graphml(g, named_key_ids=True)), path)

    def to_dot(self, path: str | PathLike[str] | None = None, weights: Any = None) -> str:
        """Return the graph in Graphviz's DOT language; the parameters are those of ``to_graphml``.

        A weight is the edge's ``coupling`` and its label: Graphviz's own ``weight`` has no sign.

        Examples
        --------
        >>> from labelgraph import LabelGraph
        >>> print(LabelGraph.chain(["sea", "sand"]).to_dot(weights=[1.5]), end="")
        graph {
          0 [label="sea"];
          1 [label="sand"];
          0 -- 1 [coupling="1.5", label="1.5"];
        }
        """
        kind, arrow = ("digraph", "->") if self.directed else ("graph", "--")
        lines = [f"{kind} {{"]
        for label, name in enumerate(self._texts()):
            lines.append(f'  {label} [label="{name.translate(_DOT_ESCAPES)}"];')
        for a, b, weight in self._weighted_edges(weights):
            details = "" if weight is None else f' [coupling="{weight}", label="{weight:.3g}"]'
            lines.append(f"  {a} {arrow} {b}{details};")
        return _written("\n".join([*lines, "}"]), path)

    def _texts(self) -> list[str]:
        return [_NOT_IN_XML.sub("\ufffd", str(label)) for label in self.labels]

    def _weighted_edges(self, weights: Any) -> list[tuple[int, int, float | None]]:
        edges = self.edge_index.tolist()
        if weights is None:
            return [(a, b, None) for a, b in edges]
        if hasattr(weights, "columns"):
            rows = weights[["source", "target", "weight"]].itertuples(index=False)
            by_name = {(source, target): weight for source, target, weight in rows}
            try:
                weights = [by_name[self.labels[a], self.labels[b]] for a, b in edges]
            except KeyError as edge:
                raise ValueError(f"weights has no row for the edge {edge}.") from None
        values = np.asarray(weights, dtype=float)
        if values.shape != (len(edges),):
            raise ValueError(f"weights has shape {values.shape}, but there are {len(edges)} edges.")
        return [(a, b, weight) for (a, b), weight in zip(edges, values.tolist(), strict=True)]


def _written(text: str, path: str | PathLike[str] | None) -> str:
    text += "\n"
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text
