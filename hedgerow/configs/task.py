"""What every task's config has."""

import collections
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator

from hedgerow.configs import kinds
from hedgerow.configs.base import Config, ConfigError, Key, Role, config, tagged
from hedgerow.configs.models import Model
from hedgerow.configs.privacy import DifferentialPrivacy
from hedgerow.configs.values import (
    Count,
    Fraction,
    Level,
    Location,
    NonNegative,
    Positive,
    ProperFraction,
    Unset,
    Whole,
)
from hedgerow.errors import UserError, some, suggest

Module = Literal["all", "backbone", "decoder", "head"]
Mirroring = bool | Literal["auto"]
GuessName = Literal[
    "empty_images_are_background",
    "xy_is_top_left",
    "angles_are_radians",
    "columns_are_classes",
    "rows_are_outlines",
    "images_match_labels",
    "splits_may_mix",
    "mask_values_are_ids",
    "mask_values_are_objects",
    "labels_are_upright",
    "imported_model_matches",
    "label_files_are_unused",
    "boxes_are_as_written",
]

KERAS_FILES = (".keras", ".h5", ".hdf5")

_TECHNIQUES: dict[str, Any] = {}


@config
class TechniqueConfig(Config):
    """An entry of `task.techniques`. A subclass states the `type` that selects it.

    Example:
        @hedgerow.config
        class ClampConfig(hedgerow.TechniqueConfig):
            type = "clamp"
            limit: float = 0.5
    """

    type: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "type" in vars(cls) and _TECHNIQUES.setdefault(cls.type, cls) is not cls:
            raise UserError(f"there is already a technique named {cls.type}. Choose another.")

    @classmethod
    def parse(cls, values: Mapping[str, Any], at: Key = ()) -> Self:
        keys = dict(values)
        name = str(keys.pop("type", None))
        if name not in _TECHNIQUES:
            key = (*at, "type")
            raise ConfigError(
                f"unknown {'.'.join(key)} {name!r}. {suggest(name, _TECHNIQUES)}", key
            )
        return _TECHNIQUES[name]().override(keys, at)

    def items(self) -> Iterator[tuple[str, Any]]:
        yield "type", self.type
        yield from super().items()

    @property
    def needs_every_layer(self) -> bool:
        """Whether the layers that `task.freeze_to_level` would freeze must train too."""
        return True


@config
class DataConfig(Config):
    """Where one split of the data lies, and how it is batched."""

    gives_way = (("gpu_batch_size", "global_batch_size"),)

    input_path: Annotated[Location | list[Location], BeforeValidator(lambda path: path or "")] = (
        tagged("", Role.PLACE)
    )
    """A folder, an annotation or list file, a glob of tfrecords, or a list of any of those. Left
    empty, validation and test data are looked for in the training data's path."""
    image_dir: Location = tagged("", Role.PLACE | Role.LAYOUT)
    """Where the images lie, if not beside the file that names them."""
    split: str = tagged("train", Role.LAYOUT)
    """Which part to take of a path that holds several."""
    tfds_name: str = tagged("", Role.PLACE)
    """A data set that TensorFlow Datasets has prepared on disk, in place of `input_path`."""
    tfds_split: str = tagged("", Role.PLACE)
    """That data set's split, in place of `split`."""
    tfds_data_dir: Location = tagged("", Role.PLACE)
    """Where such data sets lie; by default TFDS_DATA_DIR or ~/tensorflow_datasets."""
    global_batch_size: Annotated[Count | None, Unset] = tagged(None, Role.RECIPE)
    """Examples in a step, over all replicas. Validation and test default to training's."""
    gpu_batch_size: Count | None = tagged(None, Role.RECIPE)
    """Takes that key's place on a GPU, unless the run is private or would get fewer steps, as when
    its epochs are stated. Setting `global_batch_size` unsets it."""
    micro_batch_size: Count | None = tagged(None, Role.RECIPE)
    """Examples that a replica works on at a time in training; their gradients are added up. By
    default all of its share, or under differential privacy as many as fit."""
    is_training: bool = True
    """Whether to shuffle, augment and repeat."""


@config
class UnlabelledData(Config):
    """Images with no labels, which a teacher labels."""

    input_path: Annotated[Location, BeforeValidator(lambda path: path or "")] = tagged(
        "", Role.PLACE | Role.RECIPE
    )
    """A folder of them, at any depth. Without a distillation, DINOv2 becomes the teacher."""
    leave_out: Literal["related", "copies"] = "related"
    """Which of them are not used: only the copies of labelled images, or also those that belong
    with a validation or test image, such as its crops and the frames next to it."""


