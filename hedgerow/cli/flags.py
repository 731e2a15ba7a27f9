"""Every flag, defined once, and the parsing of those that a command takes."""

import functools
from collections.abc import Callable, Sequence
from os.path import expanduser
from typing import Any

from absl import flags

from hedgerow.configs.compress import OBJECTIVES
from hedgerow.configs.experiment import MODES
from hedgerow.configs.export import CALIBRATIONS, PRECISIONS
from hedgerow.errors import UserError, suggest

_Define = Callable[..., Any]
_TEXT, _MANY, _SWITCH = flags.DEFINE_string, flags.DEFINE_multi_string, flags.DEFINE_bool
_COUNT = functools.partial(flags.DEFINE_integer, lower_bound=1)
_POINTS = functools.partial(flags.DEFINE_float, lower_bound=0)


def _choice(*choices: str) -> _Define:
    return lambda name, default, text, **rest: flags.DEFINE_enum(
        name, default, choices, text, **rest
    )


_PATHS = {
    *("config_file", "recipe", "space", "gin_file", "import_module", "model", "model_dir"),
    *("data", "unlabelled", "start_from", "input", "annotations", "output"),
}
_FLAGS: dict[str, tuple[_Define, Any, str]] = {
    "experiment": (_TEXT, None, "The experiment to start from; see `hedgerow experiments`."),
    "config_file": (_MANY, [], "A YAML file of keys to override."),
    "data": (_MANY, [], "The labelled images. Repeat it for several sources, in any formats."),
    "start_from": (_TEXT, None, "An earlier run or output of `auto` to go on from."),
    "unlabelled": (_TEXT, None, "A folder of images with no labels, to train or to compare on."),
    "params_override": (_MANY, [], "Keys to override last: a.b=1,c.d=[2,3], or YAML, or JSON."),
    "recipe": (_TEXT, None, "A SparseML recipe or an NNCF config, to turn into keys."),
    "model_dir": (_TEXT, None, "The run's directory."),
    "mode": (_choice(*MODES), MODES[0], "What to do."),
    "gin_file": (_MANY, [], "A gin file, which binds Python callables."),
    "gin_params": (_MANY, [], "A gin binding."),
    "dry_run": (_SWITCH, False, "Print the config, and open no data."),
    "model": (_MANY, [], "A run's or an export's directory, or an exported file."),
    "checkpoint": (_TEXT, None, "`best` or a step; by default the run's final weights."),
    "input": (_TEXT, None, "An image, a folder of images, or a video."),
    "count": (_COUNT, None, "How many images to pick."),
    "min_score": (
        flags.DEFINE_float,
        None,
        "Keep what scores this much; by default each class's threshold. 0.001 keeps every box.",
    ),
    "tile_size": (_COUNT, None, "Predict on overlapping tiles of this longer side, in pixels."),
    "annotations": (_TEXT, None, "COCO JSON whose image and category ids the predictions get."),
    "task": (_TEXT, None, "The task, if the data has labels for more than one."),
    "output": (_TEXT, None, "The folder to write to."),
    "format": (
        _TEXT,
        None,
        "Of a model: saved_model, litert, onnx, weights, or your own. "
        "Of labels: coco, yolo, labelme or csv.",
    ),
    "target": (_TEXT, None, "Write the file for mediapipe, opencv, web or npu."),
    "precision": (_choice(*PRECISIONS["litert"]), None, "By default float32, or int8 for npu."),
    "max_drop": (_POINTS, None, "Points (0.01) of the main metric that may be lost."),
    "batch_size": (_COUNT, None, "A fixed batch; by default 1 for LiteRT, and any for the others."),
    "raw_outputs": (_SWITCH, False, "For a detector: logits, offsets and anchors, with no NMS."),
    "calibration": (
        _choice(*CALIBRATIONS),
        None,
        "How int8 ranges are chosen; default: the first.",
    ),
    "calibration_images": (_COUNT, None, "Images to calibrate on; by default 128."),
    "calibration_data": (_TEXT, None, "A folder to take them from, not the training data."),
    "float_layers": (flags.DEFINE_list, [], "Patterns of layers that int8 leaves in float."),
    "budget_minutes": (_POINTS, 30.0, "Minutes to spend. On a rerun, those already spent count."),
    "max_latency_ms": (flags.DEFINE_float, None, "The most that an image may take on one thread."),
    "max_megabytes": (flags.DEFINE_float, None, "The most that the model's file may weigh."),
    "objective": (_choice(*OBJECTIVES), OBJECTIVES[0], "What to make least."),
    "latency_command": (_TEXT, None, "A program that gets a file, and prints its milliseconds."),
    "space": (_TEXT, None, "A YAML file of the keys to search, the sampler and the limits."),
    "trials": (_COUNT, None, "Candidates to train, over all workers."),
    "storage": (_TEXT, None, "A database's URL, to share a search among machines."),
    "batch_sizes": (flags.DEFINE_list, ["1"], "Batch sizes to time, such as 1,8."),
    "threads": (flags.DEFINE_list, ["1"], "Numbers of threads to time, such as 1,4."),
    "json": (_SWITCH, False, "Print JSON in place of a table."),
    "import_module": (_MANY, [], "A module or .py file with your own experiments and tasks."),
    "verbosity": (flags.DEFINE_integer, 0, "1 also shows TensorFlow's messages."),
}


def parse(
    command: str, summary: str, names: Sequence[str], arguments: Sequence[str]
) -> dict[str, Any] | None:
    """Parses `arguments` for the flags `names`, and returns those that have a value.

    Returns None after printing the help, if that was asked for.
    """
    values = flags.FlagValues()
    # A name with `...` takes several values, also with the flag written only once.
    several = next((name.rstrip("!.") for name in names if "..." in name), None)
    for name in (*(name.rstrip("!.") for name in names), "import_module", "verbosity"):
        define, default, text = _FLAGS[name]
        define, default = (_MANY, []) if name == several else (define, default)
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
    if several and values[several].value:
        values[several].value = [*values[several].value, *rest]
    elif rest:
        raise UserError(f"{rest[0]!r} belongs to no flag. Put quotes around a value with spaces.")
    for name in (name.rstrip("!.") for name in names if name.endswith("!")):
        if values[name].value in (None, "", []):
            raise UserError(f"`{command}` needs --{name}. {_FLAGS[name][2]}")
    given = {name: values[name].value for name in values if values[name].value is not None}
    for name in _PATHS.intersection(given):
        # A shell leaves the tilde of --flag=~/x as it is.
        paths = given[name]
        given[name] = [*map(expanduser, paths)] if isinstance(paths, list) else expanduser(paths)
    return given
