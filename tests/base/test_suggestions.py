"""Finding misspelled names."""

from difflib import SequenceMatcher

import numpy as np

from labelgraph._base.suggestions import ALIKE, misspellings


def test_it_finds_what_comparing_every_pair_finds():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice([*"aeBßé猫"], size)) for size in rng.integers(1, 8, 160)]
    names, known = words[:60], words[60:]

    def alike(name, other):
        return SequenceMatcher(None, other.casefold(), name.casefold()).ratio()

    best = {name: max(alike(name, other) for other in known) for name in names}
    found = {name: alike(name, other) for name, other in misspellings(names, known)}
    assert found == {name: ratio for name, ratio in best.items() if ratio >= ALIKE}
    assert 10 < len(found) < len(best)


def test_another_number_means_another_thing():
    names, known = ["Shelf-07", "shelf 8", "", "9"], ["shelf 7", "shelf 80", "09"]
    assert dict(misspellings(names, known)) == {"Shelf-07": "shelf 7", "9": "09"}
