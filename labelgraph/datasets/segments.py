"""Handwritten digits, labelled with the segments that they light on a display."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

_DIGITS_THAT_LIGHT = {
    "top": (0, 2, 3, 5, 6, 7, 8, 9),
    "upper left": (0, 4, 5, 6, 8, 9),
    "upper right": (0, 1, 2, 3, 4, 7, 8, 9),
    "middle": (2, 3, 4, 5, 6, 8, 9),
    "lower left": (0, 2, 6, 8),
    "lower right": (0, 1, 3, 4, 5, 6, 7, 8, 9),
    "bottom": (0, 2, 3, 5, 6, 8, 9),
}
_DARKEST_PIXEL = 16


def load_segments(return_X_y: bool = False, *, as_frame: bool = False) -> Any:
    """Load scikit-learn's digit images, labelled with the seven segments of a display.

    Only ten of the 128 label sets are digits, so the labels depend strongly on each other. No
    network is needed.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(X, Y)`` instead of a Bunch.
    as_frame : bool, default=False
        Make X and Y DataFrames with named columns.

    Returns
    -------
    Bunch
        ``X`` (1797, 64), pixels in [0, 1]; ``Y`` (1797, 7), 0/1; and the lists ``label_names`` and
        ``feature_names``.

    References
    ----------
    Alpaydin and Kaynak (1998), Optical Recognition of Handwritten Digits, UCI repository.

    Examples
    --------
    >>> X, Y = load_segments(return_X_y=True, as_frame=True)
    >>> [segment for segment in Y if Y[segment][7]]  # row 7 shows a seven
    ['top', 'upper right', 'lower right']
    """
    from sklearn.datasets import load_digits

    digits = load_digits()
    label_names, feature_names = list(_DIGITS_THAT_LIGHT), list(digits.feature_names)
    X = digits.data / _DARKEST_PIXEL
    lit = [np.isin(digits.target, lighting) for lighting in _DIGITS_THAT_LIGHT.values()]
    Y = np.column_stack(lit).astype(np.int64)
    if as_frame:
        from pandas import DataFrame

        X, Y = DataFrame(X, columns=feature_names), DataFrame(Y, columns=label_names)
    if return_X_y:
        return X, Y
    return Bunch(X=X, Y=Y, label_names=label_names, feature_names=feature_names)
