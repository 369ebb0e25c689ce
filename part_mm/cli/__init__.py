"""The `part-mm` command. Its modules hold arguments only, and import torch when they run."""

import argparse
import errno
import importlib
import io
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import PartError
from ..user_modules import import_users_modules

COMMANDS = (
    "demo",
    "check",
    "fit",
    "train",
    "test",
    "report",
    "explain",
    "guide",
    "compare",
    "predict",
    "embed",
    "export",
    "serve",
    "config",
    "download",
    "convert",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="part-mm", description="Tell look-alike classes apart with PART.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    run = vars(arguments).pop("run")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal may lack the letters of a name.
    try:
        import_users_modules(getattr(arguments, "modules", []))
        return run(arguments) or 0
    except PartError as error:
        # A data loader's worker puts its traceback in front of the message.
        message = str(error)
        if message.startswith("Caught "):
            message = message.rpartition(f"{type(error).__name__}: ")[2].strip()
    except OSError as error:
        advice = " Free some space, then run again with --resume." if error.errno == errno.ENOSPC else ""
        message = f"{error}.{advice}"
    except KeyboardInterrupt as interruption:
        print(str(interruption) or "Interrupted. Files that were there before are intact.", file=sys.stderr)
        return 130
    print(f"error: {message}", file=sys.stderr)
    return 1
