"""The record of its structure that a layer keeps in a ``state_dict``.

It is JSON in a tensor, because much that handles checkpoints takes only tensors. Each byte is a
float, since bytes would overflow when checkpoints are added up to be averaged.
"""

import json

import numpy as np
import torch

from labelgraph.potentials import Count, Potentials, Table

#: For each kind of part, the parts as (what decides whether two are the same, a name for messages).
Structure = dict[str, list[tuple[str, str]]]


def structure_of(template: Potentials, constraints: tuple[Count, ...]) -> Structure:
    """List the labels and factors in the parameters' order, and the constraints in a fixed one."""
    labels = [repr(label) for label in template.graph.labels]

    def group(scope: list[int]) -> tuple[str, str]:
        return str(scope), f"({', '.join(labels[label] for label in scope)})"

    def meaning(factor: Count) -> str:
        counted = zip(factor.scope.tolist(), factor.counted.tolist(), strict=True)
        return str((sorted(counted), factor.bounds))

    sizes = [len(factor.values) for factor in template.terms if isinstance(factor, Count)]
    return {
        "label": [(label, label) for label in labels],
        "edge": [group(pair) for pair in np.sort(template.pairs).tolist()],
        "clique": [group(t.scope.tolist()) for t in template.terms if isinstance(t, Table)],
        "size factor": [(str(size), f"n_sizes={size}") for size in sizes],
        "constraint": sorted((meaning(factor), factor.name) for factor in constraints),
    }


def encoded(structure: Structure) -> bytes:
    """Return the record's bytes."""
    return json.dumps(structure, separators=(",", ":")).encode()


def difference(record: torch.Tensor, own: Structure) -> str | None:
    """Name the first thing in which a checkpoint's record differs from a layer's structure."""
    try:
        saved = json.loads(record.cpu().double().round().byte().numpy().tobytes())
    except ValueError:
        raise RuntimeError(
            "The state_dict's '_extra_state' is CRFLayer's record of its graph, and has been "
            "changed as if it held weights. Copy it from a checkpoint that is as it was saved."
        ) from None
    for kind, parts in own.items():
        theirs, ours = dict(saved[kind]), dict(parts)
        for key in (key for key in theirs if key not in ours):
            return f"the checkpoint has the {kind} {theirs[key]}, which this layer lacks"
        for key in (key for key in ours if key not in theirs):
            return f"this layer has the {kind} {ours[key]}, which the checkpoint lacks"
        for there, here in zip(theirs, ours, strict=True):
            if there != here:
                return (
                    f"the {kind}s are in another order: the checkpoint has {theirs[there]} where "
                    f"this layer has {ours[here]}"
                )
    return None
