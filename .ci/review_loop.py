"""From raw text to reviewed predictions, by the installed command. It passes on --method."""

import csv
import os
import random
import subprocess
import sys

import labelgraph

CLUES = {"comedy": "a funny joke", "horror": "the pale ghost", "Łódź": "an old mill"}
METHOD = sys.argv[1:]


def run(line, *more):
    subprocess.run(["labelgraph", *line.split(), *more], check=True, stdout=subprocess.DEVNULL)


def write(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def read(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def tags(cell):
    return set(cell.split("|"))


assert labelgraph.__file__.startswith(sys.prefix), "another copy is imported"
assert not os.access(labelgraph.__path__[0], os.W_OK), "the install can be written"

draw, films = random.Random(0), []
for number in range(330):
    genres = draw.sample(sorted(CLUES), draw.choice([1, 2]))
    words = [*map(CLUES.get, genres), *(f"word{draw.randrange(300)}" for _ in range(5))]
    films.append({"id": f"f{number}", "plot": " ".join(words), "genres": "|".join(genres)})
old, new = films[:300], films[300:]
slip = next(film for film in old if film["genres"] == "comedy")
write("films.csv", [film | {"genres": "horror"} if film is slip else film for film in old])
write("new.csv", [{"id": film["id"], "plot": film["plot"]} for film in new])

run("audit films.csv --labels genres -o audit.csv", *METHOD)
worst, *others = read("audit.csv")
assert worst["id"] == slip["id"], worst
write("audit.csv", [worst | {"add": "comedy", "remove": "horror", "apply": "yes"}, *others])
run("correct films.csv audit.csv --labels genres -o corrected.csv")
assert [tags(row["genres"]) for row in read("corrected.csv")] == [tags(f["genres"]) for f in old]

run("fit corrected.csv --labels genres --hold-out 0.4 -o model.lg", *METHOD)
run("calibrate model.lg corrected.csv --precision 0.8")
run("predict model.lg new.csv -o review.csv")
predicted = read("review.csv")
assert [tags(row["labels"]) for row in predicted] == [tags(film["genres"]) for film in new]
assert any(row["accepted"] in ("True", "yes", "1") for row in predicted), predicted[0]
