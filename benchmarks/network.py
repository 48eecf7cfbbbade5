"""One network with ``CRFLayer`` and with sigmoids: ``python -m benchmarks.network [SET ...]``.

Both start from the same weights, with a last bias that gives the labels' frequencies, and see the
same batches. Each stops by its own loss on a fifth of the training rows, and predicts its most
probable sets for the publisher's test rows. The scores are means over the seeds. A step is the
forward pass, the backward pass and Adam's update, on one thread.
"""

import copy
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.metrics import average_precision_score, f1_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.harness import duration, hardware, load_set
from labelgraph import AtLeast, Implies, LabelGraph, Potentials, read_dataset
from labelgraph.nn import CRFLayer

#: The publishers' numbers of training rows, and the Clus files of the sets with a taxonomy.
FLAT = {"scene": 1211, "yeast": 1500, "emotions": 391, "enron": 1123}
TAXONOMIES = {
    "ImCLEF07A": ("ImCLEF07A_Train", "ImCLEF07A_Test"),
    "Diatoms": ("Diatoms_train", "Diatoms_test"),
    "eisen-FUN": ("eisen_FUN.train", "eisen_FUN.valid", "eisen_FUN.test"),
}
DEFAULT_SETS = "scene", "yeast", "ImCLEF07A", "eisen-FUN"
HIDDEN, BATCH, PATIENCE, MOST_EPOCHS, N_SEEDS = 128, 64, 5, 200, 3
#: Adam moves a parameter by about its rate per step, and a coupling has to reach 1 or more.
NETWORK_RATE, COUPLING_RATE = 1e-3, 1e-2
MOST_STEP_RATIO = 2.0


class Task(NamedTuple):
    """The (X, Y) of each part, and what is known of the labels from the training rows."""

    train: tuple[torch.Tensor, ...]
    validation: tuple[torch.Tensor, ...]
    test: tuple[torch.Tensor, ...]
    graph: LabelGraph
    constraints: list


