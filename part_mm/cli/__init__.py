"""The `part-mm` command. Each subcommand calls a function of `apis/`, whose arguments are its flags."""

import argparse
import errno
import gc
import io
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from .. import __version__
from ..utils.errors import PartError
from ..utils.user_modules import import_users_modules
from .arguments import add_arguments, function_arguments
from .commands import COMMANDS, Command, all_commands


def make_parser(commands: Mapping[str, Command] = COMMANDS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="part-mm", description="Tell look-alike classes apart with PART.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(metavar="COMMAND", dest="command", required=True)
    for name, command in commands.items():
        summary = (command.function.__doc__ or "").partition("\n")[0]
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        command.add_flags(subparser)
        add_arguments(subparser, command.function, command.positional)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # Imports make objects by the million, and searching them for garbage is time lost.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal may lack the letters of a name.
    argv = sys.argv[1:] if argv is None else argv
    commands = COMMANDS if argv and argv[0] in COMMANDS else all_commands()
    parsed = make_parser(commands).parse_args(argv)
    command = commands[parsed.command]
    try:
        import_users_modules(parsed.modules)
        command.prepare(parsed)
        result = command.function(**function_arguments(command.function, parsed))
        return command.show(result, parsed) or 0
    except PartError as error:
        # A data loader's worker puts its traceback in front of the message.
        message = str(error)
        if message.startswith("Caught "):
            message = message.rpartition(f"{type(error).__name__}: ")[2].strip()
    except OSError as error:
        again = "run again with --resume" if parsed.command == "train" else "repeat the command"
        advice = f" Free some space, then {again}." if error.errno == errno.ENOSPC else ""
        message = f"{error}.{advice}"
    except ModuleNotFoundError:
        if find_spec("torch"):
            raise
        message = (
            "Without torch, part-mm only predicts from a model.onnx. For the rest, run `pip install .` in a clone."
        )
    except KeyboardInterrupt as interruption:
        print(str(interruption) or "Interrupted. Files that were there before are intact.", file=sys.stderr)
        return 130
    print(f"error: {message}", file=sys.stderr)
    return 1
