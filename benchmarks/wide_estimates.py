"""The approximate engines on UAI models: ``python -m benchmarks.wide_estimates [names]``."""

import json
import os
import sys
import warnings
from pathlib import Path
from time import process_time

import numpy as np

import labelgraph as lg
from benchmarks.harness import hardware

ENGINES = lg.Tempering(), lg.MiniBuckets(), lg.MiniBuckets(14, 16000)


def main(folder: Path, names: list[str]) -> None:
    """Print each engine's largest error in a marginal, and its estimate and bounds of log Z."""
    warnings.simplefilter("ignore")
    print(hardware())
    exact = json.loads((folder / "exact.json").read_text())
    for name in names or exact:
        potentials = lg.read_uai(folder / f"{name}.uai", evidence=folder / f"{name}.uai.evid")
        truth = exact.get(name, {"marginals": np.nan, "log_z": 0.0})
        for engine in ENGINES:
            posterior, began = lg.infer(potentials, engine), process_time()
            error = np.abs(posterior.marginals()[0] - truth["marginals"]).max()
            seconds, converged = process_time() - began, posterior.converged("marginals")[0]
            line = f"{name:16}{engine!r:42}{seconds:5.2f} s  error {error:.3f}  {converged=!s:6}"
            line += f"log Z {posterior.log_partition()[0] - truth['log_z']:+.3f}"
            if isinstance(engine, lg.MiniBuckets):
                lower, upper = np.ravel(posterior.log_partition_bounds()) - truth["log_z"]
                line += f" in [{lower:+.2f}, {upper:+.2f}]"
            print(line, flush=True)


if __name__ == "__main__":
    main(Path(os.environ["LABELGRAPH_DATA"], "uai"), sys.argv[1:])
