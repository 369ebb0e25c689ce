"""Turns a user's file into text."""

import re
import sys
from functools import cache
from pathlib import Path

from .errors import PartError


def decode_text(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """The text and its encoding: as asked, or else by a byte-order mark, as UTF-8, or as Western Windows saves it."""
    from bs4.dammit import UnicodeDammit

    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise PartError(f"There is no file {path}.") from None
    if encoding or not content:
        encoding = encoding or "utf-8"
        try:
            return content.decode(encoding).removeprefix("\N{BOM}"), encoding
        except (LookupError, UnicodeDecodeError) as error:
            raise PartError(f"Cannot read {path} with --encoding {encoding}: {error}.") from None

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"])
    encoding = decoded.original_encoding or "utf-8"
    if encoding != "utf-8":
        _say_encoding(path.absolute(), encoding)
    return decoded.unicode_markup or "", encoding


@cache  # A file may be read several times, and is named once.
def _say_encoding(path: Path, encoding: str) -> None:
    print(f"Note: {path} is read as {encoding}. If its names look wrong, save it as UTF-8.", file=sys.stderr)


def read_text(path: Path) -> str:
    return decode_text(path)[0]


def read_list(path: Path) -> dict[str, str]:
    """A benchmark's list of "ID VALUE" lines. The value may hold spaces."""
    values: dict[str, str] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        key, *rest = line.split(maxsplit=1)
        if not re.fullmatch(r"\d+|[0-9a-f-]{32,36}", key) or not rest:
            raise PartError(f"{path}, line {number}: expected a number, a space and a value, but found {line!r}.")
        if values.setdefault(key, rest[0].strip()) != rest[0].strip():
            raise PartError(f"{path}, line {number}: {key} is listed twice, with different values.")
    return values
