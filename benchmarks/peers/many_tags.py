"""Label trees of other packages. Each job times itself, and returns each row's best labels."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from benchmarks.timing import THREADS

#: The settings with which Omikuji's README reproduces each method.
OMIKUJI = {"Parabel": {}, "Bonsai": {"k": 100, "balanced": False, "max_depth": 3}}


def _matrix(parts):
    """Matrices come as lists, since the two environments' NumPy may differ."""
    return sparse.csr_matrix(tuple(parts[:3]), parts[3])


def _featuriser(X):
    """Return the training rows as TF-IDF words or unit rows, and the same map for other rows."""
    if isinstance(X, tuple):
        return normalize(_matrix(X)), lambda rows: normalize(_matrix(rows))
    words = TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32)
    return words.fit_transform(X), words.transform


def omikuji_top(method, X, Y, asked, k):
    """Return the seconds to fit and to predict, and the (m, k) best labels of the asked rows."""
    import omikuji

    def job():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # its progress bars cannot be turned off
        start, (rows, transform), labels = time.perf_counter(), _featuriser(X), _matrix(Y)
        settings = omikuji.Model.default_hyper_param()
        for name, value in OMIKUJI[method].items():
            setattr(settings, name if name == "max_depth" else f"cluster_{name}", value)
        with tempfile.TemporaryDirectory() as folder:
            path, written = Path(folder, "train.txt"), time.perf_counter()
            with path.open("wb") as file:
                file.write(b"%d %d %d\n" % (*rows.shape, labels.shape[1]))
                dump_svmlight_file(rows, labels, file, multilabel=True)
            start += time.perf_counter() - written  # writing its input is not held against it
            model = omikuji.Model.train_on_data(str(path), settings, n_threads=THREADS)
        model.init_prediction_thread_pool(THREADS)
        fitted = time.perf_counter()
        new = transform(asked)
        entries = list(zip(new.indices.tolist(), new.data.tolist(), strict=True))
        found = [
            model.predict(entries[first:end], top_k=k)
            for first, end in zip(new.indptr[:-1], new.indptr[1:], strict=True)
        ]
        seconds = fitted - start, time.perf_counter() - fitted
        return *seconds, [[label for label, _ in own] for own in found]

    return job
