"""Engines, the choice between them, and the posterior that they answer for."""

from labelgraph.inference.ancestral import Ancestral
from labelgraph.inference.beam import Beam
from labelgraph.inference.branch_and_bound import BranchAndBound
from labelgraph.inference.engine import Answer, Engine
from labelgraph.inference.errors import ApproximationWarning, EngineError, InfeasibleError
from labelgraph.inference.exhaustive import Exhaustive
from labelgraph.inference.gibbs import Gibbs
from labelgraph.inference.greedy import Greedy
from labelgraph.inference.ilp import ILP
from labelgraph.inference.junction_tree import JunctionTree
from labelgraph.inference.loopy_bp import LoopyBP
from labelgraph.inference.mean_field import MeanField
from labelgraph.inference.pgmpy_engine import Pgmpy
from labelgraph.inference.posterior import Posterior, infer
from labelgraph.inference.queries import QUERIES
from labelgraph.inference.registry import ENGINES
from labelgraph.inference.support import Support
from labelgraph.inference.trees import ForwardBackward, Viterbi

__all__ = [
    "ENGINES",
    "ILP",
    "QUERIES",
    "Ancestral",
    "Answer",
    "ApproximationWarning",
    "Beam",
    "BranchAndBound",
    "Engine",
    "EngineError",
    "Exhaustive",
    "ForwardBackward",
    "Gibbs",
    "Greedy",
    "InfeasibleError",
    "JunctionTree",
    "LoopyBP",
    "MeanField",
    "Pgmpy",
    "Posterior",
    "Support",
    "Viterbi",
    "infer",
]
