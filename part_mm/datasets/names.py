"""The one rule for whether two spellings name the same class."""

import unicodedata
from collections.abc import Iterable


def spaced(name: str) -> str:
    """A class's name, as it reads. It still means the same class wherever it is typed."""
    return name.replace("_", " ")


def class_key(name: str) -> str:
    """Equal for spellings that differ only in letter case, in spaces or underscores, or in how an accent is stored."""
    return " ".join(spaced(unicodedata.normalize("NFC", name)).casefold().split())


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
