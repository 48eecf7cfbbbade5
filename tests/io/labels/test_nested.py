"""Labels inside nested values, and the formats that have them."""

import json

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from labelgraph.io import read_chunks, read_dataset
from tests.io.files import kinds, refused
from tests.io.labels.helpers import NAMES, SETS, advice, json_lines, note, sets_of, table


def task(tags):
    """A task as Label Studio exports it, with a second kind of answer beside the choices."""
    results = [{"type": "choices", "value": {"choices": tags}}, {"value": {"rating": len(tags)}}]
    return {"annotations": [{"id": 7, "was_cancelled": False, "result": results}]}


def test_the_error_lists_the_paths_that_work(tmp_path):
    path = json_lines(tmp_path, map(task, SETS))
    for wrong in "annotations", "annotations.result.choices":
        option = advice(path, wrong)[1][0]
        assert option == {"labels": "annotations.result.value.choices"}
    assert sets_of(read_dataset(path, **option)) == SETS
    path = json_lines(tmp_path, [task(["a", "b"]), task([]), {"annotations": []}])
    assert sets_of(read_dataset(path, **option)) == [["a", "b"], [], None]


def test_an_empty_list_of_objects_is_no_labels_however_deep_their_names_are(tmp_path):
    sets = [["a", "b"], [], ["b"]]
    records = [{"objects": [{"kind": {"main": {"en": tag}}} for tag in tags]} for tags in sets]
    assert sets_of(read_dataset(json_lines(tmp_path, records), "objects.kind.main.en")) == sets


@pytest.mark.parametrize(
    ("spell", "path"),
    [
        (lambda tags: [[0, 5, tag] for tag in tags], "tags.2"),
        (lambda tags: [tags], "tags.*"),
        (lambda tags: [{"id": 1, "term": tag, "by": "ann"} for tag in tags], "tags.term"),
    ],
)
def test_lists_of_records(tmp_path, spell, path):
    file = json_lines(tmp_path, [{"tags": spell(tags)} for tags in SETS])
    assert advice(file, "tags")[1][0] == {"labels": path}
    assert sets_of(read_dataset(file, path)) == SETS


@pytest.mark.parametrize(
    "spell",
    [
        lambda tags: [{"name": tag, "color": "fff", "default": False} for tag in tags],
        lambda tags: [{"id": 3, "term": tag} for tag in tags],
        lambda tags: [{"label": name, "selected": name in tags} for name in NAMES],
        lambda tags: {"labels": NAMES, "scores": [int(name in tags) for name in NAMES]},
        lambda tags: {"choices": tags},
        lambda tags: dict.fromkeys(tags, True),
    ],
)
@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
def test_objects_with_an_evident_name(tmp_path, spell, form):
    cells = list(map(spell, SETS))
    path = json_lines(tmp_path, [{"tags": cell} for cell in cells])
    if form == "csv":
        path = table(tmp_path, {"tags": list(map(json.dumps, cells))})
    elif form == "parquet":
        path = tmp_path / "t.parquet"
        parquet.write_table(pa.table({"text": list(map(note, range(12))), "tags": cells}), path)
    data = read_dataset(path, "tags")
    assert sets_of(data) == SETS and len(data.feature_names) == 1
    assert [row for chunk in read_chunks(path, data, 6) for row in sets_of(chunk)] == SETS


def test_scores_beside_names_are_not_taken_for_yeses(tmp_path):
    scored = [[{"label": n, "score": 0.9 if n in tags else 0.1} for n in NAMES] for tags in SETS]
    path = json_lines(tmp_path, [{"tags": cell} for cell in scored])
    assert sets_of(read_dataset(path, "tags", **advice(path, "tags")[1][0])) == SETS


def test_a_path_into_a_csv_cell_and_into_dotted_columns(tmp_path):
    cells = [json.dumps({"about": {"en": tags, "n": 1}}) for tags in SETS]
    assert sets_of(read_dataset(table(tmp_path, {"meta": cells}), "meta.about.en")) == SETS
    columns = {f"cats.{name}": [int(name in tags) for tags in SETS] for name in NAMES}
    assert sets_of(read_dataset(table(tmp_path, columns), "cats")) == SETS
    columns = {f"tags.{k}": [[*tags, "", ""][k] for tags in SETS] for k in range(3)}
    assert sets_of(read_dataset(table(tmp_path, columns), "tags")) == SETS


