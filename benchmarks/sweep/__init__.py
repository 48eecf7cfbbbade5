"""Every estimator, engine, query, decision rule, reader and command, timed in one run.

    python -m benchmarks.sweep [--only PATTERN] [--seconds 0.4] [--csv sweep.csv] [--resume]

Each job runs on ever more rows, ten times as many at each step, up to 100,000. It stops early
where the next step would take more than ``--seconds``. The gap is the job's time over that of
its yardstick on the same rows: the product X·W in NumPy or SciPy, or a library's own reader.
"""
