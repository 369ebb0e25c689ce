"""The one rule for whether two spellings name the same class, and for which class a stray spelling is nearest to."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

_CODE = re.compile(r"^(\d+\.|n\d{8}-)(?=[^\W\d])")  # as CUB and ImageNet put before a name
_LIKE_A_SLIP = 0.85  # difflib's ratio


def spaced(name: str) -> str:
    """A class's name, as it reads. It still means the same class wherever it is typed."""
    return name.replace("_", " ")


def class_key(name: str) -> str:
    """Equal for spellings that differ only in letter case, in spaces or underscores, or in how an accent is stored."""
    return " ".join(spaced(unicodedata.normalize("NFC", name)).casefold().split())


def _letters(name: str) -> str:
    """Less its code and its punctuation. A final sign stays, as in the grades A+ and A-."""
    return re.sub(r"[\s.,'\N{RIGHT SINGLE QUOTATION MARK}()]|-(?=.)", "", class_key(_CODE.sub("", name)))


class Spellings:
    """Finds the class that a name means. Its exact spelling comes first, since data may have `a` beside `A`."""

    def __init__(self, classes: Iterable[str] = ()) -> None:
        self.by_key: dict[str, list[str]] = {}
        for name in classes:
            self.add(name)

    def add(self, name: str) -> None:
        alike = self.by_key.setdefault(class_key(name), [])
        if name not in alike:
            alike.append(name)

    def matches(self, name: str) -> list[str]:
        """Every class that it could mean."""
        alike = self.by_key.get(class_key(name), [])
        return [name] if name in alike else list(alike)

    def find(self, name: str) -> str | None:
        """The class that it means: of several, the last. None if it is a new class."""
        matches = self.matches(name)
        return matches[-1] if matches else None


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
