"""The base of the tasks on image files, which joins their inputs, network and codec."""

import abc
import functools
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from PIL import Image

from hedgerow import loader
from hedgerow.configs import overrides
from hedgerow.configs.experiment import TrainerConfig
from hedgerow.configs.task import DataConfig
from hedgerow.configs.values import resolved
from hedgerow.core.context import RunContext
from hedgerow.core.task import Scales, Task
from hedgerow.data import intensity, order
from hedgerow.data.records import Record, Subset
from hedgerow.errors import UserError, some
from hedgerow.feed.batches import (
    EvaluationFeed,
    Example,
    PrivateFeed,
    Random,
    TrainingFeed,
)
from hedgerow.feed.pseudo_labels import PseudoLabelFormat
from hedgerow.inference import images
from hedgerow.inference.codecs import Codec
from hedgerow.inference.resizing import Resizing
from hedgerow.models import pretrained, yolox
from hedgerow.models.imported import trial
from hedgerow.models.style import Style
from hedgerow.runs import weights
from hedgerow.tasks import mirroring, network, probing, sizing
from hedgerow.tasks.inputs import Inputs

logger = logging.getLogger(__name__)

# As a word of its own, also in turn_left and leftHand, but not in bright or leftovers.


class ImageTask(Task):
    """A task on image files, made of three parts.

    Its `inputs` read the images, its network is built by `build_network`, and its `codec` takes
    an image to the model and the outputs back. A subclass supplies the abstract methods.
    """

    def __init__(self, config: Any, context: RunContext | None = None) -> None:
        super().__init__(config, context)
        loader.settle_paths(self.config)
        self.inputs = Inputs(self.config, lambda: self.resizing)
        self.data = self.inputs.data
        self.target_resizing: Resizing | None = None
        """The resizing of an export's target, which takes the place of the task's own."""

    def fit_to_data(self, dataset: Subset) -> None:
        """Fills in the keys that are still unset, such as the input's size, from the data."""

    @abc.abstractmethod
    def build_network(self, style: Style) -> tf_keras.Model:
        """Builds the plain model, as a flat graph."""

    @abc.abstractmethod
    def training_example(self, params: Any, record: Record, random: Random) -> Example:
        """An augmented image and its targets."""

    @abc.abstractmethod
    def evaluation_example(self, params: Any, record: Record) -> Example:
        """The image as the codec resizes it, and its targets."""

    @property
    @abc.abstractmethod
    def resizing(self) -> Resizing:
        """How evaluation, prediction and export put an image on the input."""

    @property
    @abc.abstractmethod
    def codec(self) -> Codec:
        """`resizing`, and the way from what `decode` gives back to an image's own pixels."""

    @abc.abstractmethod
    def draw_example(self, example: Example) -> Image.Image:
        """A training example with its labels drawn on."""

    def statistics(self, dataset: Subset) -> dict[str, Any]:
        """Figures of a split that depend on the model, for `hedgerow data`."""
        return {}

    @property
    def class_names(self) -> list[str]:
        return self.data.class_names

    @property
    def canvas(self) -> images.Size:
        """The input's width and height."""
        height, width, _ = resolved(self.config.model.input_size, "task.model.input_size")
        return width, height

    @property
    def channels(self) -> int:
        return resolved(self.config.model.input_size, "task.model.input_size")[2]

    def training_window(self, canvas: images.Size) -> images.Size:
        """The width and height of a training example, for an input of `canvas`."""
        return canvas

    def resized_by(self, method: Any, crop_fraction: float = 1.0) -> Resizing:
        if self.target_resizing:
            return self.target_resizing
        used = self.config.model.pixel_range
        pixel_range = tuple(used) if isinstance(used, list) else images.WHOLE_RANGE
        rule = method, self.canvas, self.channels, crop_fraction, pixel_range
        return Resizing(*rule, is_quick=self.config.model.quick_resizing)

    def class_flips(self, keys: Any) -> tuple[int, ...] | None:
        """The class that each becomes in a mirrored image, if training swaps them."""
        return None

    def settle_mirroring(self, keys: Any, place: str) -> None:
        """Decides an `aug_rand_hflip` of `auto`, and warns of one that swaps two classes."""
        sided = [] if self.class_flips(keys) else mirroring.sided_classes(self.class_names)
        if keys.aug_rand_hflip == "auto":
            keys.aug_rand_hflip = not sided
        if keys.aug_rand_hflip and sided:
            logger.warning(
                "Training mirrors images, which would change the meaning of the classes %s. "
                "Set %s.aug_rand_hflip=false.",
                *(some(sided), place),
            )

    def check_teacher(self, teacher: Task) -> None:
        """Refuses a teacher whose outputs do not mean what this task's do."""
        if not isinstance(teacher, ImageTask) or teacher.main_metric != self.main_metric:
            raise UserError("is of another task. Give a run of the same task.")
        if teacher.class_names != self.class_names:
            raise UserError(
                f"has the classes {some(teacher.class_names)}, and this run "
                f"{some(self.class_names)}. Give a run that was trained on the same classes."
            )
        if teacher.resizing.pixel_range != self.resizing.pixel_range:
            raise UserError(
                "scales 16-bit images otherwise. Set task.model.pixel_range to its "
                f"{list(teacher.resizing.pixel_range)}."
            )
        if teacher.channels != self.channels:
            raise UserError(f"takes {teacher.channels} channels. Give both the same number.")

    @property
    def pseudo_label_format(self) -> PseudoLabelFormat:
        """How a teacher's stored answers become labels."""
        raise UserError(
            f"{self.codec.task} cannot learn from stored answers. Give a run as the teacher, with "
            "no store_answers and no task.unlabelled_data."
        )

    def raw_outputs(self, outputs: Any) -> dict[str, tf.Tensor]:
        """What a file gives with `--raw_outputs`, for accelerators that cannot decode."""
        return self.decode(outputs)

    def raw_anchors(self) -> np.ndarray:
        """The boxes that `raw_outputs` are relative to."""
        raise UserError("--raw_outputs is for detectors only. Remove it.")

    def dataset(self, params: DataConfig) -> Subset:
        return self.inputs.subset(params)

    def has_data(self, params: DataConfig) -> bool:
        return self.data.get(params) is not None

    def unreadable(self, params: DataConfig) -> Collection[str]:
        return self.dataset(params).unreadable

    def digest(self, params: DataConfig) -> str:
        return self.data.digest(params)

    def count_training_examples(self) -> int:
        return len(self.dataset(self.config.train_data).records)

    def sources(self) -> list[Path]:
        return [*pretrained.checkpoints_of(self.config.init_checkpoint), *super().sources()]

    def resolve(self, trainer: TrainerConfig) -> int | None:
        config = self.config
        self.data.settle()
        dataset = self.dataset(self.data.leading_params())
        if config.model.pixel_range == "auto":
            config.model.pixel_range = self._pixel_range(dataset)
        pretrained.settle(config)
        self.fit_to_data(dataset)
        if config.init_checkpoint and not config.model.widths:
            modules = tf.nest.flatten(config.init_checkpoint_modules)
            narrowed = pretrained.widths(config.init_checkpoint).items()
            config.model.widths = {
                name: w for name, w in narrowed if weights.in_modules(name, modules)
            }
        # This also reads every split, so that its faults show before training.
        others = self.inputs.unlabelled
        self.data.review([record.name for record in others.records] if others else ())
        count = sum(len(each.records) for each in (dataset, others) if each)
        if not trainer.has_length:
            trainer.train_epochs = sizing.epochs(
                count, self.training_window(self.canvas), config.sizing
            )
        return count

    def build_model(self) -> tf_keras.Model:
        self._resolve_if_needed()
        pretrained.settle(self.config)
        return network.for_training(self._plain_model(), self.config)

    def initialize(self, model: tf_keras.Model) -> bool:
        if not self.config.init_checkpoint:
            return False
        names = (
            self.class_names if self.data.leading_params().input_path else self.config.class_names
        )
        is_whole = pretrained.initialize(self.config, names, model, self._plain_model)
        params = self.data.leading_params()
        if params.input_path and self.config.init_checkpoint == self.config.model.from_file:
            feed = self.evaluation_feed(params)
            chosen = order.sample(range(len(feed.dataset.records)), trial.IMAGES)
            can_score = is_whole and not getattr(params, "is_multilabel", False)
            examples = list(map(feed.example, chosen))
            trial.check(self.config, model, examples, names if can_score else None)
        return is_whole

    def probe(self, model: tf_keras.Model) -> dict[str, float]:
        feed = self.training_feed(self.config.train_data)
        probing.train_head(self, model, feed, self.config.probe)
        return {}

    def learning_rate_scales(self, model: tf_keras.Model, step: tf.Tensor) -> Scales:
        own = yolox.rate_scales(model) if self._is_yolox else ()
        return [*super().learning_rate_scales(model, step), *own]

    def delicate_layers(self, model: tf_keras.Model) -> list[str]:
        """The layers that an int8 file leaves in float, where its runtime allows."""
        return yolox.delicate_layers(model) if self._is_yolox else []

    @property
    def _is_yolox(self) -> bool:
        return self.config.model.backbone.type == "csp_darknet"

    def build_inputs(
        self, params: DataConfig, input_context: tf.distribute.InputContext | None = None
    ) -> tf.data.Dataset:
        self._resolve_if_needed()
        params = self._completed(params)
        if not params.is_training:
            return self.evaluation_feed(params).as_dataset(input_context)
        feed = self.training_feed(params)
        if self.privacy is not None:
            arguments = feed.dataset, feed.batch_size, feed.max_unreadable, feed.seed, feed.augment
            feed = PrivateFeed(*arguments, privacy=self.privacy)
        return feed.as_dataset(self.context.first_step, input_context)

    def training_feed(self, params: Any) -> TrainingFeed:
        augment = functools.partial(self.training_example, params)
        return self.inputs.training_feed(params, self.context.seed, augment)

    def evaluation_feed(self, params: DataConfig) -> EvaluationFeed:
        prepare = functools.partial(self.evaluation_example, params)
        return self.inputs.evaluation_feed(params, prepare)

    def _completed(self, params: DataConfig) -> DataConfig:
        """A caller's block of keys, with what the data has decided for those that it left open."""
        name = "train_data" if params.is_training else "validation_data"
        if name == "validation_data" and params.split == self.config.test_data.split:
            name = "test_data"
        own = getattr(self.config, name)
        if params is own or type(params) is not type(own):
            return params
        given = overrides.unnest(params.as_dict()).items()
        stated = overrides.nest({key: value for key, value in given if value not in (None, "auto")})
        config = self.config.replace(**{name: stated})
        loader.settle_paths(config)
        return getattr(config, name) if getattr(config, name) != own else own

    def _pixel_range(self, dataset: Subset) -> Any:
        """The range of 16-bit pixels: that of the run that this one starts from, or the data's."""
        theirs = pretrained.trained_with(self.config.init_checkpoint)
        same_data = theirs and theirs.train_data.input_path == self.config.train_data.input_path
        if theirs and (
            theirs.model.pixel_range or same_data or not self.data.leading_params().is_training
        ):
            return theirs.model.pixel_range
        if used := intensity.used_range(dataset.records):
            logger.info("The 16-bit images use %d to %d, which the model gets as 0 to 255.", *used)
        return used

    def _plain_model(self) -> tf_keras.Model:
        decay = self.config.losses.l2_weight_decay * self.config.losses.loss_weight
        return self.build_network(Style(self.config.model.norm_activation, decay))

    def _resolve_if_needed(self) -> None:
        """Lets a config that leaves its classes or its size to the data be used as it is."""
        model = self.config.model
        if not (model.num_classes and model.input_size) and self.data.leading_params().input_path:
            self.resolve(TrainerConfig())
