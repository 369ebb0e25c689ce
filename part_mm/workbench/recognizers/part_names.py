"""What a model's parts may be called. Explanations and the guide tell the parts apart by these names."""

from collections.abc import Sequence

from ...datasets.names import class_key
from ...utils.errors import PartError

LONGEST = 40


def numbered(part: int) -> str:
    """The name of a part, from 1, that nobody has named."""
    return f"part {part}"


def checked_part_names(typed: Sequence[str]) -> list[str]:
    """An empty name keeps the part's number."""
    names = [" ".join(name.split()) or numbered(part) for part, name in enumerate(typed, 1)]
    part_with: dict[str, int] = {}
    for part, name in enumerate(names, 1):
        key = class_key(name).removeprefix("the ")
        if not name.isprintable() or len(name) > LONGEST:
            raise PartError(f"A part's name has up to {LONGEST} printable characters.")
        if key == "background":
            raise PartError(f"Part {part} cannot be called {name!r}: that is the name of all that lies in no part.")
        if key in part_with:
            raise PartError(f"Parts {part_with[key]} and {part} are both called {name!r}. Give each a name of its own.")
        part_with[key] = part
    return names
