"""Exponentials and logarithms for kernels.

The C library's versions stop a loop from vectorising. These are branch-free polynomials, good to
a few units in the last place unless they say otherwise. Without fused multiply-add, the
polynomials for e**x and log(1 + x) are the slower, so there the C library's are called.
"""

import math

import numpy as np
from numpy.polynomial import Polynomial

from labelgraph._base.jit import HAS_FMA, inline, lean, plain
from labelgraph._base.types import Array

_LN2_HIGH = 0.6931471803691238  # ends in zero bits, so its small multiples are exact
_LN2_LOW = 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / (2 * power + 1) for power in range(9, -1, -1))

_TAIL_STEPS, _TAIL_END, _TAIL_DEGREE = 16, 37.0, 6


def _tail_table() -> Array:
    """Return the Taylor coefficients of log(1 + e**-t) around the middle of each step of t."""
    t = (np.arange(int(_TAIL_END * _TAIL_STEPS) + 1) + 0.5) / _TAIL_STEPS
    # NumPy's functions round differently under AVX-512, and cached kernels must suit any machine.
    odds = np.array(list(map(math.exp, -t)))
    probability, columns = odds / (1 + odds), [np.array(list(map(math.log1p, odds)))]
    derivative = Polynomial([0.0, -1.0])  # each derivative is a polynomial in that one
    for power in range(1, _TAIL_DEGREE + 1):
        columns.append(derivative(probability) / math.factorial(power) / _TAIL_STEPS**power)
        derivative = derivative.deriv() * Polynomial([0.0, -1.0, 1.0])
    return np.column_stack(columns)


_TAIL = _tail_table()


@inline
def softplus_tail(t: float) -> float:
    """Return log(1 + e**-t) for t >= 0, within 1e-15, from a table.

    It is for code that waits for each result, where a long polynomial would hold it up.
    """
    place = (t if t < _TAIL_END else _TAIL_END) * _TAIL_STEPS
    row = np.uint64(np.int64(place))
    x, c = place - np.floor(place) - 0.5, _TAIL[row]
    square = x * x
    upper = c[4] + c[5] * x + c[6] * square
    return (c[0] + c[1] * x) + (c[2] + c[3] * x) * square + upper * (square * square)


@inline
def exp_negative(x: float) -> float:
    """Return e**x for x <= 0. The result is 0 below -708, and for NaN."""
    if not HAS_FMA:
        return math.exp(x) if x > -708.0 else 0.0
    bounded = x if x > -708.0 else -708.0
    doublings = np.floor(bounded * (1 / math.log(2)) + 0.5)
    rest = bounded - doublings * _LN2_HIGH - doublings * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    # Adding 2**52 leaves the biased exponent in the low bits, ready to be shifted into place.
    biased = np.float64(doublings + (2.0**52 + 1023)).view(np.int64)
    power_of_two = np.int64(biased << 52).view(np.float64)
    return series * power_of_two if x > -708.0 else 0.0


@inline
def log1p_unit(x: float) -> float:
    """Return log(1 + x) for 0 <= x <= 1."""
    if not HAS_FMA:
        return math.log1p(x)
    halve = x > math.sqrt(2) - 1
    ratio = (x - 1.0 if halve else x) / (x + 3.0 if halve else x + 2.0)
    square = ratio * ratio
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return series * ratio + (math.log(2) if halve else 0.0)


@inline
def log_ratio(a: float, b: float) -> float:
    """Return log(a / b) for positive, normal numbers, within 1e-11."""
    bits_a, bits_b = np.float64(a).view(np.int64), np.float64(b).view(np.int64)
    doublings = (bits_a >> 52) - (bits_b >> 52)
    b = np.int64(bits_b + (doublings << 52)).view(np.float64)  # now within a factor 2 of a
    ratio = (a - b) / (a + b)
    square = ratio * ratio
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return series * ratio + doublings * math.log(2)


@inline
def softplus(x: float) -> float:
    """Return log(1 + e**x), which is minus the log-probability of 0 under log-odds x."""
    return (x if x > 0.0 else 0.0) + log1p_unit(exp_negative(-abs(x)))


@inline
def sigmoid(x: float) -> float:
    """Return 1 / (1 + e**-x)."""
    small = exp_negative(-abs(x))
    return (1.0 if x > 0.0 else small) / (1.0 + small)


@inline
def log_add(a: float, b: float) -> float:
    """Return log(e**a + e**b); either or both may be -inf."""
    return (a if a > b else b) + log1p_unit(exp_negative(-abs(a - b)))


def sigmoids(log_odds: Array) -> Array:
    """Return the sigmoid of each value, faster than ``scipy.special.expit``."""
    probabilities = np.empty(log_odds.shape)
    _fill(plain(log_odds).ravel(), False, probabilities.ravel())
    return probabilities


def log_sigmoids(log_odds: Array) -> Array:
    """Return the logarithm of the sigmoid of each value."""
    logs = np.empty(log_odds.shape)
    _fill(plain(log_odds).ravel(), True, logs.ravel())
    return logs


def log_sums(a: Array, b: Array) -> Array:
    """Return log(e**a + e**b) for each pair of values, faster than ``numpy.logaddexp``."""
    sums = np.empty(np.broadcast_shapes(a.shape, b.shape))
    a, b = (x if x.shape == sums.shape else np.broadcast_to(x, sums.shape) for x in (a, b))
    _add_logs(plain(a).ravel(), plain(b).ravel(), sums.ravel())
    return sums


@lean
def _fill(values: Array, in_logs: bool, results: Array) -> None:
    for place in range(len(values)):
        value = values[place]
        result = -softplus(-value) if in_logs else sigmoid(value)
        results[place] = result if value == value else value  # NaN must not pass for certainty


@lean
def _add_logs(a: Array, b: Array, sums: Array) -> None:
    for place in range(len(sums)):
        first, total = a[place], log_add(a[place], b[place])
        sums[place] = total if first == first else first
