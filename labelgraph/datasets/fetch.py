"""Downloading the standard data sets into a cache."""

import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph.io.dataset import Dataset
from labelgraph.io.read import read_dataset
from labelgraph.io.sources import DataFileError
from labelgraph.labels.names import listing

_GITHUB = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Published:
    """Where a data set is, and what it must turn out to be."""

    url: str
    #: Each file's SHA-256, where known. Data files come first, in the order of their rows.
    files: Mapping[str, str | None]
    #: Rows, features, labels, and cells of Y that are on.
    size: tuple[int, int, int, int]
    options: Mapping[str, Any] = field(default_factory=dict)


def _mulan(name: str, *size: Any, arff: str | None = None, xml: str | None = None) -> Published:
    url = f"{_GITHUB}/tsoumakas/mulan/master/data/multi-label/{name}"
    return Published(url, {f"{name}.arff": arff, f"{name}.xml": xml}, size)


CATALOGUE = {
    "bibtex": _mulan("bibtex", 7395, 1836, 159, 17762),
    "cal500": _mulan("cal500", 502, 68, 174, 13074),
    "delicious": _mulan("delicious", 16105, 500, 983, 306317),
    "emotions": _mulan("emotions", 593, 72, 6, 1108),
    "enron": _mulan("enron", 1702, 1001, 53, 5750),
    "medical": _mulan(
        "medical",
        978,
        1449,
        45,
        1218,
        arff="ad0630a9a409ed0023c3bb56a0be7610b635c1ca185c6035e3b198b01167aac4",
        xml="51fa9d5c09e48caff3f0a0c75db1c9aa85944f8e35451f3ad8bd56fc422286ce",
    ),
    "scene": _mulan("scene", 2407, 294, 6, 2585),
    "yeast": _mulan("yeast", 2417, 103, 14, 10241),
    "corel5k": Published(
        f"{_GITHUB}/tsoumakas/mulan/2f7c6545781ba4c09b4cb5ab4be4eedc03aa4e8b/data/multi-label/corel5k",
        {"Corel5k-sparse.arff": None},
        (5000, 499, 374, 17610),
        {"labels": -374},
    ),
    "goemotions": Published(
        f"{_GITHUB}/google-research/google-research/master/goemotions/data",
        {
            "train.tsv": "1c254a142be5c00e80d819b9ae1bbd36d94b2eeb8f4b1271846508d57e57d9c5",
            "dev.tsv": "575489c079c9de1097062a01738f998590d6b7ead66dd1c9fd1d2ba01fd8bc62",
            "test.tsv": "0587b2dd8b27b97352adbfc3fb083d46005c8946657fdc2b1ca8b1cc7f1f8be4",
            "emotions.txt": "45c3ef86782d2a4d7fedcd6d8c111aa0d0e94720689bd164fac94fefb4495a89",
        },
        (54263, 1, 28, 63812),
        {"labels": "emotions", "columns": ["text", "emotions", "id"]},
    ),
}


def fetch_dataset(
    name: str, *, cache: str | os.PathLike[str] | None = None, mirror: str | None = None
) -> Dataset:
    """Return a standard data set, downloading it the first time.

    Every load checks the numbers of rows, features, labels and labels that are on, and the
    SHA-256 of the files where it is known. Only what passes enters the cache, and a cached set
    needs no network.

    Parameters
    ----------
    name : str
        "bibtex", "cal500", "corel5k", "delicious", "emotions", "enron", "goemotions", "medical",
        "scene" or "yeast".
    cache : path, optional
        By default ``$LABELGRAPH_CACHE``, or else the user's cache folder.
    mirror : str, optional
        The URL of a folder that holds the same files, to use in place of the publisher's.

    Returns
    -------
    Dataset
        All rows. For "goemotions", ``n_train`` training rows come before the dev and test rows.

    Raises
    ------
    ConnectionError
        If the set is not cached and cannot be downloaded.
    DataFileError
        If what arrives is not the expected data.

    Examples
    --------
    >>> fetch_dataset("emotions")  # doctest: +SKIP
    Dataset(593 rows, 72 features, 6 labels)
    """
    import pooch

    if (published := CATALOGUE.get(name.lower())) is None:
        raise ValueError(f"There is no data set {name!r}; try {listing(sorted(CATALOGUE), 99)}.")
    root = Path(cache or os.environ.get("LABELGRAPH_CACHE") or pooch.os_cache("labelgraph"))
    folder = root.expanduser() / name.lower()
    with suppress(FileNotFoundError, DataFileError):  # absent or damaged: download it again
        return _verified(folder, published)

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
        download = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=_TIMEOUT_SECONDS)
        for file in published.files:
            url = f"{(mirror or published.url).rstrip('/')}/{file}"
            try:
                download(url, str(Path(draft, file)), None)
            except OSError as error:
                raise ConnectionError(
                    f"{url} could not be downloaded ({error}). Set mirror, or put "
                    f"{listing(list(published.files))} in {folder}."
                ) from error
        try:
            dataset = _verified(Path(draft), published)
        except DataFileError as error:
            cause = str(error).replace(draft, mirror or published.url)
            raise DataFileError(f"The download of {name!r} was discarded. {cause}") from error
        for file in published.files:
            Path(draft, file).replace(folder / file)
    return dataset


def _verified(folder: Path, published: Published) -> Dataset:
    import pooch

    for file, expected in published.files.items():
        found = pooch.file_hash(str(folder / file))
        if expected not in (None, found):
            raise DataFileError(f"{folder / file}: the SHA-256 is {found}, not {expected}.")
    paths = [folder / file for file in published.files]
    first, *others = (path for path in paths if path.suffix in (".arff", ".tsv"))
    names = next((path for path in paths if path.suffix == ".txt"), None)
    dataset = read_dataset(first, label_names=names, **published.options)
    if others:
        parts = [dataset, *(read_dataset(path, like=dataset) for path in others)]
        dataset = replace(
            dataset,
            X=pd.concat([part.X for part in parts], ignore_index=True),
            Y=np.vstack([part.Y for part in parts]),
            ids=pd.concat([part.ids for part in parts], ignore_index=True),
            n_train=len(dataset.Y),
        )
    size = (*dataset.X.shape, len(dataset.label_names), int((dataset.Y == 1).sum()))
    if size != published.size:
        raise DataFileError(
            f"{first}: the numbers of rows, features, labels and labels that are on are {size}, "
            f"not {published.size}."
        )
    return dataset
