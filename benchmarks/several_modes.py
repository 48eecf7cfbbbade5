"""How often a row that is reported as converged is wrong, on models with several modes.

python -m benchmarks.several_modes [models per family] [first seed] [engines and families]
"""

import sys
import warnings
from time import process_time

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks.harness import hardware
from labelgraph.inference.registry import as_engine
from tests.inference.several_modes import FAMILIES, no_exact_inference

ENGINES = "auto", "tempering", "mini_buckets", "gibbs", "ancestral"


def main(n_models: int, first_seed: int, names: list[str]) -> None:
    """Print each engine's verdicts and errors. "auto" has no exact engine to turn to."""
    warnings.simplefilter("ignore")
    records = []
    families = [family for family in FAMILIES if family.__name__ in names]
    engines = [name for name in names if name not in [family.__name__ for family in families]]
    for family in families or FAMILIES:
        for seed in range(first_seed, first_seed + n_models):
            potentials, marginals, log_z = family(np.random.default_rng(seed))
            for engine in engines or ENGINES:
                if engine != "auto" and as_engine(engine).objection(potentials):
                    continue
                with no_exact_inference():
                    posterior, began = (
                        lg.infer(potentials, engine, random_state=seed),
                        process_time(),
                    )
                    error = np.abs(posterior.marginals()[0] - marginals).max()
                    seconds, converged = process_time() - began, posterior.converged("marginals")[0]
                    log_error = 0.0
                    if engine == "auto" and converged:
                        log_error = abs(posterior.log_partition()[0] - log_z)
                        log_error *= posterior.converged("log_partition")[0]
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
            worst_converged_log_z=("log_error", "max"),
            median_ms=("seconds", lambda seconds: 1000 * seconds.median()),
        )
        print(summary.round(3).to_string())


if __name__ == "__main__":
    # The engines were developed on seeds below 2,000.
    n_models = int(sys.argv[1]) if sys.argv[1:] else 30
    main(n_models, int(sys.argv[2]) if sys.argv[2:] else 2000, sys.argv[3:])
