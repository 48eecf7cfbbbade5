"""How often a row that is reported as converged is wrong, on models with several modes.

python -m benchmarks.several_modes [models per family] [engines]
"""

import sys
import warnings
from time import process_time

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks.harness import hardware
from tests.inference.several_modes import FAMILIES, no_exact_inference

ENGINES = "auto", "tempering", "mini_buckets", "gibbs", "ancestral"


def main(n_models: int, engines: list[str]) -> None:
    """Print each engine's verdicts and errors. "auto" has no exact engine to turn to."""
    warnings.simplefilter("ignore")
    records = []
    for family in FAMILIES:
        for seed in range(n_models):
            potentials, marginals, log_z = family(np.random.default_rng(seed))
            for engine in engines or ENGINES:
                if engine == "gibbs" and lg.Gibbs().objection(potentials):
                    continue
                with no_exact_inference():
                    posterior, began = (
                        lg.infer(potentials, engine, random_state=seed),
                        process_time(),
                    )
                    error = np.abs(posterior.marginals()[0] - marginals).max()
                    seconds, converged = process_time() - began, posterior.converged("marginals")[0]
                    log_error = np.nan
                    if engine != "gibbs":
                        log_error = abs(posterior.log_partition()[0] - log_z)
                wrong = converged and error > 0.05
                records.append(
                    (engine, family.__name__, converged, wrong, error, log_error, seconds)
                )
    columns = ["engine", "family", "converged", "wrong", "error", "log_error", "seconds"]
    table = pd.DataFrame(records, columns=columns)
    print(hardware())
    for keys in ["engine", "family"], ["engine"]:
        summary = table.groupby(keys).agg(
            models=("error", "size"),
            converged=("converged", "sum"),
            converged_but_wrong=("wrong", "sum"),
            worst_marginal=("error", "max"),
            worst_log_z=("log_error", "max"),
            median_ms=("seconds", lambda seconds: 1000 * seconds.median()),
        )
        print(summary.round(3).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 60, sys.argv[2:])
