"""Tables as Markdown and LaTeX. Every cell, heading and note comes out as plain text."""

import html
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# An underscore inside a word is not markup.
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # at the start of a row, they would modify its \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "−": "$-$"}
)


def to_markdown(table: "pd.DataFrame", note: str = "") -> str:
    """Return a table of strings as Markdown, its index first, with a note below."""
    header, *rows = (f"| {' | '.join(map(_markdown_text, row))} |" for row in _cells(table))
    rule = "|---" * table.index.nlevels + "|---:" * table.shape[1] + "|"
    return "\n".join([header, rule, *rows, *(["", _markdown_text(note)] if note else [])])


def to_latex(table: "pd.DataFrame", note: str, is_best: "pd.DataFrame") -> str:
    """Return a table of strings as a ``tabular`` that needs no package, with a note below.

    The cells that ``is_best`` marks are set in bold.
    """
    cells, n_names = [list(map(_latex_text, row)) for row in _cells(table)], table.index.nlevels
    marked = is_best.reindex(columns=table.columns, fill_value=False).to_numpy(bool)
    for row, column in zip(*marked.nonzero(), strict=True):
        cells[1 + row][n_names + column] = rf"\textbf{{{cells[1 + row][n_names + column]}}}"
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    alignment = "l" * n_names + "r" * table.shape[1]
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", *(["", _latex_text(note)] if note else [])])


def _cells(table: "pd.DataFrame") -> list[list[object]]:
    flat = table.reset_index(allow_duplicates=True)
    return [list(flat.columns), *flat.to_numpy(object).tolist()]


def _one_line(value: object) -> str:
    return " ".join(str(value).split())


def _markdown_text(value: object) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", html.escape(_one_line(value), quote=False))


def _latex_text(value: object) -> str:
    return _one_line(value).translate(_LATEX_SIGNS)
