"""The fast logistic functions agree with SciPy's and NumPy's, also past the finite numbers."""

import os
import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

from labelgraph._base.fast_math import log_sigmoids, log_sums, sigmoids

VALUES = np.array([-np.inf, -1e6, -700.0, -3.0, 0.0, 0.5, 40.0, 1e6, np.inf, np.nan])


def test_sigmoids_do_not_turn_nan_into_certainty():
    assert_allclose(sigmoids(VALUES), expit(VALUES), rtol=1e-13)
    assert_allclose(log_sigmoids(VALUES), log_expit(VALUES), rtol=1e-13)


def test_log_sums_of_every_pair():
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp(VALUES[:, None], VALUES)
    assert_allclose(log_sums(VALUES[:, None], VALUES), expected, rtol=1e-13)


def test_a_generic_processor_gets_the_same_answers_from_the_c_library(tmp_path):
    code = (
        "from labelgraph._base.jit import HAS_AVX512, HAS_FMA; import runpy\n"
        "assert not HAS_FMA and not HAS_AVX512\n"
        f"tests = runpy.run_path({__file__!r})\n"
        "tests['test_sigmoids_do_not_turn_nan_into_certainty']()\n"
        "tests['test_log_sums_of_every_pair']()"
    )
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)
