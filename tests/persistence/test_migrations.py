import numpy as np
import pandas as pd
import pytest

from labelgraph import model_info
from labelgraph.cli import main
from labelgraph.persistence.archive import VERSION
from tests.persistence.saved_models import FOLDERS, MODELS, answers, opened, recorded, saved_files

FILES = [(version, path) for version in FOLDERS for path in saved_files(version)]


def test_no_saved_file_is_missing():
    assert len(saved_files(1)) == 31
    names = {path.stem for path in saved_files(VERSION)}
    assert names == MODELS.keys(), "run python -m tests.persistence.saved_models"


@pytest.mark.parametrize(("version", "path"), FILES, ids=[f"{v}-{path.stem}" for v, path in FILES])
def test_saved_files_predict_as_they_did(version, path):
    assert model_info(path)["version"] == version
    rows, expected = recorded(path)
    found = answers(opened(path), rows)
    if (version, path.stem) == (1, "HierarchyForest-given"):
        # Format 1 conditioned the marginals on the hierarchy, 1 implies 0, a second time.
        parent, child, other = np.transpose(found["marginals"])
        allowed = 1 - child * (1 - parent)
        found["marginals"] = np.c_[parent / allowed, parent * child / allowed, other]
        del found["f1_sets"]
    for query, value in found.items():
        np.testing.assert_allclose(value, expected[query], atol=1e-5, err_msg=query)


@pytest.mark.parametrize("version", FOLDERS)
def test_a_saved_model_of_the_command_line_predicts_as_it_did(version, tmp_path):
    folder = FOLDERS[version]
    model, rows = folder / "command-line.lg", folder / "command-line-rows.csv"
    assert model_info(model)["version"] == version
    main(["predict", str(model), str(rows), "--probabilities", "-o", str(tmp_path / "out.csv")])
    expected = pd.read_csv(folder / "command-line-predicted.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv")[list(expected)], expected)
