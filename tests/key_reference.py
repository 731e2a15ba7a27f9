"""Makes `docs/reference/keys.md` from the config classes, whose every key has a line of doc."""

import ast
import inspect
import itertools
import json
import typing

import hedgerow.loader
from hedgerow.configs import exp_factory
from hedgerow.configs.base import Config, OneOf
from hedgerow.configs.task import _TECHNIQUES

HEAD = """# Config keys

Set a key with `--params_override=trainer.train_epochs=50`, or in [a YAML file](configs.md). Most
runs need only the everyday keys. `make golden` writes this page from the code.
"""
ALL_KEYS = """## All keys

Each section below is one block of keys, starting from the whole config. The defaults are the
blocks' own. An experiment changes some of them, as `hedgerow train --dry_run` shows.
"""
EVERYDAY = {
    "Data": {
        "task.train_data.input_path": "name the labelled images; `--data` is short for it",
        "task.train_data.image_dir": "say where the images lie, if not beside their labels",
        "task.train_data.is_multilabel": "allow several labels for an image",
        "task.unlabelled_data.input_path": "learn from images with no labels (`--unlabelled`)",
        "task.validation_fraction": "hold out another share of the images for validation",
        "task.group_by": "keep each patient, plant or product in one split",
        "task.split_from": "use exactly the split of an earlier run",
        "task.class_names": "state the classes and their order",
        "task.losses.ignore_label": "name the mask value that means unlabelled",
        "task.mask_values": "read masks whose values are not 0, 1, 2 and so on",
        "task.color_table": "read masks that are drawn in colours",
    },
    "Model": {
        "task.init_checkpoint": "start from other weights; `--start_from` is short for it",
        "task.model.input_size": "trade speed for detail, as in `[160, 160, 3]`",
        "task.model.from_file": "use a Keras model of your own",
        "task.freeze_backbone": "keep the pretrained backbone as it is",
        "task.backbone_rate_factor": "let the backbone learn faster or slower than the rest",
        "task.techniques": "prune, quantize or distil during training",
    },
    "Augmentation": {
        "task.train_data.aug_rand_hflip": "turn mirroring off, as for text or arrows",
        "task.train_data.parser.aug_rand_hflip": "do the same for a detector",
        "task.train_data.parser.aug_rand_turn": "rotate aerial or microscope images by quarters",
        "task.train_data.aug_crop": "train on whole images in place of crops",
        "task.train_data.color_jitter": "vary brightness, contrast and saturation more or less",
    },
    "Training": {
        "trainer.train_epochs": "train for so many passes over the data",
        "trainer.train_minutes": "train for so many minutes",
        "trainer.train_steps": "train for so many steps",
        "trainer.optimizer_config.learning_rate.cosine.initial_learning_rate": (
            "change a starter's learning rate"
        ),
        "task.train_data.global_batch_size": "change the number of images in a step",
        "runtime.seed": "repeat a run with other random numbers",
        "runtime.mixed_precision_dtype": "choose between 32-bit and 16-bit training",
        "runtime.distribution_strategy": "train on several GPUs or machines",
    },
}
_COLUMNS = "| Key | Default | Meaning |\n| --- | --- | --- |\n"


def page():
    tasks = starters_by_task_config()
    shared = _rows_in_common(tasks)
    sections = [HEAD, _everyday(tasks), ALL_KEYS]
    blocks = [hedgerow.ExperimentConfig, hedgerow.TaskConfig, *tasks]
    for block in blocks:
        summary = inspect.getdoc(block).partition("\n\nExample:")[0]
        if issubclass(block, OneOf):
            text, named = _listed(block.choices)
            body = f"`type` is one of {text}.\n"
        elif block is hedgerow.TaskConfig:
            body, named = _table(shared)
            body = f"{_task_table(tasks)}\nEvery task has these keys:\n\n{body}"
        elif block in tasks:
            body, named = _table({k: v for k, v in _rows(block).items() if k not in shared})
            body = f"It has {_link('the keys of every task', hedgerow.TaskConfig)} too.\n\n{body}"
        else:
            body, named = _table(_rows(block))
        sections.append(f"### {block.__name__}\n\n{summary}\n\n{body}".rstrip() + "\n")
        blocks += [each for each in dict.fromkeys(named) if each not in blocks]
    return "\n".join(sections)


