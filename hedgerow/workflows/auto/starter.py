"""The task's starter on the user's data, and the designs that it can be given."""

import dataclasses
import json
import logging
import math
import re
import zlib
from pathlib import Path

from hedgerow.configs import loading, overrides
from hedgerow.configs.auto import AutoOptions
from hedgerow.configs.compression import Distillation
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.times import steps
from hedgerow.data import unlabelled
from hedgerow.distributed import strategies
from hedgerow.errors import UserError, some
from hedgerow.tasks import sizing
from hedgerow.workflows import resolving, which_task

logger = logging.getLogger(__name__)

SMALLER = "hf://timm/mobilenetv3_small_100.lamb_in1k"
LARGER = "hf://timm/efficientnet_lite0.ra_in1k"
_WITH_DETAILS = ("instance_segmentation", "keypoints")
_CHOOSES_THE_BACKBONE = re.compile(r"task\.(init_checkpoint|model\.(backbone|from_file))(\..*)?")


@dataclasses.dataclass(frozen=True)
class Design:
    """What decides a model's latency and size."""

    weights: str | None
    height: int
    width: int

    @property
    def area(self) -> int:
        return self.height * self.width

    @property
    def backbone(self) -> str:
        return (self.weights or "own").rpartition("/")[2].partition(".")[0]

    def __str__(self) -> str:
        return f"{self.backbone} at {self.width}x{self.height}"


class Starter:
    """Reads the data, so that its faults show before any long work."""

    def __init__(self, options: AutoOptions) -> None:
        self.options, self.stated = options, overrides.keys_in(options.params_override)
        self.task_name = self._task_name()
        name = self.task_name if self.task_name in _WITH_DETAILS else f"mobile_{self.task_name}"
        data = json.dumps({"task.train_data.input_path": options.data})
        given = loading.load(name, params_overrides=[data, *options.params_override])
        strategies.prepare_devices(given.runtime)
        self.config, task = resolving.resolve_with_task(given)
        self.task = resolving.as_image_task(task)
        if not self.task.has_data(self.config.task.validation_data):
            raise UserError(
                f"{options.data} leaves no images to score a model on. Add images, or set "
                "task.validation_data.input_path in --params_override."
            )
        self.counts = {name: len(each.records) for name, each in self.task.splits.every().items()}
        if options.unlabelled:
            self.counts["unlabelled"] = self._count_unlabelled(options.unlabelled)
        images = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        logger.info("Classes: %s. Images: %s.", some(self.task.class_names, 12), images)

    @property
    def design(self) -> Design:
        width, height = self.task.canvas
        return Design(self.config.task.init_checkpoint, height, width)

    @property
    def has_free_backbone(self) -> bool:
        return not any(map(_CHOOSES_THE_BACKBONE.fullmatch, self.stated))

    def digest(self) -> int:
        """Changes when an image is added or removed, or its labels are corrected."""
        task, value = self.task, 0
        for dataset in task.splits.every().values():
            # These count each class's pixels, which spares reading the masks again.
            value = zlib.crc32(repr(task.statistics(dataset)).encode(), value)
            for record in dataset.records:
                labels = [Path(record.name).name, *record.class_ids()]
                if objects := record.objects:
                    arrays = objects.boxes, objects.areas, objects.keypoints
                    labels += [each.tolist() for each in arrays if each is not None]
                value = zlib.crc32(repr(labels).encode(), value)
        return value

    def designs(self, weights: str | None) -> list[Design]:
        """A backbone at the starter's input size, and then at each smaller one."""
        own = dataclasses.replace(self.design, weights=weights)
        if "task.model.input_size" in self.stated or self.config.task.model.from_file:
            return [own]
        areas = (own.area * 0.95**n for n in range(math.ceil(math.log(own.area, 1 / 0.95))))
        sizes = (sizing.input_size(own.width, own.height, area)[:2] for area in areas)
        smaller = (Design(weights, *size) for size in sizes if math.prod(size) < own.area)
        return [*dict.fromkeys([own, *smaller])]

    def config_of(self, design: Design, teacher: str | None = None) -> ExperimentConfig:
        """At the length that the starter would choose. Unlabelled images come with a teacher."""
        config, count = self.config.replace(), self.counts["training"]
        config.task.init_checkpoint = design.weights
        config.task.model.input_size = [design.height, design.width, self.task.channels]
        if teacher:
            config.task.techniques = [*config.task.techniques, Distillation(teacher=teacher)]
            config.task.unlabelled_data.input_path = self.options.unlabelled or ""
            count += self.counts.get("unlabelled", 0)
        canvas = self.task.training_window((design.width, design.height))
        config.trainer.train_epochs = sizing.epochs(count, canvas, config.task.sizing)
        config.derive_times(count)
        return config

    def usual_steps(self, design: Design, teacher: str | None = None) -> int:
        return steps(self.config_of(design, teacher).trainer.train_steps)

    def _task_name(self) -> str:
        if self.options.task:
            which_task.check_name(self.options.task)
            return self.options.task
        fitting = which_task.fitting(self.options.data, self.stated)
        meant = which_task.meant(fitting)
        name = which_task.only(meant if len(meant) == 1 else fitting, self.options.data)
        others = " or ".join(f"--task={each}" for each in fitting if each != name)
        logger.info("The labels are for %s%s.", name, others and f". They also serve {others}")
        return name

    def _count_unlabelled(self, path: str) -> int:
        if self.task_name in _WITH_DETAILS:
            raise UserError(f"{self.task_name} cannot learn from --unlabelled. Remove it.")
        task, most_lost = self.task, self.config.task.max_unreadable_fraction
        found = unlabelled.read(path, task.splits.every(), task.resizing.pixel_range, most_lost)
        return len(found.records)
