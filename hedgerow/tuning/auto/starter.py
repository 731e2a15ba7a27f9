"""The task's starter on the user's data, and the designs that it can be given."""

import dataclasses
import json
import logging
import math
from pathlib import Path

import numpy as np

from hedgerow import loader
from hedgerow.configs import kinds, overrides, roles
from hedgerow.configs.auto import AutoOptions
from hedgerow.configs.base import Role
from hedgerow.configs.compression import Distillation
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.times import steps
from hedgerow.configs.values import make_paths_absolute
from hedgerow.data import unlabelled, which_task
from hedgerow.distributed import strategies
from hedgerow.errors import UserError, some
from hedgerow.inference import images
from hedgerow.models import pretrained, published
from hedgerow.models.zoo import fetching, registry
from hedgerow.tasks import resolving, sizing
from hedgerow.tasks.classification.task import ImageClassificationTask
from hedgerow.tasks.segmentation.task import SemanticSegmentationTask
from hedgerow.tuning.auto import grid, large, policy, same_data
from hedgerow.tuning.auto.design import LARGE, MOST_POOLED_CLASSES, Design
from hedgerow.tuning.auto.start import Start

logger = logging.getLogger(__name__)


class Starter:
    """The starter's config, resolved on the user's data. Making one shows the data's faults."""

    def __init__(self, options: AutoOptions, folder: Path) -> None:
        """`folder` holds the runs. If some have begun there, their split is used."""
        self.options, self.folder = options, folder
        self._usual_steps: dict[tuple[Design, str | None], int] = {}
        self._is_at_hand: dict[str, bool] = {}
        self._is_coarse: dict[float, bool] = {}
        start = Start.of(options)
        stated = (
            [json.dumps(start.keys), *options.params_override] if start else options.params_override
        )
        self.stated = overrides.keys_in(stated)
        stated_task = start.task if start else options.task
        self.kind = kinds.get(which_task.choose(options.data, stated_task, self.stated).task)
        name = start.experiment if start else self.kind.starter
        data = json.dumps({"task.train_data.input_path": which_task.as_key(options.data)})
        given = loader.load(name, params_overrides=[data, *stated])
        make_paths_absolute(given)
        same_data.follow_earlier_split(given.task, folder)
        if self.allows_large and not self.user_states("runtime.threads_per_operation"):
            # DINOv2's few large operations need every core, and a process can choose only once.
            given.runtime.threads_per_operation = None
        strategies.prepare_devices(given.runtime)
        self.config, task = resolving.resolve_with_task(given)
        self.task = resolving.as_image_task(task)
        if not self.task.has_data(self.config.task.validation_data):
            raise UserError(
                f"{some(options.data)} leaves no images to score a model on. Add images, or set "
                "task.validation_data.input_path in --params_override."
            )
        self.counts = {name: len(each.records) for name, each in self.task.data.every().items()}
        if options.unlabelled:
            self.counts["unlabelled"] = self._count_unlabelled(options.unlabelled)
        self._check_budget()
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        self.split = self.task.data.split_file()
        classes, groups = some(self.task.class_names, 12), f"{self.split.summary()['groups']:,}"
        logger.info("Classes: %s. Images: %s, in %s groups.", classes, counts, groups)

    @property
    def design(self) -> Design:
        width, height = self.task.canvas
        return Design(self.config.task.init_checkpoint, height, width)

    @property
    def has_free_backbone(self) -> bool:
        return not roles.having(Role.BACKBONE, self.stated)

    @property
    def has_free_size(self) -> bool:
        return "task.model.input_size" not in self.stated and not self.config.task.model.from_file

    @property
    def has_plain_training(self) -> bool:
        """Whether one run can go on from another's weights, and a head be fitted beforehand."""
        is_alone = self.config.runtime.distribution_strategy == "one_device"
        return is_alone and not self.config.task.techniques

    @property
    def solves_its_head(self) -> bool:
        """Whether the head is one layer, which a probe solves for in a moment."""
        return isinstance(self.task, ImageClassificationTask)

    @property
    def can_probe(self) -> bool:
        """Whether the first file comes from a probe, and not from a short run."""
        task = self.config.task
        is_pretrained = bool(task.init_checkpoint) and not task.model.from_file
        return self.solves_its_head and is_pretrained and self.has_plain_training

    @property
    def allows_large(self) -> bool:
        """Whether the limits leave any hope of shipping DINOv2."""
        has_room = (self.options.max_megabytes or 0) >= large.LEAST_MEGABYTES
        has_time = self.options.is_fast_enough(large.LEAST_MILLISECONDS)
        return self.kind in large.KINDS and has_room and has_time

    def has_weights(self, weights: str) -> bool:
        """Fetches the weights, once. One backbone that cannot be had ends nothing."""
        if weights not in self._is_at_hand:
            try:
                (fetching.file_of if registry.holds(weights) else published.weights_file)(weights)
                self._is_at_hand[weights] = True
            except UserError as error:
                logger.warning("One backbone is not tried: %s", error)
                self._is_at_hand[weights] = False
        return self._is_at_hand[weights]

    def is_too_coarse(self, growth: float) -> bool:
        """Whether masks need a finer grid than that of `growth` times the starter's input."""
        if not isinstance(self.task, SemanticSegmentationTask):
            return False
        if growth not in self._is_coarse:
            self._is_coarse[growth] = grid.is_too_coarse(self.task, growth)
        return self._is_coarse[growth]

    def is_large(self, design: Design) -> bool:
        return design.weights == LARGE or large.is_used_by(self.config)

    def validations(self, design: Design) -> int:
        """The points of a run's learning curve. Each one costs DINOv2 many steps."""
        return 2 if self.is_large(design) else 5

    def user_states(self, key: str) -> bool:
        return key in overrides.keys_in(self.options.params_override)

    def designs(self, weights: str | None) -> list[Design]:
        """The backbone `weights` at the starter's input size, and then at each smaller one."""
        own = dataclasses.replace(self.design, weights=weights)
        if not self.has_free_size:
            return [own]
        areas = (own.area * 0.95**n for n in range(math.ceil(math.log(own.area, 1 / 0.95))))
        sizes = (sizing.input_size(own.width, own.height, area)[:2] for area in areas)
        smaller = (Design(weights, *size) for size in sizes if math.prod(size) < own.area)
        return [*dict.fromkeys([own, *smaller])]

    def config_of(self, design: Design, teacher: str | None = None) -> ExperimentConfig:
        """The config that trains a design for the starter's usual length."""
        config, count = self.config.replace(), self.counts["training"]
        config.task.init_checkpoint = design.weights
        pretrained.settle(config.task)
        config.task.model.input_size = [design.height, design.width, self.task.channels]
        if self._pools_every_block:
            is_stated = "task.model.pool_every_block" in self.stated and design.weights != LARGE
            is_timm = config.task.model.backbone.type == "timm"
            config.task.model.override({"pool_every_block": is_timm or is_stated})
        if teacher:
            source = teacher if "://" in teacher else str(self.folder / teacher)
            config.task.techniques = [*config.task.techniques, Distillation(teacher=source)]
            config.task.unlabelled_data.input_path = self.options.unlabelled or ""
            count += self.counts.get("unlabelled", 0)
        canvas = self.task.training_window((design.width, design.height))
        config.trainer.train_epochs = sizing.epochs(count, canvas, config.task.sizing)
        if "trainer.validation_interval" not in self.stated:
            config.trainer.validation_interval = f"{100 / self.validations(design):g}%"
        config.derive_times(count)
        return config

    def sample_for(self, design: Design) -> np.ndarray:
        """A validation image at the design's size, to time its file on."""
        example = self.task.evaluation_feed(self.config.task.validation_data).example(0)
        resizing = dataclasses.replace(self.task.resizing, canvas=(design.width, design.height))
        pixels = resizing.apply(images.picture(example["image"]))
        return pixels[..., : self.task.channels]

    def usual_steps(self, design: Design, teacher: str | None = None) -> int:
        if (design, teacher) not in self._usual_steps:
            config = self.config_of(design, teacher)
            self._usual_steps[design, teacher] = steps(config.trainer.train_steps)
        return self._usual_steps[design, teacher]

    @property
    def _pools_every_block(self) -> bool:
        is_wanted = self.can_probe and len(self.task.class_names) <= MOST_POOLED_CLASSES
        return bool(self.stated.get("task.model.pool_every_block", is_wanted))

    def _check_budget(self) -> None:
        scored = self.counts["validation"] + self.counts.get("test", 0)
        least = policy.least_minutes(not self.solves_its_head, scored)
        if self.options.budget_minutes < least and not (self.folder / "auto.json").exists():
            raise UserError(
                f"--budget_minutes is {self.options.budget_minutes:g}, which is too short to train "
                f"and check any file for this data. Give at least --budget_minutes={least:g}."
            )

    def _count_unlabelled(self, path: str) -> int:
        if self.kind.teacher is None:
            raise UserError(f"{self.kind.name} cannot learn from --unlabelled. Remove it.")
        task = self.task
        found = unlabelled.read(path, task.data.every(), task.resizing.pixel_range, task.config)
        return len(found.records)
