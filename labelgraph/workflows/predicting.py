"""From a model file and a data file to predictions, a chunk of rows at a time."""

import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.keywords import keyword
from labelgraph._base.limits import check_limit
from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import deepest
from labelgraph.inference import ApproximationWarning, InfeasibleError
from labelgraph.inference.errors import InferenceError, Shortfalls
from labelgraph.io.dataset import Dataset
from labelgraph.io.labels.tag_sets import joiner
from labelgraph.io.read import read_chunks
from labelgraph.io.write import EXCEL_COLUMNS, longest_cell
from labelgraph.labels.names import listing, names_of_rows
from labelgraph.labels.sets import distinct_sets
from labelgraph.potentials.taxonomy import label_edges
from labelgraph.preprocessing.spelling import digest, folded
from labelgraph.review.guarantee import guarantees_of
from labelgraph.review.predictions import Predicted
from labelgraph.workflows.carried import Carried
from labelgraph.workflows.saved_model import FileModel

#: A chunk has at most this many rows, and about this many entries in its label sets.
CHUNK_ROWS, CHUNK_ENTRIES = 10_000, 4_000_000
MAX_TOP_K = 1000
#: A row of a shortlist holds about so many entries. Its known tags need a column each, and so
#: a chunk with those has fewer rows.
_SHORTLIST, _WITH_KNOWN_TAGS = 100, 4000
#: The column that each kind of guarantee writes.
_GUARANTEED = {"sets": "accepted", "tags": "accepted_labels", "lists": "candidates"}


