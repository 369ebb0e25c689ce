"""Names as people type them in tables: the commonest spelling of a class, and the class that a stray one means."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from ...datasets.names import Spellings, class_key
from ...formats.taxonomy import Taxonomy

_CODE = re.compile(r"^(\d+\.|n\d{8}-)(?=[^\W\d])")  # as CUB and ImageNet put before a name
_LIKE_A_SLIP = 0.85  # difflib's ratio


def _letters(name: str) -> str:
    """Less its code and its punctuation. A final sign stays, as in the grades A+ and A-."""
    return re.sub(r"[\s.,'\N{RIGHT SINGLE QUOTATION MARK}()]|-(?=.)", "", class_key(_CODE.sub("", name)))


def plain_spelling(name: str) -> str:
    """Less what nobody can see: a no-break space, or an accent that is stored apart."""
    return unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ")


def commonest_spellings(labels: Iterable[str]) -> dict[str, str]:
    """For each spelling, the commonest of its class. A single letter is a class apart from its capital."""
    counts = Counter(labels)
    commonest: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        commonest.setdefault(class_key(name), name)
    return {name: plain_spelling(commonest[class_key(name)] if len(name) > 1 else name) for name in counts}


def each_class_once(names: Iterable[str]) -> list[str]:
    """In their order, and under their commonest spelling."""
    return list(dict.fromkeys(commonest_spellings(names).values()))


class KnownNames:
    """Looks up names from elsewhere, such as a checklist's: "Black-footed Albatross" is 001.Black_footed_Albatross.

    Args:
        other_names: Pairs of another name and its class.
    """

    def __init__(self, classes: Iterable[str], other_names: Iterable[tuple[str, str]] = ()) -> None:
        self.classes = list(classes)
        self.other_names = list(other_names)
        self.spellings = Spellings(self.classes)

    @cached_property
    def _by_letters(self) -> dict[str, set[str]]:
        by_letters: dict[str, set[str]] = {}
        for name in self.classes:
            by_letters.setdefault(_letters(name), set()).add(name)
        own = set(by_letters)
        for other, name in self.other_names:
            if _letters(other) not in own:
                by_letters.setdefault(_letters(other), set()).add(name)
        return by_letters

    def matches(self, name: str) -> list[str]:
        """Every class that it could mean."""
        return self.spellings.matches(name) or sorted(self._by_letters.get(_letters(name), ()))

    def nearest(self, name: str, only_slips: bool = False) -> str | None:
        """With `only_slips`, None unless it is as near as a slip of the keyboard."""
        cutoff = _LIKE_A_SLIP if only_slips else 0
        close = difflib.get_close_matches(_letters(name), self._by_letters, n=1, cutoff=cutoff)
        return min(self._by_letters[close[0]]) if close else None


def names_in(taxonomy: Taxonomy | None, classes: Sequence[str]) -> KnownNames:
    """The classes, also by the other names that a taxonomy gives them."""
    columns = taxonomy.other_names.values() if taxonomy else []
    other_names = [(other, name) for column in columns for name, other in column.items() if name in classes]
    return KnownNames(classes, other_names)
