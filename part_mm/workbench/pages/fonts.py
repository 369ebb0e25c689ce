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
            found.append(
                (
                    (font.style_name not in ("Regular", "Book"), "Sans" not in font.family_name, path),
                    frozenset(font.get_charmap()),
                )
            )
    return [(order[-1], letters) for order, letters in sorted(found, key=lambda each: each[0])]


@cache
def _default_letters() -> frozenset[int]:
    return frozenset(FT2Font(font_manager.findfont(DEFAULT)).get_charmap())


@cache
def _family_with(letter: str) -> str | None:
    for path, letters in _installed():
        if ord(letter) in letters:
            font_manager.fontManager.addfont(path)  # Matplotlib's list may be older than the font.
            return FT2Font(path).family_name
    print(f"Note: no font here has U+{ord(letter):04X}, so its number is drawn. Noto's fonts have it.", file=sys.stderr)
    return None


def lettered(text: str) -> dict[str, Any]:
    """The arguments of a matplotlib text that draw `text` as it is, and never as empty boxes."""
    lacking = {c: _family_with(c) for c in dict.fromkeys(text) if c != "\n" and ord(c) not in _default_letters()}
    drawn = "".join(f"[U+{ord(c):04X}]" if lacking.get(c, DEFAULT) is None else c for c in text)
    return dict(s=drawn, fontfamily=[DEFAULT, *dict.fromkeys(filter(None, lacking.values()))], parse_math=False)
