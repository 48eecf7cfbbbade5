"""Binary relevance as a first stage."""

from labelgraph.learners.independent.binary_relevance import BinaryRelevance


class UncalibratedRelevance(BinaryRelevance):
    """Takes a classifier's margins as log-odds, for a later stage that calibrates them itself."""

    _calibrates = False
