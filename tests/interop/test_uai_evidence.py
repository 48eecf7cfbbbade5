import numpy as np
import pytest
from numpy.testing import assert_allclose

from labelgraph import infer, read_uai

# Four variables. The first two have the weights 1, 2, 3 and 4, and the others are free.
MODEL = "MARKOV 4 2 2 2 2 1 2 0 1 4 1 2 3 4"
OPEN, FIRST_AND_LAST_ON = [0.7, 0.6, 0.5, 0.5], [1, 4 / 7, 0.5, 1]


@pytest.fixture
def read(tmp_path):
    def with_evidence(text):
        (tmp_path / "m.uai").write_text(MODEL)
        (tmp_path / "m.evid").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_uai(tmp_path / "m.uai", list("abcd"), tmp_path / "m.evid")

    return with_evidence


@pytest.mark.parametrize(
    ("text", "marginals"),
    [
        *((text, [OPEN]) for text in ["0", "1\n0\n"]),
        *((text, [[2 / 3, 1, 0.5, 0.5]]) for text in ["1 1 1", "1\n1 1", "1\n1 1 1", "1 1 1 1"]),
        ("2 0 1 3 1", [FIRST_AND_LAST_ON]),
        ("2\n0 1\n3 1\n", [FIRST_AND_LAST_ON]),
        ("\ufeff1 # sample\r\n\r\n2\t0 1 3 1\r\n", [FIRST_AND_LAST_ON]),
        ("1\n2\n0 1\n3 1\n", [FIRST_AND_LAST_ON]),
        ("2\n0\n1 3 1", [OPEN, [0.7, 0.6, 0.5, 1]]),
        ("3\n2 0 1 3 1\n0\n1 1 0\n", [FIRST_AND_LAST_ON, OPEN, [0.75, 0, 0.5, 0.5]]),
    ],
)
def test_both_forms_worked_by_hand(read, text, marginals):
    assert_allclose(infer(read(text)).marginals(), marginals)


def test_log_z_is_that_of_the_sets_that_agree(read):
    assert_allclose(infer(read("2 0 1 3 1")).log_partition(), np.log(14))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        (MODEL, "model file"),
        ("1 4 1", "variable 4, and the model's are 0 to 3"),
        ("1 0 2", "state 2"),
        ("1 0 -1", "'-1'"),
        ("2 0 1 0 0", "both states"),
        ("3 0 1 3 1", "ends early.*declares 3"),
        ("3\n0 1\n3 1", "ends early.*declares 3"),
        ("2 0 1 3 1 2", "'2' follows the 2 observed"),
        ("3\n1 0 1\n1 0 0", "ends early.*sample 3"),
        ("999999\n1 0 1", "999999 samples"),
        ("1 0 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=rf"m\.evid as a UAI evidence file.*{message}"):
        read(text)


def test_evidence_in_the_wrong_place_is_refused():
    with pytest.raises(TypeError, match="evidence='m"):
        read_uai("m.uai", "m.evid")
    with pytest.raises(TypeError, match="infer"):
        read_uai("m.uai", evidence={0: 1})
