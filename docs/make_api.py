"""Write the API reference from the code: ``python docs/make_api.py``."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import labelgraph

PATH = Path(__file__).with_name("api.md")

INTRODUCTION = """\
# API reference

Every name is imported from `labelgraph`, and `help(name)` has the rest of its documentation.
In an estimator's signature, `...` stands for `constraints=None, n_jobs=None,
random_state=0`, and `engine="auto"` and `decision="map"` unless it shows others.
`labelgraph.nn.CRFLayer` needs PyTorch, and has [a page of its own](networks.md#reference).
`python docs/make_api.py` writes this page from the code.
"""

#: A name goes under the heading that has the folder in which it is defined.
HEADINGS = {
    "Estimators": ["learners"],
    "Engines and the posterior": ["inference"],
    "Decision rules": ["decisions"],
    "Potentials and constraints": ["potentials"],
    "Label graphs and other tools": ["labels", "graph", "interop"],
    "Evaluation": ["evaluation", "splits"],
    "The review loop": ["review"],
    "Explanations": ["explanation"],
    "Figures": ["plot"],
    "Data and model files": ["io", "datasets", "persistence"],
}

SHARED_PARAMETERS = {
    "engine='auto'",
    "decision='map'",
    "constraints=None",
    "n_jobs=None",
    "random_state=0",
}

#: The methods that users call. The others serve engines and learners.
METHODS = {
    "LabelGraphEstimator": "fit predict predict_labels predict_proba top_labels posterior"
    " potentials score"
    " couplings",
    "LabelGraphClassifier": "fit_held_out",
    "IBLR": "dependencies",
    "Posterior": "map top_k marginals pair_marginals size_marginals log_prob log_partition entropy"
    " sample engine_for is_exact converged",
    "Potentials": "pairwise tables listed directed classifiers mixture with_size_scores",
    "Implies": "from_hierarchy",
    "LabelGraph": "independent chain full from_edges from_index from_cliques from_networkx chow_liu"
    " bounded_treewidth edges cliques treewidth to_networkx to_graphml to_dot",
    "AutoAccept": "fit accept attach objection",
    "ConformalSets": "fit predict_sets attach objection",
    "Comparison": "means spread failures t_tests ranking to_markdown to_latex join",
}


def public_objects() -> Iterator[tuple[str, object]]:
    """Yield each public name with its object; a module gives the names in it instead."""
    for name in dir(labelgraph):
        value = getattr(labelgraph, name)
        if inspect.ismodule(value):
            inner = [member for member in value.__all__ if not is_top_level(value, member)]
            yield from ((f"{name}.{member}", getattr(value, member)) for member in inner)
        else:
            yield name, value


def is_top_level(module: object, name: str) -> bool:
    return getattr(labelgraph, name, None) is getattr(module, name)


def signature(value: object) -> str:
    """Return the parameters without their annotations; exceptions and properties have none."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return ""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    parts = str(inspect.Signature(parameters))[1:-1].split(", ")
    if SHARED_PARAMETERS.intersection(parts) and hasattr(value, "posterior"):
        parts = [part for part in parts if part not in SHARED_PARAMETERS] + ["..."]
    return f"({', '.join(parts)})".replace("'", '"')


def row(name: str, value: object) -> str:
    summary = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
    summary = re.sub(r":\w+:(?=`)", "", summary).replace("``", "`")
    summary = re.sub(r"([|*])", r"\\\1", summary)
    return f"| `{name}{signature(value)}` | {summary} |"


def page() -> str:
    heading_of = {folder: heading for heading, folders in HEADINGS.items() for folder in folders}
    rows: dict[str, list[str]] = {heading: [] for heading in HEADINGS}
    for name, value in public_objects():
        section = rows[heading_of[value.__module__.split(".")[1]]]
        section.append(row(name, value))
        for method in METHODS.get(name, "").split():
            section.append(row(f"{name}.{method}", getattr(value, method)))
    tables = (
        "\n".join([f"## {heading}\n", "| name | summary |", "|---|---|", *section, ""])
        for heading, section in rows.items()
    )
    return "\n".join([INTRODUCTION, *tables])


if __name__ == "__main__":
    PATH.write_text(page(), "utf-8")
