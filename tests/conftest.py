import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from scipy import sparse

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_set():
    """Return a loader of (X, Y) from the folder in LABELGRAPH_DATA, or skip the test."""
    if not os.environ.get("LABELGRAPH_DATA"):
        pytest.skip("LABELGRAPH_DATA is not set")

    def load(name):
        stored = np.load(Path(os.environ["LABELGRAPH_DATA"], "sets", f"{name}.npz"))
        if "X" in stored:
            return stored["X"], stored["Y"]
        parts = stored["X_data"], stored["X_indices"], stored["X_indptr"]
        return sparse.csr_matrix(parts, shape=tuple(stored["X_shape"])), stored["Y"]

    return load


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write
