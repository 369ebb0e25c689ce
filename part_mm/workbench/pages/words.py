"""How the pages write a command."""

import os
import shlex


def in_a_command(path: object, otherwise: str) -> str:
    """A path as the user gave it, for a shell. `otherwise` stands for something that is no path."""
    return shlex.quote(os.fspath(path)) if isinstance(path, str | os.PathLike) else otherwise
