"""A column is read alike from a file and from a DataFrame."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import labelgraph
from labelgraph import BinaryRelevance, LabelGraphClassifier, TableFeatures
from labelgraph.cli import main
from labelgraph.io import DataFileError, read_chunks, read_dataset
from labelgraph.persistence.migrations import migrated
from labelgraph.preprocessing.cells import is_formula_error
from labelgraph.preprocessing.table_encoder import TableEncoder

nan = np.nan
DAY = 86400
CAFE = "cafe\N{COMBINING ACUTE ACCENT}"


@pytest.fixture
def save(tmp_path):
    def save(separator=",", **columns):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        pd.DataFrame(columns).assign(a=0).to_csv(path, index=False, sep=separator)
        return path

    return save


def encoded(frame):
    encoder = TableEncoder().fit(frame)
    return encoder, encoder(frame)[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "?", "n/a", "7"], [1.5, nan, nan, 7]),
        (["1,234", "1,234,567", "5"], [1234, 1234567, 5]),
        (["1,5", "1,234"], [1.5, 1.234]),
        (["$5", "-$1,200", "($3)", "4"], [5, -1200, -3, 4]),
        (["₹51234", "₹1,23,456"], [51234, 123456]),
        (["R$ 1.200,50", "R$ 3"], [1200.5, 3]),
        (["USD 12.50", "7 USD"], [12.5, 7]),
        (["12,5 zł", "1 300 zł"], [12.5, 1300]),
        (["51234 kg", "7kg", "2.5 KG", "0"], [51234, 7, 2.5, 0]),
        (["-3 °C", "21.5°C"], [-3, 21.5]),
        (["1 star", "5 stars"], [1, 5]),
        (["80 m2", "95 m2"], [80, 95]),
        (["90 min", "121 mins", "-"], [90, 121, nan]),
        (["1h 30m", "45 min", "2 hours", "PT1M5S"], [5400, 2700, 7200, 65]),
        (["12:05", "9:30", "13:00:00"], [43500, 34200, 46800]),
        (["12:05 AM", "1:30 pm", "12 PM"], [300, 48600, 43200]),
        (["45:10", "3:07", "1:02:03"], [2710, 187, 3723]),
        (["1 day, 2:00:00", "0:00:01.5"], [DAY + 7200, 1.5]),
        (["yes", "No", "?"], [1, 0, nan]),
        (["1970-01-03", "?", "5 Jan 1970"], [2 * DAY, nan, 4 * DAY]),
        (["02/01/1970", "13/01/1970"], [DAY, 12 * DAY]),
    ],
)
def test_written_values_in_a_file_in_a_frame_and_row_by_row(save, cells, values):
    path, frame = save(x=cells), pd.DataFrame({"x": cells}, [7] * len(cells))
    data = read_dataset(path, ["a"])
    assert_allclose(encoded(data.X)[1][:, 0], values)
    chunks = read_chunks(path, json.loads(json.dumps(data.schema)), chunk_rows=1)
    assert_array_equal(np.vstack([chunk.X for chunk in chunks]), data.X)
    for table in frame, frame.astype(object), frame.to_numpy(), pd.read_csv(path)[["x"]]:
        encoder, numbers = encoded(table)
        assert_allclose(numbers[:, 0], values)
    assert_allclose([encoder(frame[at : at + 1])[0].item() for at in range(len(cells))], values)


def test_random_numbers_come_back_whatever_each_column_is_written_in(save):
    rng = np.random.default_rng(0)
    forms = ["{}", "₩{}", "{} €", "CHF {}", "{} km/h", "{}円", "{} min"]
    for separator in ",;\t":
        numbers, columns = (rng.lognormal(6, 3, (30, len(forms))) - 50).round(2), {}
        for place, form in enumerate(forms):
            marks = str.maketrans(",.", rng.choice([",.", ".,", " ,", "'."]))
            written = (f"{number:,.2f}".translate(marks) for number in numbers[:, place])
            columns[f"x{place}"] = list(map(form.format, written))
        assert_allclose(read_dataset(save(separator, **columns), ["a"]).X, numbers)
        assert_allclose(encoded(pd.DataFrame(columns))[1], numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["90 min", "95 min", "121 min", "2 Seasons"],
        ["5 kg", "300 g"],
        ["5 mW", "7 MW"],
        ["10k", "950", "12k"],
        ["12A", "12", "14A"],
        ["9:30", "14:05:33"],
    ],
)
def test_mixed_units_are_not_merged(save, cells):
    assert read_dataset(save(x=cells * 9), ["a"]).X["x"].tolist() == cells * 9
    assert TableEncoder().fit(pd.DataFrame({"x": cells * 9})).kinds_ == ("category",)


@pytest.mark.parametrize(("usual", "odd"), [("{} kg", "5 lb"), ("${}", "€5"), ("{}%", "$5")])
def test_a_stray_unit_is_named_in_training_and_later(save, usual, odd):
    cells = list(map(usual.format, range(100, 140)))
    with pytest.raises(DataFileError, match=r"line 42, column 'x'.* not in the column's unit"):
        read_dataset(save(x=[*cells, odd]), ["a"])
    with pytest.raises(DataFileError, match=r"line 2, column 'x'.* not in the column's unit"):
        read_dataset(save(x=[odd]), like=read_dataset(save(x=cells), ["a"]))
    with pytest.raises(ValueError, match=r"'x' held a number.* not in the column's unit"):
        encoded(pd.DataFrame({"x": cells}))[0](pd.DataFrame({"x": [odd]}))


def test_later_times_are_brought_into_the_unit_of_training(save):
    train = read_dataset(save(x=["90 min", "80 min"]), ["a"])
    later = read_dataset(save(x=["2 h", "1h 5min", "70"]), like=train)
    assert_allclose(later.X[:, 0], [120, 65, 70])


@pytest.mark.parametrize("separator", ",;\t")
def test_a_decimal_comma_in_one_column_does_not_shrink_the_thousands_of_another(save, separator):
    path = save(separator, income=["91,467", "850"], share=["0,6", "1"])
    with pytest.raises(DataFileError, match=r"'91,467'.*set decimal"):
        read_dataset(path, ["a"])
    train = read_dataset(path, ["a"], decimal=".")
    assert_allclose(train.X, [[91467, 0.6], [850, 1]])
    later = read_dataset(save(separator, income=["1,250"], share=["1,250"]), like=train)
    assert_allclose(later.X, [[1250, 1.25]])
    with pytest.warns(UserWarning, match="'91,467' in column 'income'"):
        assert_allclose(encoded(pd.read_csv(path, sep=separator).iloc[:, :2])[1], train.X)


def test_three_decimals_throughout_a_file_with_semicolons_are_decimals(save):
    assert_allclose(read_dataset(save(";", x=["1,234"], y=["0,125"]), ["a"]).X, [[1.234, 0.125]])


def test_spreadsheet_errors():
    errors = ["#REF!", "#DIV/0!", "#NAME?", "#BLOCKED!", "#FIELD!", "#GETTING_DATA", "#WERT!"]
    errors += ["#¡VALOR!", "#ЗНАЧ!", "#ERROR!", "Err:502"]
    others = ["#N/A", "#python", "#NASA", "#wow!", "#1!", "C#", ""]
    for dtype in object, "string[pyarrow]":
        found = is_formula_error(pd.Series(errors + others, dtype=dtype))
        assert found.tolist() == [True] * len(errors) + [False] * len(others)


def test_pandas_and_the_reader_give_the_same_model(save):
    rng, n = np.random.default_rng(0), 120
    Y = rng.integers(2, size=(n, 3))
    path = save(
        id=rng.permutation(n) + 500,
        shop_id=rng.choice(["3", "4", "9", ""], n),
        income=[
            "?",
            *(f"${value:,}" for value in 40_000 * Y[1:, 0] + rng.integers(9999, size=119)),
        ],
        day=[f"{day}/03/2024" for day in rng.integers(1, 29, n)],
        member=rng.choice(["yes", "No", ""], n),
        colour=np.where(Y[:, 1], rng.choice(["Red", "red ", "RED"], n), "blue"),
        note=[f"a {CAFE * y} by road {i}" for i, y in enumerate(Y[:, 2])],
        empty=[""] * n,
    )
    read, frame = read_dataset(path, ["a"]).X, pd.read_csv(path).drop(columns="a")
    assert not read.attrs
    with pytest.warns(UserWarning, match="Taken for ids.*'id'"):
        model = LabelGraphClassifier().fit(frame[:90], Y[:90])
    expected = LabelGraphClassifier().fit(read[:90], Y[:90]).predict_proba(read[90:])
    assert_allclose(model.predict_proba(frame[90:]), expected, atol=1e-9)
    assert (model.predict(frame[90:]) == Y[90:]).mean() > 0.95


@pytest.mark.filterwarnings("error")
def test_stated_kinds_outlive_the_usual_handling_of_a_frame(save):
    path = save(zip=[10115, 80331] * 15, user_id=[*range(29), ""], turn=range(30), n=[1, 2] * 15)
    stated = {"zip": "text", "user_id": "number", "turn": "number", "n": "category"}
    X = read_dataset(path, ["a"], kinds=stated).X
    joined = pd.concat([X[:10], X[10:].copy()]).merge(pd.DataFrame({"turn": np.arange(30.0)}))
    assert TableEncoder().fit(joined).kinds_ == tuple(stated.values())


@pytest.mark.parametrize(
    ("cells", "kind", "warning"),
    [
        ([*np.arange(99) / 7, "tall"], "number", "1 of them, such as 'tall' in row 99"),
        ([*np.arange(99) / 7, "#FIELD!"], "number", "missing values"),
        ([*(f"{1900 + i}-01-05" for i in range(99)), "0000-00-00"], "date", "missing values"),
        (["01/02/2024", "03/04/2024"], "date", "month first"),
        (["1", "2", "3", "4", "5+"] * 20, "category", None),
        (["1.2.10", "1.14.30", "13.0.11"] * 20, "category", None),
        ([f"{i}x" if i % 4 == 0 else str(i) for i in range(100)], "category", "hardly ever"),
        ([f"user-{i}" for i in range(100)], "id", "Taken for ids"),
        ([["a", "b"], ["c"]] * 20, "category", None),
        ([b"\xff", "half \ud83d"] * 20, "category", None),
        (pd.period_range("2020", periods=5, freq="M"), "date", None),
        (pd.to_timedelta([1, 2], "h"), "number", None),
        (range(100), "number", None),
    ],
)
def test_a_frame_is_not_refused_and_loses_nothing_in_silence(cells, kind, warning):
    frame = pd.Series(cells, dtype=object if isinstance(cells, list) else None).to_frame("x")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        features = TableFeatures().fit(frame)
        assert features.transform(frame[-2:]).shape[0] == 2
    assert features.views_.encoder_.kinds_ == (kind,)
    assert [warning in str(each.message) for each in caught] == [True] * bool(warning)


def test_an_encoder_of_format_1_matches_strings_as_it_did():
    encoder = TableEncoder()
    old = {"kinds_": ("category", "text"), "vocabularies_": (("3", "Red", "red"), ("[", "a"))}
    vars(encoder).update(migrated("TableEncoder", old, 1))
    counts = encoder(pd.DataFrame({"c": [3.0, "red", "RED"], "t": [["a"], "a", None]}))[1]
    assert counts.toarray().tolist() == [[1, 0, 0, 1, 1], [0, 0, 1, 0, 1], [0, 0, 0, 0, 0]]


def test_the_command_line_reads_files_for_a_model_fitted_on_a_frame(save, tmp_path):
    Y = np.random.default_rng(0).integers(2, size=(40, 2))
    columns = {"id": range(40), "mass": [f"{9 * y + 1} kg" for y in Y[:, 0]]}
    frame = pd.DataFrame(columns).assign(member=np.where(Y[:, 1], "yes", "no"))
    with pytest.warns(UserWarning, match="Taken for ids"):
        model = make_pipeline(TableFeatures(), BinaryRelevance()).fit(frame, Y)
    labelgraph.save(model, tmp_path / "m.lg")
    paths = tmp_path / "m.lg", save(**frame), "-o", tmp_path / "out.csv"
    assert main(["predict", *map(str, paths), "--probabilities"]) == 0
    assert_allclose(pd.read_csv(paths[-1]).iloc[:, -2:], model.predict_proba(frame), 1e-5)
