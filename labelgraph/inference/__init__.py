"""Engines, the choice between them, and the posterior that they answer for."""

from labelgraph.inference.auto import Auto
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.ancestral import Ancestral
from labelgraph.inference.engines.beam import Beam
from labelgraph.inference.engines.branch_and_bound import BranchAndBound
from labelgraph.inference.engines.exhaustive import Exhaustive
from labelgraph.inference.engines.gibbs import Gibbs
from labelgraph.inference.engines.graph_cut import GraphCut
from labelgraph.inference.engines.greedy import Greedy
from labelgraph.inference.engines.ilp import ILP
from labelgraph.inference.engines.junction_tree import JunctionTree
from labelgraph.inference.engines.loopy_bp import LoopyBP
from labelgraph.inference.engines.mean_field import MeanField
from labelgraph.inference.engines.mini_buckets import MiniBuckets
from labelgraph.inference.engines.noisy_or import NoisyOr
from labelgraph.inference.engines.pgmpy_engine import Pgmpy
from labelgraph.inference.engines.support import Support
from labelgraph.inference.engines.tempering import Tempering
from labelgraph.inference.engines.viterbi import ForwardBackward, Viterbi
from labelgraph.inference.errors import ApproximationWarning, EngineError, InfeasibleError
from labelgraph.inference.posterior import Posterior, infer
from labelgraph.inference.queries import QUERIES, Answer
from labelgraph.inference.registry import ENGINES

__all__ = [
    "ENGINES",
    "ILP",
    "QUERIES",
    "Ancestral",
    "Answer",
    "ApproximationWarning",
    "Auto",
    "Beam",
    "BranchAndBound",
    "Engine",
    "EngineError",
    "Exhaustive",
    "ForwardBackward",
    "Gibbs",
    "GraphCut",
    "Greedy",
    "InfeasibleError",
    "JunctionTree",
    "LoopyBP",
    "MeanField",
    "MiniBuckets",
    "NoisyOr",
    "Pgmpy",
    "Posterior",
    "Support",
    "Tempering",
    "Viterbi",
    "infer",
]
