"""How names, counts and commands are written for people."""

import os
import shlex


def spaced(name: str) -> str:
    """A class's name, as it reads. It still means the same class wherever it is typed."""
    return name.replace("_", " ")


def in_a_command(path: object, otherwise: str) -> str:
    """A path as the user gave it, for a shell. `otherwise` stands for something that is no path."""
    return shlex.quote(os.fspath(path)) if isinstance(path, str | os.PathLike) else otherwise


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