@config
class Jitter(Config):
    """Random changes to a training image that its mask or boxes follow."""

    aug_scale_min: Positive = tagged(1.0, Role.RECIPE)
    """Least random scale, relative to the one that fits the image to the input."""
    aug_scale_max: Positive = tagged(1.0, Role.RECIPE)
    """Largest random scale."""
    aug_rand_hflip: Mirroring = False
    """Whether to mirror half the images; with `auto`, unless that changes what a class means."""
    swap_sided_classes: bool = True
    """Whether classes such as `left_door` and `right_door` swap in a mirrored image."""
    aug_rand_vflip: bool = False
    """Whether to turn half the images upside down."""
    color_jitter: Fraction = 0.0
    """Largest relative change of brightness, contrast and saturation."""

    def check(self) -> None:
        if self.aug_scale_min > self.aug_scale_max:
            raise UserError("aug_scale_min is above aug_scale_max. Swap them.")


@config
class Losses(Config):
    """The keys of every task's loss."""

    l2_weight_decay: NonNegative = 0.0
    """Adds half this times the kernels' sum of squares to the loss."""
    loss_weight: Positive = 1.0
    """Scales the task's losses, and the weight decay too."""


@config
class Sizing(Config):
    """Bounds on the input's size and the run's length, where the data decides them."""

    gives_way = ("gpu_factor", "training_pixels"), ("gpu_factor", "max_epochs")

    min_area: Count = 128 * 128
    """Fewest pixels of the input. Tiny images may get fewer."""
    max_area: Count = 224 * 224
    """Most pixels of the input."""
    training_pixels: Positive = 4.3e8
    """Pixels to train on in all. So larger data sets and inputs get fewer epochs."""
    max_epochs: Count = 30
    """Most passes over the data."""
    gpu_factor: Count = 1
    """How many times those epochs a GPU trains for, unless the run is private. Setting
    `training_pixels` or `max_epochs` resets it."""

    def check(self) -> None:
        if self.min_area > self.max_area:
            raise UserError("min_area is above max_area. Swap them.")


@config
class Probe(Config):
    """Fits the head to cached features of the frozen backbone, before the first step.

    A head that comes whole from an earlier run is kept.
    """

    images: Count = 2400
    """Most images that the backbone is run on, counting mirrored and augmented views. Each training
    image gives two views at most."""
    steps: Count | None = None
    """Steps that train a decoder and head on those, by default 800. A classifier takes none, since
    its last layer is solved for."""


