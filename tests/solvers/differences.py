"""Derivatives by finite differences, to check gradients against."""

import numpy as np


def central_differences(function, point, step=1e-6):
    """Return the derivatives of ``function()`` by ``point``, an array that it reads."""
    derivatives = np.empty(point.shape)
    for place in np.ndindex(point.shape):
        original, values = point[place], []
        for shift in step, -step:
            point[place] = original + shift
            values.append(function())
        point[place], derivatives[place] = original, (values[0] - values[1]) / (2 * step)
    return derivatives
