from .elimination import Elimination as Elimination
from .elimination import elimination_order as elimination_order
from .label_graph import LabelGraph as LabelGraph
from .resolve import resolve_graph as resolve_graph
