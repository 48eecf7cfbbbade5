"""Downloading the standard data sets into a cache."""

import hashlib
import os
import shutil
import ssl
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
import pandas as pd
import truststore
from platformdirs import user_cache_dir
from tqdm.auto import tqdm

from labelgraph._base.files import draft_folder
from labelgraph._base.progress import is_watched
from labelgraph.io.dataset import Dataset
from labelgraph.io.read import read_dataset
from labelgraph.io.sources import DataFileError
from labelgraph.labels.names import listing

_GITHUB = "https://raw.githubusercontent.com"
_MULAN = f"{_GITHUB}/tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label"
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


_MULAN_HASHES = {
    "bibtex.arff": "a282a6d1fb3cdaf39bde3f81cd4e6079850a7a538a6bc44f8b4ed95dfe1e5014",
    "bibtex.xml": "08fe20013c1e75dcf1888c185f5187c95e76495b8518ce289b4d3afce38d1232",
    "cal500.arff": "cfe6097ba5fd6e8584e54911ab9783dcab34e898446b7c9370c71d477eae56d3",
    "cal500.xml": "877e128531268d7661faa3e44f7bb43cbcda829c0895e49879168775b192728c",
    "Corel5k-sparse.arff": "12c06161d2367f919f6da912089a6c9180c115cfcefa37afacfdeb903930eb7e",
    "delicious.arff": "b944de0bca910050c11d97eed57d17b073110ea3646a587f3d15d127cf581aab",
    "delicious.xml": "4e0c0f93c7d86a39b9fca4aaefaa00e9428f2c80277732dfbf03ca48e2c14da2",
    "emotions.arff": "6f2f790047073d1293ac0872c0d55f2dc98b6177802fc96c6b66b309dfee1e4b",
    "emotions.xml": "dbce8e6ccbbb2fcbfd9e9edbb230d7ed12692c6e13f59fdbc0161fa9b6cf2dc0",
    "enron.arff": "d0889ef0576d4e7b5ec0df3b3e4760e476ac11a6e7d7ddeee4c4a34470dedf97",
    "enron.xml": "ed40c92d7f613eed51714912cab10dddc4ce456262137d8fef230d44c7f4457b",
    "medical.arff": "ad0630a9a409ed0023c3bb56a0be7610b635c1ca185c6035e3b198b01167aac4",
    "medical.xml": "51fa9d5c09e48caff3f0a0c75db1c9aa85944f8e35451f3ad8bd56fc422286ce",
    "scene.xml": "55d8b247b949ad5c52e5a73d8c6775ec6e5469ce9682465b45b333b68ee4bcc5",
    "yeast.arff": "55c07a3b6ff885ae338fb6987a1d57f55572b29809922c2822c4885c61230dd7",
    "yeast.xml": "c3056cc26444b5158b1588d1b73bec9c45429e10f0957ad085903423cb81f247",
}


def _mulan(name: str, *size: Any, files: Sequence[str] = (), **options: Any) -> Published:
    hashes = {file: _MULAN_HASHES.get(file) for file in files or (f"{name}.arff", f"{name}.xml")}
    return Published(f"{_MULAN}/{name}", hashes, size, options)


CATALOGUE = {
    "bibtex": _mulan("bibtex", 7395, 1836, 159, 17762),
    "cal500": _mulan("cal500", 502, 68, 174, 13074),
    "corel5k": _mulan("corel5k", 5000, 499, 374, 17610, files=["Corel5k-sparse.arff"], labels=-374),
    "delicious": _mulan("delicious", 16105, 500, 983, 306317),
    "emotions": _mulan("emotions", 593, 72, 6, 1108),
    "enron": _mulan("enron", 1702, 1001, 53, 5750),
    "medical": _mulan("medical", 978, 1449, 45, 1218),
    "scene": _mulan("scene", 2407, 294, 6, 2585),
    "yeast": _mulan("yeast", 2417, 103, 14, 10241),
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

    Mulan's sets come from one fixed commit of its repository. Every load checks the numbers of
    rows, features, labels and labels that are on, and the SHA-256 of every file but
    ``scene.arff``. Only what passes enters the cache, and a cached set needs no network.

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
    if (published := CATALOGUE.get(name.lower())) is None:
        raise ValueError(f"There is no data set {name!r}; try {listing(sorted(CATALOGUE), 99)}.")
    root = cache or os.environ.get("LABELGRAPH_CACHE") or user_cache_dir("labelgraph")
    folder = Path(root).expanduser() / name.lower()
    with suppress(OSError, DataFileError):  # absent or damaged: download it again
        return _verified(folder, published)

    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft = stack.enter_context(draft_folder(folder))
        except OSError as error:
            raise OSError(
                f"{name!r} cannot be kept in {folder} ({error.strerror}). Set cache, or the "
                "variable LABELGRAPH_CACHE, to a folder that can be written."
            ) from error
        for file in published.files:
            url = f"{(mirror or published.url).rstrip('/')}/{file}"
            try:
                _download(url, draft / file)
            except (OSError, HTTPException) as error:
                raise ConnectionError(
                    f"{url} could not be downloaded ({error}). Set mirror, or put "
                    f"{listing(list(published.files))} in {folder}."
                ) from error
        try:
            dataset = _verified(draft, published)
        except DataFileError as error:
            cause = str(error).replace(str(draft), mirror or published.url)
            raise DataFileError(f"The download of {name!r} was discarded. {cause}") from error
        for file in published.files:
            (draft / file).replace(folder / file)
    return dataset


def _download(url: str, path: Path) -> None:
    """Certificates are checked by the system, so a company's own authority counts too."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with urlopen(url, timeout=_TIMEOUT_SECONDS, context=context) as reply, path.open("wb") as file:
        size, quiet = getattr(reply, "length", None), not is_watched()
        with tqdm.wrapattr(reply, "read", size, desc=path.name, disable=quiet) as counted:
            shutil.copyfileobj(counted, file)


def _verified(folder: Path, published: Published) -> Dataset:
    for file, expected in published.files.items():
        found = hashlib.sha256((folder / file).read_bytes()).hexdigest()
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
