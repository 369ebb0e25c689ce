"""One table of text as Markdown, CSV or LaTeX. In each, a cell stays text."""

import csv
import io
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from part_mm.utils.files import write_text

Rows = Sequence[Sequence[str]]  # the header first
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"} | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_FORMULA = re.compile(r"(?![-+]?[\d.]+$)(\s*[=+\-@]|[\t\r])")  # to a spreadsheet. A number is none


def as_markdown(rows: Rows, caption: str = "") -> str:
    lines = ["| " + " | ".join(map(_markdown_text, row)) + " |" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    if caption:
        lines += ["", _markdown_text(caption)]
    return "\n".join(lines) + "\n"


def _markdown_text(text: str) -> str:
    return re.sub(r"([|<\\])", r"\\\1", text)


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    safe = ([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue()


def as_latex(rows: Rows, caption: str = "") -> str:
    """For the booktabs package. The caption is a comment, since the paper will have its own."""
    header, *body = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in rows)
    comments = [f"% {line}" for line in caption.splitlines()]
    start = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    return "\n".join([*comments, start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def save(folder: Path, name: str, texts: Mapping[str, str]) -> Path | None:
    """Write each suffix's text. A different table of that name first moves to a numbered folder, which is returned."""
    files = {folder / (name + suffix): text for suffix, text in texts.items()}
    existing = [path for path in files if path.exists()]
    kept_in = None
    if any(path.read_bytes() != files[path].encode() for path in existing):
        places = (folder / "earlier" / f"{name}_{number}" for number in itertools.count(1))
        kept_in = next(place for place in places if not place.exists())
        kept_in.mkdir(parents=True)
        for path in existing:
            path.rename(kept_in / path.name)
    for path, text in files.items():
        write_text(path, text)
    return kept_in
