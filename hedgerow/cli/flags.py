"""Every flag, defined once, and the parsing of those that a command takes."""

from collections.abc import Callable, Sequence
from typing import Any

from absl import flags

from hedgerow.configs.modes import MODES
from hedgerow.errors import UserError, suggest

_Define = Callable[..., Any]
_TEXT, _MANY, _SWITCH = flags.DEFINE_string, flags.DEFINE_multi_string, flags.DEFINE_bool


def _choice(*choices: str) -> _Define:
    return lambda name, default, text, **rest: flags.DEFINE_enum(
        name, default, choices, text, **rest
    )


_FLAGS: dict[str, tuple[_Define, Any, str]] = {
    "experiment": (_TEXT, None, "The experiment to start from; see `hedgerow experiments`."),
    "config_file": (_MANY, [], "A YAML file of keys to override."),
    "params_override": (_MANY, [], "Keys to override last: a.b=1,c.d=[2,3], or YAML, or JSON."),
    "model_dir": (_TEXT, None, "The run's directory."),
    "mode": (_choice(*MODES), MODES[0], "What to do."),
    "gin_file": (_MANY, [], "A gin file, which binds Python callables."),
    "gin_params": (_MANY, [], "A gin binding."),
    "dry_run": (_SWITCH, False, "Print the config, and open no data."),
    "model": (_TEXT, None, "A run's or an export's directory."),
    "checkpoint": (_TEXT, None, "`best` or a step; by default the latest."),
    "input": (_TEXT, None, "An image, or a folder of images."),
    "output": (_TEXT, None, "The folder to write to."),
    "json": (_SWITCH, False, "Print JSON in place of a table."),
    "import_module": (_MANY, [], "A module or .py file with your own experiments and tasks."),
    "verbosity": (flags.DEFINE_integer, 0, "1 also shows TensorFlow's messages."),
}


def parse(
    command: str, summary: str, names: Sequence[str], arguments: Sequence[str]
) -> flags.FlagValues | None:
    """The values of the flags `names`, of which those that end in `!` are required.

    Returns None after printing the help, if that was asked for.
    """
    values = flags.FlagValues()
    for name in (*(name.rstrip("!") for name in names), "import_module", "verbosity"):
        define, default, text = _FLAGS[name]
        define(name, default, text, flag_values=values)
    if {"--help", "-h"} & set(arguments):
        print(f"hedgerow {command}: {summary}\n")
        for name in values:
            print(f"  --{name:<19}{' '.join(values[name].help.split())}")
        return None
    try:
        _, *rest = values([command, *arguments])
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname}", (f"--{name}" for name in values))
        raise UserError(f"`{command}` has no flag --{error.flagname}. {hint}") from None
    except flags.Error as error:
        raise UserError(f"{error}. See `hedgerow {command} --help`.") from None
    if rest:
        raise UserError(f"{rest[0]!r} belongs to no flag. Put quotes around a value with spaces.")
    for name in (name[:-1] for name in names if name.endswith("!")):
        if values[name].value in (None, "", []):
            raise UserError(f"`{command}` needs --{name}. {_FLAGS[name][2]}")
    return values
