"""Constraints in a TOML file."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labelgraph._base.files import atomic_write
from labelgraph.graph import LabelGraph
from labelgraph.io.sources import naming
from labelgraph.labels.names import listing
from labelgraph.potentials import AtLeast, AtMost, ExactlyOne, Excludes, Implies, Potentials
from labelgraph.potentials.constraints import Constraint

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def read_constraints(
    path: str | os.PathLike[str], labels: Sequence[Hashable] | None = None
) -> list[Constraint]:
    """Read constraints on label sets from a TOML file.

    Parameters
    ----------
    path : str or path
        ``implies``, ``excludes`` and ``exactly_one`` are lists of lists of labels. ``at_least``
        and ``at_most`` are a number, or a list of ``{k = 1, labels = [...]}``. An entry of
        ``implies`` may also be ``{if = "a", any_of = [...]}``, with one label or a list as ``if``.
    labels : list of names, optional
        If given, an unknown label is refused, and so are constraints that no set can obey.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "constraints.toml"
    >>> _ = path.write_text('implies = [["sitcom", "comedy"]]\\nat_most = 3')
    >>> read_constraints(path)
    [Implies('sitcom', 'comedy'), AtMost(3)]
    """
    constraints = []
    with naming(Path(path)):
        for key, entries in tomllib.loads(Path(path).read_text("utf-8-sig")).items():
            if key not in _KINDS:
                raise ValueError(f"{key!r} is not a constraint. Use {listing(list(_KINDS))}.")
            build, example = _KINDS[key]
            for entry in entries if isinstance(entries, list) else [entries]:
                try:
                    constraints.append(build(entry))
                except TypeError:
                    raise ValueError(f"{key} has {entry!r}; write {key} = {example}.") from None
        if labels is not None:
            # The engines take a second to import, which writing a file need not wait for.
            from labelgraph.inference.derived.feasibility import check_constraints

            blank = Potentials(LabelGraph.independent(labels), np.zeros((1, len(labels))))
            check_constraints(blank.given(constraints=constraints))
    return constraints


def write_pair_constraints(
    path: str | os.PathLike[str], noted: Sequence[tuple[str, Sequence[Constraint]]]
) -> None:
    """Write ``Excludes``, and ``Implies`` between two labels, each group below its own comment."""
    if Path(path).suffix.lower() != ".toml":
        raise ValueError(f"Cannot write {path}: end it in .toml.")
    sections: dict[str, list[str]] = {"implies": [], "excludes": []}
    for note, constraints in noted:
        lines = sections["excludes" if any(type(c) is Excludes for c in constraints) else "implies"]
        lines.append(f"  # {note}")
        for each in constraints:
            names = [name if type(name) is int else str(name) for name in each.labels or ()]
            lines.append(f"  {json.dumps(names, ensure_ascii=False)},")
    lines = [line for key, own in sections.items() for line in (f"{key} = [", *own, "]")]
    # TOML allows no control character, even in a comment.
    text = "".join(_CONTROL.sub(lambda c: f"\\u{ord(c[0]):04x}", line) + "\n" for line in lines)
    with atomic_write(path) as draft:
        draft.write_text(text, "utf-8")


def _names(entry: Any) -> list[Hashable]:
    if not isinstance(entry, list) or any(type(name) not in (str, int) for name in entry):
        raise TypeError
    return entry


def _implies(entry: Any) -> Constraint:
    if not isinstance(entry, dict):
        return Implies(*_names(entry))
    if entry.keys() != {"if", "any_of"}:
        raise TypeError
    premises = entry["if"] if isinstance(entry["if"], list) else [entry["if"]]
    return Implies(_names(premises), any_of=_names(entry["any_of"]))


def _bound(kind: Callable[..., Constraint], entry: Any) -> Constraint:
    fields = entry if isinstance(entry, dict) else {"k": entry}
    if type(fields.get("k")) is not int:
        raise TypeError
    _names(fields.get("labels", []))
    return kind(**fields)


_BOUND = '2, or [{k = 1, labels = ["a", "b"]}]'
#: Each key's reader, which raises TypeError at an entry of the wrong form, and an example.
_KINDS: dict[str, tuple[Callable[[Any], Constraint], str]] = {
    "implies": (_implies, '[["a", "b"]], or [{if = ["a"], any_of = ["b", "c"]}]'),
    "excludes": (lambda entry: Excludes(*_names(entry)), '[["a", "b", "c"]]'),
    "exactly_one": (lambda entry: ExactlyOne(_names(entry)), '[["a", "b", "c"]]'),
    "at_least": (partial(_bound, AtLeast), _BOUND),
    "at_most": (partial(_bound, AtMost), _BOUND),
}