@dataclass
class Predictions:
    """The predictions for a file. Iterating gives them as DataFrames, and fills in the counts.

    The columns are the file's ids, or else ``row``; ``labels`` and that set's ``probability``;
    those of the model's guarantees; on request ``p(label)`` for each label, and ``set_1``,
    ``probability_1`` and so on; and last the columns that are ``carried``.

    Parameters
    ----------
    known : dict
        Labels that are on (1) or off (0) in every row.
    known_in_file : bool
        Whether the labels that the file has are known. A tag that is not listed stays open.
    deepest : bool
        Whether a set leaves out the ancestors of its other labels. ``accepted_labels`` keeps them,
        since its guarantee counts them.
    as_lists : bool
        Whether a set is a list of names, rather than names joined by a separator.
    """

    saved: FileModel
    path: Path
    reading: dict[str, Any] = field(default_factory=dict)
    carried: Carried = field(default_factory=Carried)
    known: Mapping[str, int] = field(default_factory=dict)
    known_in_file: bool = False
    probabilities: bool = False
    top_k: int = 0
    top_labels: int = 0
    deepest: bool = False
    as_lists: bool = False
    chunk_rows: int | None = None
    verbose: bool = False
    n_rows: int = field(default=0, init=False)
    exact: bool = field(default=True, init=False)
    #: The rows that were accepted, and the lists that were cut; None without such a guarantee.
    n_accepted: int | None = field(default=None, init=False)
    n_cut: int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if not 0 <= self.top_k <= MAX_TOP_K:
            raise ValueError(f"At most the top {MAX_TOP_K} sets can be listed; got {self.top_k}.")
        self._schema, self._names = self.saved.schema, np.array(self.saved.label_names, object)
        self._joiner = joiner(self.saved.label_names)
        self._known_columns = LabelGraph.independent(list(self._names)).indices(self.known)
        if self.probabilities:
            self._check_width()
        self._size = self.chunk_rows or min(CHUNK_ROWS, CHUNK_ENTRIES // self._row_entries() + 1)
        self._guarantees = self._guarantees_in_force()
        if self.deepest and self.saved.hierarchy is None:
            raise ValueError(
                f"{self.saved.path} has no taxonomy, so no label is deeper than another. Fit it "
                f"with {keyword('path_separator')} or {keyword('hierarchy')}."
            )
        labels = tuple(self.saved.estimator.label_names_)
        self._edges = label_edges(self.saved.hierarchy, labels) if self.deepest else None

    def __iter__(self) -> Iterator[pd.DataFrame]:
        self.n_rows, unseen, novel = 0, Counter[str](), dict[str, str]()
        shortfalls, self.n_accepted, self.n_cut = Shortfalls(0), None, None
        for chunk in progress(self._chunks(), f"Chunks of {self._size:,} rows", self.verbose):
            try:
                with self._gathering(shortfalls):
                    columns = self._predict(self.saved.aligned(chunk))
            except InferenceError as error:
                # The error counts from 0 in the chunk, and a user from 1 in the whole file.
                if error.row is None:
                    raise
                place = f"{self.path}: In data row {self.n_rows + 1 + error.row}"
                raise type(error)(f"{place}, {error.reason}") from error
            yield self.carried.around(pd.DataFrame(columns), chunk, self.n_rows)
            self.n_rows += chunk.X.shape[0]
            unseen.update(chunk.unseen_tags)
            novel = _novel_categories(chunk) | novel
        if not self.n_rows:
            raise ValueError(f"{self.path}: the file has no rows.")
        shortfalls.n_rows = self.n_rows
        shortfalls.warn(2, lambda row: f"data row {row + 1}")
        if unseen:
            tags = listing(list(unseen))
            message = f"{self.path} has tags that the model does not know: {tags}."
            warnings.warn(message, stacklevel=2)
        for name, value in novel.items():
            message = f"Column {name!r} has values that training lacked, such as {value!r}."
            warnings.warn(message, stacklevel=2)
        if self.n_cut:
            message = f"{self.n_cut:,} lists of candidates are cut; see 'too_many_candidates'."
            warnings.warn(message, stacklevel=2)
        if not self.exact:
            message = "The probabilities are estimates: exact inference is too expensive here."
            warnings.warn(message, ApproximationWarning, stacklevel=2)

    def _check_width(self) -> None:
        """Refuse a column per label where no sheet holds them, or a shortlist scores only a few."""
        is_sheet = self.carried.output and longest_cell(self.carried.output)
        if is_sheet or self.saved.estimator.has_shortlist:
            instead = f"{keyword('top_labels', 10)} for each row's likeliest labels"
            job = f"A table with {keyword('probabilities')}"
            check_limit(job, len(self._names) + 3, "columns", EXCEL_COLUMNS, instead)

    def _row_entries(self) -> int:
        n_labels, n_top = len(self._names), 2 * min(self.top_labels, len(self._names))
        if not self.saved.estimator.has_shortlist:
            return n_labels * (1 + self.top_k)
        entries = (_SHORTLIST + self.top_k) * (1 + self.top_k) + n_top
        # Only a sparse file can say no to a label without a cell for it.
        is_listed = self._schema["layout"] == "sparse" and not self.known_in_file
        if self.probabilities or (self.saved.has_flags and not is_listed):
            return entries + n_labels
        return entries + _WITH_KNOWN_TAGS * self.known_in_file

    def _chunks(self) -> Iterator[Dataset]:
        reading = self.reading | self.carried.reading
        return read_chunks(self.path, self._schema, self._size, partial_labels=True, **reading)

    @contextmanager
    def _gathering(self, shortfalls: Shortfalls) -> Iterator[None]:
        """Hold back a chunk's warnings about rows, so that one warning counts in the whole file."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ApproximationWarning)
            warnings.simplefilter("always", ConvergenceWarning)
            yield
        for each in caught:
            if not shortfalls.absorb(each.message, self.n_rows):
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)

    def _predict(self, chunk: Dataset) -> dict[str, Any]:
        X = self.saved.features(chunk.X)
        predicted = Predicted(self.saved.estimator, X, self._known(chunk))
        columns = {"labels": self._spelled(predicted.sparse_sets)}
        columns["probability"] = predicted.probabilities
        columns |= self._guaranteed(predicted)
        posterior, queries = predicted.posterior, ["log_prob"]
        if self.probabilities:
            marginals = zip(self._names, predicted.marginals.T, strict=True)
            columns |= {f"p({name})": column for name, column in marginals}
            queries.append("marginals")
        if self.top_labels:
            places, values = posterior.top_labels(self.top_labels)
            for rank in range(places.shape[1]):
                columns[f"top_label_{rank + 1}"] = self._names[places[:, rank]]
                columns[f"top_probability_{rank + 1}"] = values[:, rank]
            queries.append("marginals")
        if self.top_k:
            best, probabilities = posterior.top_k_sparse(self.top_k)
            for rank in range(self.top_k):
                spelled = self._spelled(best[rank])
                spelled[probabilities[:, rank] == 0] = None
                columns[f"set_{rank + 1}"] = spelled
                columns[f"probability_{rank + 1}"] = probabilities[:, rank]
            queries.append("top_k")
        self.exact &= all(map(posterior.is_exact, queries))
        return {
            name: _significant(column) if column.dtype.kind == "f" else column
            for name, column in columns.items()
        }

    def _guarantees_in_force(self) -> dict[str, Any]:
        """Return the model's guarantees, less those that this run's options void."""
        in_force = {}
        for kind, guarantee in guarantees_of(self.saved.model).items():
            # The whole file decides, so that the columns do not depend on its chunks.
            in_file = self.known_in_file and guarantee.known_labels_ and not self.known
            cause = guarantee.objection(self._known_in_chunks() if in_file else None)
            if (self.known or self.known_in_file) and not in_file:
                cause = "it was not calibrated for these known labels"
            if cause:
                warnings.warn(
                    f"The column {_GUARANTEED[kind]!r} is left out: its guarantee does not hold, "
                    f"since {cause}.",
                    stacklevel=2,
                )
            else:
                in_force[kind] = guarantee
        return in_force

    def _known_in_chunks(self) -> Iterator[Matrix]:
        for chunk in self._chunks():
            known = self.saved.known_labels(self.saved.aligned(chunk), self.path)
            yield self.saved.as_evidence(*known)

    def _guaranteed(self, predicted: Predicted) -> dict[str, Array]:
        columns = {}
        answers = {kind: each.applied_to(predicted) for kind, each in self._guarantees.items()}
        if "sets" in answers:
            columns[_GUARANTEED["sets"]] = answers["sets"]
            self.n_accepted = (self.n_accepted or 0) + int(answers["sets"].sum())
        if "tags" in answers:
            columns[_GUARANTEED["tags"]] = self._spelled(answers["tags"], whole=True)
        if (lists := answers.get("lists")) is not None:
            lengths = np.array(list(map(len, lists)))
            spelled = self._spelled(np.concatenate(lists), as_lists=False)
            cells: Iterator[Any] = map(np.ndarray.tolist, np.split(spelled, lengths.cumsum()[:-1]))
            if not self.as_lists:
                cells = map(partial(json.dumps, ensure_ascii=False), cells)
            columns[_GUARANTEED["lists"]] = np.fromiter(cells, object, len(lists))
            columns |= {"n_candidates": lengths, "too_many_candidates": lists.too_long}
            self.n_cut = (self.n_cut or 0) + int(lists.too_long.sum())
            self.exact &= lists.exact
        return columns

    def _known(self, chunk: Dataset) -> Matrix:
        """Return the evidence, with NaN for what is open, or None."""
        if not (self.known or self.known_in_file):
            return None
        own, cells = np.zeros(0, int), np.zeros((chunk.X.shape[0], 0))
        if self.known_in_file:
            own, cells = self.saved.known_labels(chunk, self.path)
        columns = np.union1d(own, self._known_columns)
        evidence = np.full((len(cells), len(columns)), np.nan)
        evidence[:, columns.searchsorted(own)] = cells
        places, values = columns.searchsorted(self._known_columns), np.array([*self.known.values()])
        for row, place in np.argwhere(evidence[:, places] == 1 - values)[:1]:
            name = list(self.known)[place]
            raise InfeasibleError(f"the labels contradict {name}={self.known[name]}.", row)
        evidence[:, places] = values
        return self.saved.as_evidence(columns, evidence)

    def _spelled(self, sets: Matrix, as_lists: bool = True, whole: bool = False) -> Array:
        """Return (n,) values that name each set's labels. A set that recurs is spelled once."""
        if not sets.shape[0]:
            return np.empty(0, object)
        distinct, places = distinct_sets(sets > 0)
        if self._edges is not None and not whole:
            distinct = deepest(self._edges, distinct)
        spelled: Iterable[Any] = names_of_rows(distinct, self._names)
        if not (as_lists and self.as_lists):
            spelled = map(self._joiner, spelled)
        return np.fromiter(spelled, object, distinct.shape[0])[places]


def _novel_categories(chunk: Dataset) -> dict[str, str]:
    """Return, for each column of a table that has any, one category that the model never saw."""
    columns = chunk.schema["columns"] if hasattr(chunk.X, "iloc") else ()
    return {
        column["name"]: value
        for column in columns
        if column["kind"] == "category" and (column["values"] or "digests" in column)
        for known in [set(column.get("digests", ()))]
        for value in chunk.X[column["name"]].cat.categories[len(column["values"]) :][::-1]
        if digest(folded(value)) not in known
    }


def _significant(probabilities: Array) -> Array:
    """Keep six significant digits, so that a small probability does not become 0."""
    return np.char.mod("%.6g", probabilities).astype(np.float64)
