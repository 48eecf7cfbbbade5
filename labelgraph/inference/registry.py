"""Engines by name, and the checks on one that a user names."""

from importlib import import_module
from inspect import getmembers, isclass
from numbers import Integral, Real
from pkgutil import iter_modules
from typing import Any

from sklearn.utils import check_scalar

from labelgraph._base.suggestions import did_you_mean
from labelgraph.inference import engines
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.support import Support, listed_sets
from labelgraph.inference.errors import EngineError
from labelgraph.inference.queries import QUERIES, public_name
from labelgraph.potentials import Mixture, Potentials

#: The order in which tables and messages list the engines. Any other follows these.
_LISTED_FIRST = (
    *("exhaustive", "viterbi", "forward_backward", "junction_tree", "branch_and_bound", "ilp"),
    *("support", "greedy", "beam", "loopy_bp", "mean_field", "gibbs", "ancestral"),
    *("tempering", "mini_buckets", "graph_cut", "noisy_or", "pgmpy"),
)


def _find_engines() -> dict[str, type[Engine]]:
    """Return the engines that the files of ``engines/`` define and give a name of their own."""
    files = iter_modules(engines.__path__, f"{engines.__name__}.")
    found = {
        cls().name: cls
        for file in files
        for _, cls in getmembers(import_module(file.name), isclass)
        if issubclass(cls, Engine) and cls.__module__ == file.name and "name" in vars(cls)
    }
    return {name: found[name] for name in _LISTED_FIRST} | found


ENGINES = _find_engines()

_COUNT = {"target_type": Integral, "min_val": 1}
_PARAMETERS: dict[str, dict[str, Any]] = {
    "budget": _COUNT,
    "effort": {"target_type": Real, "min_val": 0, "max_val": 1e6, "include_boundaries": "right"},
    "width": _COUNT,
    "max_iter": _COUNT,
    "n_samples": _COUNT,
    "n_temperatures": {"target_type": Integral, "min_val": 2, "max_val": 1024},
    "burn_in": {"target_type": Integral, "min_val": 0},
    "max_seconds": {"target_type": Real, "min_val": 0},
    "tol": {"target_type": Real, "min_val": 0},
    "damping": {"target_type": Real, "min_val": 0, "max_val": 1, "include_boundaries": "left"},
}


def as_engine(engine: Any) -> Engine | None:
    """Return the engine that a name or an object stands for; ``None`` stands for "auto"."""
    if isinstance(engine, Engine):
        if type(engine) in ENGINES.values() or engine.name == "auto":
            for name, value in vars(engine).items():
                if name in _PARAMETERS and (name, value) != ("n_temperatures", None):
                    check_scalar(value, name, **_PARAMETERS[name])
                    if value != value:
                        raise ValueError(f"{name} must be a number; got NaN.")
        return engine
    if not isinstance(engine, str):
        raise TypeError(f"engine must be a name or an Engine object; got {engine!r}.")
    if engine == "auto":
        return None
    if engine not in ENGINES:
        names = ["auto", *ENGINES]
        hint = did_you_mean(engine, names)
        raise ValueError(f"Unknown engine {engine!r}.{hint} The engines are {', '.join(names)}.")
    return ENGINES[engine]()


def for_member(engine: Engine, member: Potentials) -> Engine:
    """Return the engine for a member of a mixture. One that lists its sets is just read off."""
    return engine if listed_sets(member) is None else Support()


def objection(engine: Engine, potentials: Potentials, query: str | None = None) -> str | None:
    """Say why an engine cannot work on the potentials, or cannot answer the query; or ``None``."""
    by_member = isinstance(potentials, Mixture) and not engine.takes_mixtures
    if query and not engine.answers(query):
        return f"it answers only {', '.join(filter(engine.answers, QUERIES))}"
    if by_member and query == "entropy" and not engine.answers("sample"):
        return "the entropy of a mixture is estimated from samples, which it does not draw"
    if by_member and isinstance(potentials, Mixture):
        members = potentials.conditioned_members()
        return next(filter(None, (for_member(engine, m).objection(m) for m in members)), None)
    return engine.objection(potentials)


def refusal(engine: Engine, potentials: Potentials, query: str | None, reason: str) -> EngineError:
    """Return the error that gives an engine's objection and lists the engines that have none."""
    able = [name for name, other in ENGINES.items() if not objection(other(), potentials, query)]
    task = f"answer {public_name(query)!r}" if query else "be used here"
    others = ", ".join(repr(name) for name in ["auto", *able] if name != engine.name)
    message = f"The engine {engine.name!r} cannot {task}: {reason}. These can: {others}."
    return EngineError(message, reason=f"{reason}.")
