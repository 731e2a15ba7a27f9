"""Teachers that answer once for each image, before training, in place of at every step."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from PIL import Image

from hedgerow import processor
from hedgerow.configs.compression import Distillation
from hedgerow.core.task_factory import get_task
from hedgerow.data import classes
from hedgerow.data.order import Order
from hedgerow.data.records import Record
from hedgerow.errors import UserError, some
from hedgerow.feed import lessons
from hedgerow.feed.lessons import GradedSegmentation, Student
from hedgerow.graph import folding
from hedgerow.inference import exports, outside
from hedgerow.inference.codecs import Codec
from hedgerow.inference.geometry import PADDING
from hedgerow.inference.model import Model
from hedgerow.inference.results import Result, Segmentation
from hedgerow.inference.runtimes.runtime import Outputs, Runtime
from hedgerow.io import storage
from hedgerow.models import dinov2
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.teaching import foundation, teachers

_IMAGES_TO_CHOOSE_SCALING = 24
# How much of a second view the image fills. Pixels are sure where both views agree.
_SECOND_VIEW = 0.75


class Labeller(Protocol):
    def results(self, records: Sequence[Record]) -> Iterable[tuple[Record, Result]]:
        """For each image that can be read, in order."""


def runs_live(source: str, task: Any) -> bool:
    """Whether the teacher can answer inside the training step, for the student's own classes."""
    if not isinstance(teachers.find(source, task), teachers.RunTeacher):
        return True
    path = storage.locate(source)
    if dinov2.is_named_by(source) or path.is_file() or exports.has_model_file(path):
        return False
    run, ours = RunDirectory.finished(path), getattr(task.config, "class_names", None) or []
    try:
        theirs = run.config().task.class_names or []
    except UserError:
        return True  # That is reported when training opens it, and evaluation never does.
    return theirs == ours or sorted(theirs) != sorted(ours)


def open_labeller(config: Distillation, task: Any) -> Labeller:
    """Refuses a teacher of another task or of other classes. Nothing long is done yet."""
    source, teacher = config.teacher, teachers.find(config.teacher, task)
    is_built_in = isinstance(teacher, teachers.RunTeacher)
    is_outside = is_built_in and "://" not in source and exports.is_outside(Path(source))
    if config.teacher_labels and not is_outside:
        raise UserError(f"the teacher {source} names its own classes. Remove teacher_labels.")
    if is_outside:
        return ModelLabeller(_outside_model(config, task))
    if not is_built_in:
        teacher.open()
        return ModelLabeller(_in_graph(task.codec, lambda x: task.decode(teacher.predict(x))))
    if dinov2.is_named_by(source):
        return foundation.open_labeller(source, task)
    model = _own_model(storage.locate(source))
    _check(source, model, task)
    return ModelLabeller(model)


@dataclasses.dataclass
class ModelLabeller:
    """A run, an export or another program's file."""

    model: Model

    def results(self, records: Sequence[Record]) -> Iterator[tuple[Record, Result]]:
        resizing = self.model.codec.resizing
        for record, image in lessons.readable(records, resizing, max(resizing.canvas)):
            # An orientation that has been applied must not turn the picture again.
            image.info = {}
            result = self.model.predict(image)
            yield record, self._graded(result) if isinstance(result, Segmentation) else result

    def _graded(self, first: Segmentation) -> GradedSegmentation:
        """An export gives a mask and no scores."""
        image = first.image
        size = round(image.width / _SECOND_VIEW), round(image.height / _SECOND_VIEW)
        smaller = Image.new(image.mode, size, (PADDING,) * len(image.mode))
        smaller.paste(image)
        second = self.model.predict(smaller)
        assert isinstance(second, Segmentation)
        agrees = first.mask == second.mask[: image.height, : image.width]
        return GradedSegmentation(image, first.names, first.mask, agrees)


def _check(source: str, model: Model, task: Student) -> None:
    codecs = task.codec, model.codec
    if len({(codec.task, getattr(codec, "is_multilabel", False)) for codec in codecs}) > 1:
        raise UserError(f"the teacher {source} is of another task. Give a model of the same task.")
    ours, theirs = (sorted(map(classes.clean, codec.names)) for codec in codecs)
    if ours != theirs:
        lacks, adds = (sorted(set(a) - set(b)) for a, b in ((ours, theirs), (theirs, ours)))
        raise UserError(
            f"the teacher {source} has other classes: it lacks {some(lacks) or 'none'}, and adds "
            f"{some(adds) or 'none'}. Give a model of the same classes, each named once."
        )


def _own_model(path: Path) -> Model:
    if path.is_file():
        return exports.open_file(path, processor.cores())
    if exports.has_model_file(path):
        return exports.open_folder(path, processor.cores())
    run = RunDirectory.finished(path)
    own: Any = get_task(run.config().task)
    if not hasattr(own, "codec"):
        raise UserError(f"the teacher {path} is of another task. Give a run of the same task.")
    network = folding.fold(opening.load_model(own, run.find_checkpoint()[1]))
    stored = exports.report_of(path) or run.read_results()
    codec = own.codec.tuned(stored.get("validation", {}))
    return _in_graph(codec, lambda pixels: own.decode(network(pixels, training=False)))


def _outside_model(config: Distillation, task: Student) -> Model:
    path, stated = Path(config.teacher), config.teacher_labels
    names = outside.labels_of(path, storage.locate(stated) if stated else None)
    if names is None:
        raise UserError(
            f"the teacher {path} does not name its classes. Write them one a line, in the order "
            "of its outputs, and give that file as the distillation's teacher_labels."
        )
    model = outside.open_classifier(path, names, processor.cores())
    _check(config.teacher, model, task)
    records, resizing = task.dataset(task.config.train_data).records, model.codec.resizing
    order = Order(len(records), seed=0)
    drawn = [records[order[n]] for n in range(min(len(records), _IMAGES_TO_CHOOSE_SCALING))]
    theirs = lessons.places(task.codec.names, names)
    loaded = lessons.readable(drawn, resizing, max(resizing.canvas))
    outside.choose_scaling(model, ((image, names[theirs[r.label]]) for r, image in loaded))
    return model


def _in_graph(codec: Codec, predict: Callable[[tf.Tensor], dict[str, tf.Tensor]]) -> Model:
    shape = 1, *codec.resizing.canvas[::-1], codec.resizing.channels
    return Model(codec, _Function(predict, shape))


class _Function(Runtime):
    def __init__(self, predict: Callable[[tf.Tensor], Any], shape: tuple[int, ...]) -> None:
        self.shape, self._predict = shape, tf.function(predict, autograph=False)

    def invoke(self, pixels: np.ndarray) -> Outputs:
        return {name: value.numpy() for name, value in self._predict(pixels).items()}
