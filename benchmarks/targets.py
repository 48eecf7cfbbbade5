"""Every comparison that has a target, in one run: ``python -m benchmarks.targets``."""

from itertools import chain

from benchmarks import (
    cliques,
    fitting,
    footprint,
    inference,
    neighbours,
    random_fields,
    scale,
    splits,
)
from benchmarks.harness import print_table

PARTS = fitting, inference, neighbours, cliques, random_fields, splits, scale

if __name__ == "__main__":
    print_table(chain.from_iterable(part.measure() for part in PARTS))
    print()
    footprint.report()