@config
class TaskConfig(Config):
    """A model, its data and its loss.

    Example:
        @hedgerow.config
        class LineConfig(hedgerow.TaskConfig):
            slope: float = 2.0
    """

    task_kind: ClassVar[kinds.TaskKind]
    """Stated by the config of a task whose images hedgerow reads."""
    # A start that the user has named is never replaced.
    gives_way = (("fallback_checkpoint", "init_checkpoint"),)

    model: Model = Model()
    losses: Losses = Losses()
    train_data: DataConfig = tagged(DataConfig(global_batch_size=32), Role.DATA)
    validation_data: DataConfig = tagged(
        DataConfig(split="validation", is_training=False), Role.DATA
    )
    test_data: DataConfig = tagged(DataConfig(split="test", is_training=False), Role.DATA)
    unlabelled_data: UnlabelledData = UnlabelledData()
    sizing: Sizing = Sizing()
    validation_fraction: ProperFraction = tagged(0.1, Role.DATA)
    """Share of the training data to hold out when there is no validation data."""
    validation_seed: Whole = tagged(0, Role.DATA)
    """Picks the hold-out. Apart from `runtime.seed`, so that runs are scored on the same images."""
    group_by: Annotated[str, BeforeValidator(lambda rule: rule or "none")] = tagged(
        "auto", Role.MEANING
    )
    """Which images stay in one split. `auto` finds copies, augmented siblings, bursts and videos.
    `folder`, a column's name or a regular expression on the file's name adds groups of your own,
    such as patients. `none` compares no images."""
    confirm: list[GuessName] = tagged([], Role.LAYOUT)
    """The guesses about the labels that you have checked. hedgerow stops at any other that the data
    cannot settle, and names it."""
    split_from: Annotated[Location | None, Unset] = tagged(None, Role.DATA | Role.DERIVED)
    """A run, or the output of `hedgerow data`, whose split to use as it is. Images that it does
    not list are not used."""
    max_unreadable_fraction: ProperFraction = tagged(0.01, Role.DATA)
    """Share of a split's images that may be skipped as unreadable. One image always may."""
    class_names: list[str] | None = tagged(None, Role.MEANING | Role.DERIVED)
    """The classes, in the order of the model's outputs. From the data unless stated."""
    init_checkpoint: Annotated[Location | None, Unset] = tagged(None, Role.BACKBONE)
    """Weights to start from: a run directory, a checkpoint, `hf://NAME`, `hf://NAME@REVISION`, a
    local copy's folder or safetensors file, or a whole detector such as `yolox_nano`, by its name
    or its ONNX file. Published weights choose the backbone."""
    fallback_checkpoint: Annotated[Location | None, Unset] = None
    """Weights to start from if the detector that `init_checkpoint` names cannot be downloaded, or
    does not fit the stated model. Setting `init_checkpoint` unsets it."""
    init_checkpoint_modules: Module | list[Module] = tagged("all", Role.NETWORK)
    """The parts of the model to take from `init_checkpoint`."""
    probe: Probe | None = tagged(None, Role.NETWORK)
    freeze_backbone: bool = False
    """Whether the backbone's weights and statistics stay as they start."""
    freeze_to_level: Level | None = None
    """Freezes only the backbone's layers of this level and finer; level n has a stride of 2 to
    the n. They cost the most to train and gain the least. None is frozen without
    `init_checkpoint`, or with `techniques`, after which every layer must be free to recover. A
    distillation that stores its answers is no such technique."""
    backbone_rate_factor: Fraction = 1.0
    """Share of the learning rate that the backbone trains at, so that it keeps what
    `init_checkpoint` taught it. Without that, it trains at the whole rate."""
    techniques: list[TechniqueConfig] = tagged([], Role.NETWORK)
    """What changes training, in order."""
    differential_privacy_config: DifferentialPrivacy | None = tagged(None, Role.LENGTH)

    def __init_subclass__(cls) -> None:
        if isinstance(kind := vars(cls).get("task_kind"), kinds.TaskKind):
            kinds.register(kind)

    @property
    def task_name(self) -> str:
        """The name of the `task_kind`, or nothing for a task that reads its own data."""
        return self.task_kind.name if hasattr(self, "task_kind") else ""

    def override(self, values: Mapping[str, Any], at: Key = ()) -> Self:
        super().override(values, at)
        if self.model.from_file and str(values.get("init_checkpoint")).startswith("hf://"):
            raise ConfigError(
                "model.from_file has weights of its own. Remove init_checkpoint.",
                (*at, "init_checkpoint"),
            )
        self.start_from_file()
        return self

    def start_from_file(self) -> None:
        """Sets `init_checkpoint` to `model.from_file`, unless it names a run or a checkpoint."""
        source = self.init_checkpoint or "hf://"
        if self.model.from_file and (source.startswith("hf://") or source.endswith(KERAS_FILES)):
            self.init_checkpoint = self.model.from_file

    def check(self) -> None:
        if self.model.pixel_order != "rgb" and not self.model.from_file:
            raise UserError("model.pixel_order acts only with model.from_file. Remove it.")
        if self.probe and self.differential_privacy_config:
            raise UserError("probe would fit the head without privacy. Set it to null.")
        if self.train_data.global_batch_size is None:
            raise UserError("set train_data.global_batch_size.")
        if self.validation_data.is_training or self.test_data.is_training:
            raise UserError("validation and test data must have is_training: false.")
        if not self.train_data.is_training:
            raise UserError("train_data must have is_training: true.")
        for split in ("validation_data", "test_data"):
            params = getattr(self, split)
            for key in ("image_dir", "mask_path", "file_column", "label_column"):
                if getattr(params, key, "") and not params.input_path:
                    raise UserError(f"{split} has {key}, but has no input_path. Add one.")
            for key in ("micro_batch_size", "gpu_batch_size"):
                if getattr(params, key):
                    raise UserError(f"{split}.{key} acts only on train_data. Remove it.")
        if self.class_names is None:
            return
        if twice := [name for name, n in collections.Counter(self.class_names).items() if n > 1]:
            raise UserError(f"class_names has {some(twice)} more than once. Rename or remove one.")
        if not self.class_names or self.model.num_classes not in (None, len(self.class_names)):
            raise UserError(
                f"there are {len(self.class_names)} class_names, but model.num_classes is "
                f"{self.model.num_classes}. Set one of them to null."
            )
