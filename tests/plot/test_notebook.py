from base64 import b64decode
from io import BytesIO

import numpy as np
from matplotlib import image, pyplot
from sklearn import config_context

from labelgraph import CRF, LabelGraph, LabelGraphClassifier


def test_a_graph_is_a_picture_that_pyplot_does_not_show_again():
    figures = pyplot.get_fignums()
    png, size = LabelGraph.chain(3)._repr_png_()
    pixels = image.imread(BytesIO(png))
    assert pixels.shape[1] == 2 * size["width"] and pixels[..., :3].min() < 0.5
    assert pyplot.get_fignums() == figures


def test_a_model_keeps_its_diagram_and_gains_its_graph_once_fitted():
    model = CRF()
    unfitted = model._repr_mimebundle_()["text/html"]
    assert "sk-estimator" in unfitted and "<img" not in unfitted
    diagram, picture = (
        model.fit(np.eye(3), np.eye(3))._repr_mimebundle_()["text/html"].split("<img")
    )
    assert "sk-estimator" in diagram
    assert b64decode(picture.split("base64,")[1].rstrip('">')).startswith(b"\x89PNG")
    with config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": "CRF()"}


def test_showing_the_default_model_does_not_score_it():
    model = LabelGraphClassifier().fit(np.eye(3), np.eye(3))
    assert "label_names_" in dir(model)
    assert "<img" in model._repr_mimebundle_()["text/html"]
    assert not model._held_out_truth_._tables
