"""Finding the labels whose names a text holds, which needs no example of the label."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from labelgraph._base.types import Array, Matrix
from labelgraph.learners.default._embedded import names_as_texts
from labelgraph.learners.default._label_names import LEAST_EVIDENCE
from labelgraph.learners.default.shortlist._text_rows import TextRows
from labelgraph.preprocessing.ngrams import STEMS
from labelgraph.solvers.shortlist.candidates import inverted_index
from labelgraph.solvers.shortlist.products import Top, csr_of, pair_products, top_products

#: A search visits about this many entries of the index.
N_VISITS = 5000


class NameIndex(NamedTuple):
    """Gives the shares of a name's n-grams that a row has, weighted by IDF."""

    whole: Matrix  #: (L, c) CSR: each key's share of each name, in each text column
    exact: Matrix  #: (L, c): the same for words and pairs alone
    index: Matrix  #: (c, L)

    @classmethod
    def fit(
        cls, labels: tuple[Any, ...], texts: tuple[TextRows, ...], keys: Matrix, Y: Matrix
    ) -> Self | None:
        """Return the index, unless these rows hold their own labels' names no more than others."""
        if not (texts and all(len(own.vocabulary) for own in texts)):
            return None
        names, whole, exact = names_as_texts(labels), [], []
        for vocabulary, idf in texts:
            weights = vocabulary(names).sign() * idf[:-1]
            whole.append(normalize(weights.tocsr(), "l1"))
            exact.append(normalize((weights * (vocabulary.kinds != STEMS)).tocsr(), "l1"))
        shares, words = (_beside(each, keys.shape[1]) for each in (whole, exact))
        present, (rows, columns) = _present(keys), (Y > 0).nonzero()
        pairs = np.c_[columns, np.roll(columns, len(columns) // 2)]
        leads = -np.diff(pair_products(present[rows], shares, pairs) ** 2, axis=1)
        # One match's worth of variance is added, so that a single coincidence is not enough.
        if leads.sum() <= LEAST_EVIDENCE * np.sqrt(np.square(leads).sum() + 1):
            return None
        rates = np.bincount(present.indices, minlength=keys.shape[1]) / present.shape[0]
        return cls(shares, words, inverted_index(shares, rates, N_VISITS))

    def best(self, keys: Matrix, k: int) -> Top:
        """Return the k labels whose names each row holds most of."""
        return top_products(_present(keys), self.index, k)

    def __call__(self, keys: Matrix, columns: Array) -> list[Array]:
        """Return the shares of the (n, m) labels' whole names, and of their exact words."""
        present = _present(keys)
        return [pair_products(present, own, columns) for own in (self.whole, self.exact)]


def _present(keys: Matrix) -> Matrix:
    return csr_of(keys.indptr, keys.indices, np.ones(keys.nnz, np.float32), keys.shape[1])


def _beside(parts: list[Matrix], n_keys: int) -> Matrix:
    joined = sparse.hstack(parts, format="csr", dtype=np.float32)
    joined.eliminate_zeros()
    return csr_of(joined.indptr, joined.indices, joined.data, n_keys)
