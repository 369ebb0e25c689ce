"""Changes to a library that last for one block. docs/architecture.md lists all that we patch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = vars(owner)[name] if isinstance(owner, type) else getattr(owner, name)  # A static method stays one.
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