FRAME = pd.DataFrame({"text": list(map(note, range(12))), "tags": SETS})


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_json(orient="records"),
        FRAME.to_json(orient="records", indent=2),
        FRAME.to_json(orient="records", lines=True),
        FRAME.to_json(),
        FRAME.to_json(orient="index", indent=1),
        FRAME.to_json(orient="table"),
        json.dumps(FRAME.to_dict("list")),
    ],
    ids=["array", "indented", "lines", "columns", "index", "table", "lists"],
)
def test_json_documents(write, text):
    path = write("t.json", text)
    data = read_dataset(path, "tags")
    assert sets_of(data) == SETS and data.feature_names == ("text",)
    assert [len(chunk.X) for chunk in read_chunks(path, data, 5)] == [5, 5, 2]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.json", '[\n{"tags": ["a"]},\n{"tags": ', "line 3 is not valid JSON"),
        ("t.json", '[{"tags": ["a"]}, 3]', "record 2 is not a JSON object"),
        ("t.json", "[" * 100_000, "nested more than 50"),
        ("t.jsonl", '{"tags": ' + "[" * 60 + "]" * 60 + "}", "line 1 is nested more than 50"),
        ("t.jsonl", '{"a": ' * 900 + "1" + "}" * 900, "line 1.* nested more than 50"),
    ],
    ids=range(5),
)
def test_bad_json(write, name, text, cause):
    refused(write(name, text), cause, "tags")


def test_class_names_in_parquet_metadata(tmp_path):
    def saved(names):
        feature = {"_type": "List", "feature": {"_type": "ClassLabel", "names": names}}
        numbers = [[names.index(tag) for tag in tags] for tags in SETS]
        content = pa.table({"text": FRAME["text"], "labels": numbers})
        info = json.dumps({"info": {"features": {"labels": feature}}})
        parquet.write_table(content.replace_schema_metadata({"huggingface": info}), path)
        return path

    path = tmp_path / "t.parquet"
    data = read_dataset(saved(["unused", *NAMES]), "labels")
    assert data.label_names == ("unused", *NAMES) and sets_of(data) == SETS
    assert sets_of(read_dataset(saved(NAMES[::-1]), like=data)) == SETS


def test_a_folder_of_parts_with_binary_columns(tmp_path):
    frame = FRAME.assign(image=[b"\x89PNG\xff"] * 12, shop=[b"north", b"south"] * 6)
    for year, part in (2023, frame[:5]), (2024, frame[5:]):
        (tmp_path / f"year={year}").mkdir()
        part.to_parquet(tmp_path / f"year={year}" / "part-0.snappy.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    data = read_dataset(tmp_path, "tags")
    assert sets_of(data) == SETS and kinds(data)["image"] == "ignored"
    assert data.X["shop"][0] == "north" and data.X["year"].tolist() == [2023] * 5 + [2024] * 7
    assert sum(len(chunk.X) for chunk in read_chunks(tmp_path, data, 4)) == 12
    for split in "train", "test":
        frame.to_parquet(tmp_path / f"{split}-00000-of-00001.parquet")
    refused(tmp_path, "mixes 'test', 'train'", "tags")


def test_fasttext(write):
    text = "__label__a __label__b one, two\n\nthree __label__b\nno label here\n"
    data = read_dataset(write("cooking.train", text))
    assert sets_of(data) == [["a", "b"], ["b"], []]
    assert data.X["text"].tolist() == ["one, two", "three", "no label here"]
    new = read_dataset(write("new.txt", "a, b; c\nfour\n"), like=data)
    assert new.X["text"].tolist() == ["a, b; c", "four"] and new.Y is None


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
def test_a_text_that_was_cut_within_an_emoji(tmp_path, name):
    records = [{"text": text, "tags": ["a", "b"]} for text in ["so \ud83d", "😀", r"C:\ud83d"]]
    path = json_lines(tmp_path, records, name)
    if name == "t.json":
        path.write_text(json.dumps(records))
    texts = read_dataset(path, "tags", kinds={"text": "text"}).X["text"]
    assert texts.tolist() == ["so \ufffd", "😀", r"C:\ud83d"]


def test_a_frame_that_pandas_saved_as_columns_and_data(tmp_path):
    pd.DataFrame({"size": 1.5, "tags": SETS}).to_json(tmp_path / "t.json", orient="split")
    assert sets_of(read_dataset(tmp_path / "t.json", "tags")) == SETS
