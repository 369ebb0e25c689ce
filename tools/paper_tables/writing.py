"""One table of text as Markdown, CSV or LaTeX. In each, a cell stays text."""

import csv
import io
import re
from collections.abc import Sequence

from part_mm.workbench.tables.cells import spreadsheet_text

Rows = Sequence[Sequence[str]]  # the header first
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"} | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


def as_markdown(rows: Rows) -> str:
    lines = ["| " + " | ".join(re.sub(r"([|<\\])", r"\\\1", cell) for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]) + "\n"


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    safe = ([cell if re.fullmatch(r"[-+]?[\d.]+", cell) else spreadsheet_text(cell) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue()


def as_latex(rows: Rows) -> str:
    """For the booktabs package."""
    lines = [" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in rows]
    start = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    return "\n".join([start, r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}"]) + "\n"
