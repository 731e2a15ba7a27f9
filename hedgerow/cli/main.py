"""The `hedgerow` command."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from hedgerow.cli import commands, process
from hedgerow.cli.flags import parse
from hedgerow.errors import RunError, UserError, suggest


def main(argv: Sequence[str] | None = None) -> NoReturn:
    # A class's name may have letters that the terminal's encoding lacks.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:] if argv is None else argv))


def run(argv: Sequence[str]) -> int:
    """Runs a command, and returns its exit status."""
    try:
        _dispatch(argv)
    except UserError as error:
        return _fail(error, 2)
    except RunError as error:
        return _fail(error, 1)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(f"{error.filename or 'a file'}: {error.strerror or error}.", 1)
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        return 128 + getattr(stop, "signal_number", 2)
    return 0


def _dispatch(argv: Sequence[str]) -> None:
    if not argv or argv[0] in ("--help", "-h", "help"):
        print(
            "Usage: hedgerow COMMAND [FLAGS]. `hedgerow COMMAND --help` lists a command's flags.\n"
        )
        for name, command in commands.COMMANDS.items():
            print(f"  {name:<13}{command.summary}")
        return
    name, *arguments = argv
    if name not in commands.COMMANDS:
        raise UserError(f"unknown command {name!r}. {suggest(name, commands.COMMANDS)}")
    command = commands.COMMANDS[name]
    values = parse(name, command.summary, command.flags, arguments)
    if values is not None:
        process.set_up(values.verbosity, values.import_module)
        command.run(values)


def _fail(message: object, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
