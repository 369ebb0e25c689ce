"""Fonts for names in any script, from those that this machine has. Matplotlib's own covers European ones."""

import sys
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

DEFAULT = "DejaVu Sans"


@cache
def _installed() -> list[tuple[str, frozenset[int]]]:
    """Regular sans-serif faces first."""
    found = []
    for path in font_manager.findSystemFonts():
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable and "lastresort" not in font.family_name.replace(" ", "").lower():
            order = font.style_name not in ("Regular", "Book"), "Sans" not in font.family_name
            found.append((order, path, frozenset(font.get_charmap())))
    return [(path, letters) for _, path, letters in sorted(found)]


@cache
def _family_with(letter: str) -> str | None:
    if letter == "\n" or font_manager.get_font(font_manager.findfont(DEFAULT)).get_char_index(ord(letter)):
        return DEFAULT
    for path, letters in _installed():
        if ord(letter) in letters:
            font_manager.fontManager.addfont(path)  # Matplotlib's list may be older than the font.
            return FT2Font(path).family_name
    print(f"Note: no font here has U+{ord(letter):04X}, so its number is drawn. Noto's fonts have it.", file=sys.stderr)
    return None


def shortened(name: str, most: int) -> str:
    """It loses its middle, since look-alike classes often differ only in their last words."""
    if len(name) <= most:
        return name
    return f"{name[: (most - 1) // 2]}\N{HORIZONTAL ELLIPSIS}{name[-(most // 2) :]}"


def lettered(text: str) -> dict[str, Any]:
    """The arguments of a matplotlib text that draw `text` as it is, and never as empty boxes."""
    drawn = "".join(letter if _family_with(letter) else f"[U+{ord(letter):04X}]" for letter in text)
    families = dict.fromkeys([DEFAULT, *filter(None, map(_family_with, text))])
    return dict(s=drawn, fontfamily=list(families), parse_math=False)
