"""Label trees of other packages. Each job times itself, and returns each row's best labels."""

import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.timing import THREADS

#: The settings with which Omikuji's README reproduces each method.
OMIKUJI = {"Parabel": {}, "Bonsai": {"k": 100, "balanced": False, "max_depth": 3}}


@contextmanager
def _without_stderr():
    """Omikuji's progress bars cannot be turned off."""
    kept = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)


def omikuji_top(method, texts, Y, asked, k):
    """Return the seconds to fit and to predict, and the (m, k) best labels of the asked texts.

    Y is the parts of a CSR matrix as lists, since the two environments' NumPy may differ.
    """
    import omikuji

    def job():
        labels, start = sparse.csr_matrix(Y[:3], Y[3]), time.perf_counter()
        words = TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32)
        rows = words.fit_transform(texts)
        is_filled = rows.getnnz(axis=1) * labels.getnnz(axis=1) > 0  # it cannot read the others
        rows, labels = rows[is_filled], labels[is_filled]
        settings = omikuji.Model.default_hyper_param()
        for name, value in OMIKUJI[method].items():
            setattr(settings, name if name == "max_depth" else f"cluster_{name}", value)
        with tempfile.TemporaryDirectory() as folder:
            path, written = Path(folder, "train.txt"), time.perf_counter()
            with path.open("wb") as file:
                file.write(b"%d %d %d\n" % (*rows.shape, labels.shape[1]))
                dump_svmlight_file(rows, labels, file, multilabel=True)
            start += time.perf_counter() - written  # writing its input is not held against it
            with _without_stderr():
                model = omikuji.Model.train_on_data(str(path), settings, n_threads=THREADS)
        model.init_prediction_thread_pool(THREADS)
        fitted = time.perf_counter()
        new = words.transform(asked)
        entries = list(zip(new.indices.tolist(), new.data.tolist(), strict=True))
        found = [
            model.predict(entries[first:end], top_k=k)
            for first, end in zip(new.indptr[:-1], new.indptr[1:], strict=True)
        ]
        seconds = fitted - start, time.perf_counter() - fitted
        return *seconds, [[label for label, _ in own] for own in found]

    return job
