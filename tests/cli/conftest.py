import json

import numpy as np
import pandas as pd
import pytest

from labelgraph.cli import main

WORDS = {"comedy": "a funny joke", "drama": "many sad tears", "war": "the old soldiers"}


@pytest.fixture(scope="session")
def films():
    """The plot gives the genres away; the other columns are noise, with missing values."""
    rng = np.random.default_rng(0)
    sets = [[name for name in WORDS if rng.random() < 0.5] for _ in range(60)]
    return pd.DataFrame(
        {
            "id": [f"{7 * row:04}" for row in range(60)],
            "plot": [" ".join([f"film {i} has", *map(WORDS.get, s)]) for i, s in enumerate(sets)],
            "country": rng.choice(["fr", "us", None], 60),
            "minutes": np.where(rng.random(60) < 0.1, np.nan, rng.integers(80, 140, 60)),
            "genres": list(map("|".join, sets)),
        }
    )


@pytest.fixture(scope="session")
def fitted(films, tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    films[:48].to_csv(folder / "films.csv", index=False)
    films[48:].to_csv(folder / "test.csv", index=False)
    films[48:].iloc[:, 3::-1].to_csv(folder / "new.csv", index=False)
    fit = ["fit", str(folder / "films.csv"), "--labels", "genres", "-o", str(folder / "model.lg")]
    assert main([*fit, "--method", "CRF(graph=full, C=100)"]) == 0
    return folder


@pytest.fixture
def run(fitted, tmp_path, monkeypatch, capsys):
    """Run a command among copies of the files. It returns what was printed, or the error."""
    for file in fitted.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")

    def run(line, code=0):
        capsys.readouterr()
        returned, printed = main(line.split()), capsys.readouterr()
        assert returned == code, printed.err
        run.warnings = printed.err
        if code:
            assert printed.err.count("\n") == 1
            return printed.err
        return json.loads(printed.out) if line.endswith("--json") else printed.out

    return run
