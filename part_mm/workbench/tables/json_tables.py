"""Plain tables in JSON: flat records, rows, or a map of files to classes. Nothing nested is flattened."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...utils.errors import PartError
from .cells import cell_text
from .rows import Row


def load_json(path: Path, text: str) -> Any:
    """One value, or the list of a file that has one a line."""
    try:
        if path.suffix.lower() == ".json" and not re.match(r"\s*\{.*\}\s*\n\s*\{", text[:100_000]):
            return json.loads(text)
        return [json.loads(line) for line in re.split(r"[\r\n]", text) if line.strip()]
    except (ValueError, RecursionError) as error:
        raise PartError(f"{path} is not valid JSON: {error}.") from None


def json_tables(content: Any, title: str = "") -> Iterator[tuple[list[str], list[Row], str]]:
    """Each table's header, rows and title. Content of any other shape gives none."""
    if _all_are(dict, content):
        header = list(dict.fromkeys(key for record in content for key in record))
        yield header, _rows([record.get(key) for key in header] for record in content), title
    elif isinstance(content, list):
        yield [], _rows(item if isinstance(item, list) else [item] for item in content), title
    elif isinstance(content, dict) and not title:
        values = list(content.values())
        if all(_all_are(str, value) for value in values):  # a class or a split with its files, or the reverse
            yield ["key", "value"], _rows([key, item] for key, items in content.items() for item in items), title
        elif not any(isinstance(value, dict | list) for value in values):
            yield ["key", "value"], _rows(content.items()), title
        elif _all_are(dict, values):  # a record for each file
            yield from json_tables([{"path": key, **record} for key, record in content.items()])
        elif all(_all_are(dict, value) for value in values):  # as a workbook with a sheet for each split
            for key, records in content.items():
                yield from json_tables(records, key)


def _all_are(kind: type, items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)


def _rows(table: Iterable[Iterable[Any]]) -> list[Row]:
    rows = (Row(number, list(map(cell_text, cells))) for number, cells in enumerate(table, 1))
    return [row for row in rows if row.filled]
