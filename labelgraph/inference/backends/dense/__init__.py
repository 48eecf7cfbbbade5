"""Variable elimination on dense tables of log-potentials, for graphs too wide for a circuit.

``tables`` writes potentials as tables over binary variables, ``buckets`` says which tables are
joined at each step, and ``passes`` does the arithmetic. ``planning`` finds the order and its cost,
and ``evaluate`` answers queries, with ``sizes`` for the marginals by set size.
"""
