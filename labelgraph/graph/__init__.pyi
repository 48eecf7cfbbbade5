from .elimination import Elimination as Elimination
from .elimination import elimination_order as elimination_order
from .label_graph import LabelGraph as LabelGraph
from .label_matrix import as_label_matrix as as_label_matrix
from .resolve import resolve_graph as resolve_graph
from .statistics import Cooccurrence as Cooccurrence
from .statistics import cooccurrence as cooccurrence