def load_task(name: str) -> Task:
    if name in TAXONOMIES:
        folder = Path(os.environ["LABELGRAPH_DATA"], "files", "clus")
        files = [read_dataset(folder / f"{file}.arff.xz") for file in TAXONOMIES[name]]
        X, Y = np.vstack([each.X for each in files]), np.vstack([each.Y for each in files])
        known, n_known = files[0], len(Y) - len(files[-1].Y)
    else:
        (X, Y), n_known = load_set(name), FLAT[name]
    validation, train = np.split(np.random.default_rng(0).permutation(n_known), [n_known // 5])
    X = X.toarray() if sparse.issparse(X) else StandardScaler().fit(X[train]).transform(X)
    if name in TAXONOMIES:
        graph = LabelGraph.independent(known.label_names)
        constraints = Implies.from_hierarchy(known.hierarchy)
    else:
        graph = LabelGraph.bounded_treewidth(Y[train])
        constraints = [AtLeast(1)] if Y[:n_known].any(axis=1).all() else []
    parts = (
        tuple(torch.tensor(each[rows], dtype=torch.float32).nan_to_num() for each in (X, Y))
        for rows in (train, validation, slice(n_known, None))
    )
    return Task(*parts, graph, constraints)


class Model(torch.nn.Module):
    """A perceptron with one hidden layer, its loss and its optimiser."""

    def __init__(self, task: Task, with_graph: bool, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.network = torch.nn.Sequential(
            torch.nn.Linear(task.train[0].shape[1], HIDDEN),
            torch.nn.ReLU(),
            torch.nn.Linear(HIDDEN, task.graph.n_labels),
        )
        self.layer = CRFLayer(task.graph, task.constraints) if with_graph else None
        groups = [{"params": self.network.parameters()}]
        if self.layer is not None:
            groups.append({"params": self.layer.parameters(), "lr": COUPLING_RATE})
        self.optimiser = torch.optim.Adam(groups, NETWORK_RATE)

    def loss(self, X: torch.Tensor, Y: torch.Tensor) -> torch.Tensor:
        """Return the rows' total negative log-likelihood."""
        logits = self.network(X)
        if self.layer is None:
            return torch.nn.functional.binary_cross_entropy_with_logits(logits, Y, reduction="sum")
        return self.layer(logits, Y).sum()

    def step(self, X: torch.Tensor, Y: torch.Tensor) -> None:
        self.optimiser.zero_grad()
        self.loss(X, Y).backward()
        self.optimiser.step()

    def start_at_frequencies(self, Y: torch.Tensor) -> None:
        sigmoids = CRFLayer(LabelGraph.independent(Y.shape[1]))
        self.network[-1].bias.data = (self.layer or sigmoids).base_logits(Y)

    def fit(self, task: Task) -> int:
        """Keep the weights of the epoch with the least validation loss, and return its number."""
        X, Y = task.train
        least, best_epoch, best = np.inf, 0, {}
        for epoch in range(1, MOST_EPOCHS + 1):
            for rows in torch.randperm(len(X)).split(BATCH):
                self.step(X[rows], Y[rows])
            with torch.no_grad():
                loss = self.loss(*task.validation).item()
            if loss < least:
                least, best_epoch, best = loss, epoch, copy.deepcopy(self.state_dict())
            elif epoch - best_epoch >= PATIENCE:
                break
        self.load_state_dict(best)
        return best_epoch


@torch.no_grad()
def scores(model: Model, task: Task, conditioned: bool) -> list[float]:
    """Score a model on the test rows; ``conditioned`` adds the constraints to trained sigmoids."""
    logits, Y = model.network(task.test[0]), task.test[1].numpy()
    untrained = CRFLayer(task.graph, task.constraints if conditioned else None)
    layer = untrained if model.layer is None else model.layer
    posterior = layer.posterior(logits)
    sets = posterior.map()
    blank = Potentials(task.graph, np.zeros(Y.shape)).given(constraints=task.constraints)
    return [
        (sets == Y).all(axis=1).mean(),
        f1_score(Y, sets, average="micro"),
        average_precision_score(Y.ravel(), posterior.marginals().ravel()),
        -posterior.log_prob(Y).mean(),
        np.isneginf(blank.score(sets)).mean(),
    ]


def step_times(task: Task, batch: int) -> np.ndarray:
    """Return the seconds per step without and with the layer. They take turns, to share noise."""
    models = [Model(task, with_graph, 0) for with_graph in (False, True)]
    X, Y = (each[:batch] for each in task.train)

    def seconds(step: Callable[..., None], repeats: int = 10) -> float:
        start = time.thread_time()
        for _ in range(repeats):
            step(X, Y)
        return (time.thread_time() - start) / repeats

    return np.median([[seconds(model.step) for model in models] for _ in range(25)], axis=0)


def accuracy_rows(name: str, task: Task) -> list[list[str]]:
    found: dict[str, list[list[float]]] = {}
    trainings = {
        (False, True): ["sigmoids", "sigmoids, constrained afterwards"],
        (True, True): ["CRFLayer"],
        (True, False): ["CRFLayer, without base_logits"],
    }
    for seed in range(N_SEEDS):
        for (with_graph, at_frequencies), uses in trainings.items():
            model = Model(task, with_graph, seed)
            if at_frequencies:
                model.start_at_frequencies(task.train[1])
            epochs = model.fit(task)
            for place, use in enumerate(uses):
                found.setdefault(use, []).append([*scores(model, task, place == 1), epochs])
    forms = ".3f", ".3f", ".3f", ".2f", ".1%", ".0f"
    return [[name, use, *map(format, np.mean(runs, axis=0), forms)] for use, runs in found.items()]


def time_rows(name: str, task: Task) -> list[list[str]]:
    counts = task.graph.n_labels, len(task.graph.edges), len(task.constraints)
    rows = []
    for batch in BATCH // 4, BATCH, BATCH * 4:
        plain, ours = step_times(task, batch)
        met = "yes" if ours <= MOST_STEP_RATIO * plain else "**no**"
        times = duration(plain), duration(ours), f"{ours / plain:.2f}×", met
        rows.append([name, *map(str, counts), str(batch), *times])
    return rows


TABLES = {
    accuracy_rows: "set | loss | exact match | micro-F1 | average precision | log-loss of the set "
    "| rows that break a constraint | epochs",
    time_rows: "set | labels | edges | constraints | batch | step with sigmoids | with CRFLayer "
    f"| ratio | at most {MOST_STEP_RATIO:g}×",
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    tasks = {name: load_task(name) for name in sys.argv[1:] or DEFAULT_SETS}
    print(f"{hardware()}, torch {torch.__version__}")
    with threadpool_limits(1):
        for measure, header in TABLES.items():
            print(f"\n| {header} |\n{'|---' * (header.count('|') + 1)}|")
            for name, task in tasks.items():
                for row in measure(name, task):
                    print(f"| {' | '.join(row)} |", flush=True)
