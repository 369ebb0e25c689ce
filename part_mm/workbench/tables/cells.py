"""Cells as spreadsheets write and read them."""

import json
import math
import re
from typing import Any

SEVERAL = "\x1f"  # between the items of a JSON list, within one cell
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_YES = ("1", "true", "yes", "y", "x", "t", "+", "wahr", "vrai", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}")
_NO = ("", "0", "false", "no", "n", "f", "-", "falsch", "faux")


def key_of(name: str) -> str:
    """A heading, less its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def whole_number(cell: str) -> int | None:
    """Also as a spreadsheet may save it: 3.0, 3,00 or 3.00E+00. A code such as 3E1 is none."""
    if not re.fullmatch(r"\d{1,9}([.,]0+|([.,]\d+)?[eE]\+0\d)?", cell):
        return None
    value = float(cell.replace(",", "."))
    return int(value) if value.is_integer() else None


def id_of(cell: str) -> str:
    """Alike for 7, 007 and 7.0, since spreadsheets turn one into another."""
    number = whole_number(cell)
    return cell if number is None else str(number)


def truth_of(cell: str) -> bool | None:
    """None for a cell that says neither yes nor no."""
    word = id_of(cell).lower()
    return word in _YES if word in _YES + _NO else None


def spreadsheet_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from taking the cell for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def original_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def cell_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, dict):
        return json.dumps(value)
    if isinstance(value, list):
        return SEVERAL.join(cell_text(item) for item in value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()
