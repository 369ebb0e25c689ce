"""The commands that a page advises, ready for a shell."""

import os
import shlex


def command_line(model: object, name: str, *inputs: str, **flags: object) -> str:
    """`model` is as the user gave it. One that is no path is written MODEL. A flag that is None is left out."""
    words = ["part-mm", name, os.fspath(model) if isinstance(model, str | os.PathLike) else "MODEL", *inputs]
    for flag, value in flags.items():
        if value is not None and value is not False:
            words.append(f"--{flag.replace('_', '-')}")
            words += [] if value is True else [str(value)]
    return shlex.join(words)