def starters_by_task_config():
    tasks = {}
    for name, experiment in sorted(exp_factory.experiments().items()):
        if _is_built_in(experiment.factory):
            tasks.setdefault(type(experiment.factory().task), []).append(f"`{name}`")
    return tasks


def _is_built_in(thing):
    return thing.__module__.startswith("hedgerow.configs.")


def _everyday(tasks):
    text = "## Everyday keys\n"
    for subject, keys in EVERYDAY.items():
        text += f"\n| {subject} | Set it to | Tasks |\n| --- | --- | --- |\n"
        for key, purpose in keys.items():
            owners = [task for task in tasks if has_key(task, key)]
            assert owners, f"no task has the key {key}"
            kinds = "all" if len(owners) == len(tasks) else _kinds(owners)
            text += f"| `{key}` | {purpose} | {kinds} |\n"
    return text


def _kinds(tasks):
    return ", ".join(sorted({task.task_kind.name.replace("_", " ") for task in tasks}))


def has_key(task, key):
    """Whether a config whose task is of the class `task` has the dotted key."""
    *path, name = key.split(".")
    block = hedgerow.ExperimentConfig(task=task())
    for step in path:
        block = getattr(block, step, None)
    return block is not None and name in block.schema()


class _Row(typing.NamedTuple):
    default: str
    meaning: str
    blocks: list


def _rows(block):
    docs, rows = _docs(block), {}
    for name, default in block().as_dict().items():
        if name == "type":
            continue
        kind = block.schema()[name]
        kinds = kind, *typing.get_args(kind)
        inner = [k for k in kinds if inspect.isclass(k) and issubclass(k, Config)]
        text = docs.get(name, "")
        if name == "techniques":
            listed, inner = _listed(_TECHNIQUES)
            text += f" Each has a `type`: {listed}."
        elif inner:
            text = f"{text} See {_link(inner[0].__name__, inner[0])}.".strip()
        assert text, f"{block.__name__}.{name} has no line of doc"
        if words := _words(kind):
            lead = "It also takes" if {bool, int, float} & _plain_types(kind) else "Choices:"
            text += f" {lead} {', '.join(f'`{word}`' for word in words)}."
        shown = "" if isinstance(default, dict) and inner else f"`{json.dumps(default)}`"
        rows[name] = _Row(shown, text, inner)
    return rows


def _rows_in_common(blocks):
    first, *others = map(_rows, blocks)
    return {name: row for name, row in first.items() if all(o.get(name) == row for o in others)}


def _table(rows):
    """The table of the rows, and the blocks that they link to."""
    lines = "".join(f"| `{name}` | {row.default} | {row.meaning} |\n" for name, row in rows.items())
    return _COLUMNS + lines if rows else "", [b for row in rows.values() for b in row.blocks]


def _task_table(tasks):
    return "| `task` is a | In the experiments |\n| --- | --- |\n" + "".join(
        f"| {_link(task.__name__, task)} | {', '.join(names)} |\n" for task, names in tasks.items()
    )


def _link(text, block):
    return f"[{text}](#{block.__name__.lower()})"


def _listed(choices):
    own = {name: block for name, block in choices.items() if _is_built_in(block)}
    return ", ".join(_link(f"`{name}`", block) for name, block in own.items()), list(own.values())


def _words(kind):
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    return list(dict.fromkeys(word for inner in typing.get_args(kind) for word in _words(inner)))


def _plain_types(kind):
    return (
        {kind} if inspect.isclass(kind) else set().union(*map(_plain_types, typing.get_args(kind)))
    )


def _docs(block):
    docs = {}
    for cls in reversed(block.__mro__[:-1]):
        for field, after in itertools.pairwise(ast.parse(inspect.getsource(cls)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                docs[field.target.id] = " ".join(after.value.value.split())
    return docs
