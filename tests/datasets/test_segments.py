import numpy as np
from sklearn.datasets import load_digits

from labelgraph.datasets.segments import load_segments


def test_each_digit_lights_its_standard_segments():
    # The usual display codes, whose bits run clockwise from the top and end in the middle.
    codes = np.array([0x3F, 0x06, 0x5B, 0x4F, 0x66, 0x6D, 0x7D, 0x07, 0x7F, 0x6F])
    bits = ["top", "upper right", "lower right", "bottom", "lower left", "upper left", "middle"]
    Y = load_segments(as_frame=True).Y
    np.testing.assert_array_equal(Y[bits] @ 2 ** np.arange(7), codes[load_digits().target])


def test_every_form_holds_the_same_data():
    data = load_segments()
    X, Y = load_segments(return_X_y=True, as_frame=True)
    assert (data.X.shape, data.X.min(), data.X.max()) == ((1797, 64), 0, 1)
    assert (list(X), list(Y)) == (data.feature_names, data.label_names)
    np.testing.assert_array_equal(X, data.X)
    np.testing.assert_array_equal(Y, data.Y)
