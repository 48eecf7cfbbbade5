"""Potentials over very many labels, of which each row lists a few."""

from labelgraph.potentials.shortlist.shortlist import BLANK, Shortlist
from labelgraph.potentials.shortlist.tail import Tail

__all__ = ["BLANK", "Shortlist", "Tail"]
