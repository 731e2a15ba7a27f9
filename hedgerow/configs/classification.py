"""The keys of image classification."""

from typing import Annotated, Literal

from pydantic import Field

from hedgerow.configs import kinds
from hedgerow.configs.base import Config, OneOf, Role, config, tagged
from hedgerow.configs.models import Model
from hedgerow.configs.task import DataConfig, Losses, Mirroring, TaskConfig
from hedgerow.configs.values import Count, Fraction, NonNegative, ProperFraction
from hedgerow.errors import UserError

Share = Annotated[float, Field(gt=0, le=1)]
RandAugmentOp = Literal[
    "AutoContrast",
    "Equalize",
    "Invert",
    "Rotate",
    "Posterize",
    "Solarize",
    "SolarizeAdd",
    "Color",
    "Contrast",
    "Brightness",
    "Sharpness",
    "ShearX",
    "ShearY",
    "TranslateX",
    "TranslateY",
    "Cutout",
]


@config
class RandAugment(Config):
    """A few image operations, drawn at random."""

    num_layers: Count = 2
    """Operations on each image."""
    magnitude: Annotated[float, Field(ge=0, le=30)] = 10.0
    """Strength of the operations; 10 is the paper's full scale."""
    magnitude_std: NonNegative = 0.0
    """Deviation of the strength from one operation to the next."""
    cutout_const: NonNegative = 40.0
    """Half the side of the cut-out square at magnitude 10, in pixels."""
    translate_const: NonNegative = 10.0
    """The shift at magnitude 10, in pixels."""
    prob_to_apply: Fraction | None = None
    """Chance that a drawn operation is applied; by default always."""
    exclude_ops: list[RandAugmentOp] = []
    """Operations never to draw."""


@config
class AutoAugment(Config):
    """A short run of image operations, drawn from a learned list."""

    augmentation_name: Literal[
        "v0",
        "simple",
        "reduced_cifar10",
        "svhn",
        "reduced_imagenet",
        "panoptic_deeplab_policy",
        "vit",
        "deit3_three_augment",
    ] = "v0"
    """Which learned list to draw from."""
    cutout_const: NonNegative = 100.0
    """Half the side of the cut-out square at full strength, in pixels."""
    translate_const: NonNegative = 250.0
    """The shift at full strength, in pixels."""


@config
class RandomErasing(Config):
    """Fills a rectangle with noise."""

    probability: Fraction = 0.25
    """Chance that an image gets one."""
    min_area: Share = 0.02
    """Least share of the image that it covers."""
    max_area: Share = 1 / 3
    """Largest share of the image that it covers."""
    min_aspect: Share = 0.3
    """Least ratio of its short side to its long one."""

    def check(self) -> None:
        if self.min_area > self.max_area:
            raise UserError("min_area is above max_area. Swap them.")


class Augmentation(OneOf):
    """An augmentation policy; `type: null` for none."""

    choices = {"randaug": RandAugment, "autoaug": AutoAugment}
    optional = True


@config
class MixupAndCutmix(Config):
    """Blends or patches each image with another of its batch, and their labels likewise."""

    mixup_alpha: NonNegative = 0.8
    """Parameter of the beta distribution that mixup's share comes from; 0 turns mixup off."""
    cutmix_alpha: NonNegative = 1.0
    """Parameter of the beta distribution for cutmix's share; 0 turns cutmix off."""
    prob: Fraction = 1.0
    """Chance that an image is mixed."""
    switch_prob: Fraction = 0.5
    """Chance of cutmix, when both are on."""
    label_smoothing: ProperFraction = 0.1
    """Takes the place of `losses.label_smoothing` in training."""

    def check(self) -> None:
        if not self.mixup_alpha and not self.cutmix_alpha:
            raise UserError("both alphas are 0. Raise one, or set the block to null.")


@config
class ClassificationData(DataConfig):
    """Labelled images. The `aug_` keys, jitter and mixing act on training data only."""

    file_column: str = tagged("", Role.LAYOUT)
    """The CSV column that names the images, if its header does not tell."""
    label_column: str = tagged("", Role.LAYOUT)
    """The CSV column that holds the labels, if its header does not tell."""
    image_field_key: str = tagged("image/encoded", Role.LAYOUT)
    """The tfrecord feature that holds the image."""
    label_field_key: str = tagged("image/class/label", Role.LAYOUT)
    """The tfrecord feature that holds the label."""
    is_multilabel: bool = tagged(False, Role.LAYOUT | Role.MEANING)
    """Whether an image may have any number of labels. Every split follows `train_data`."""
    aug_crop: bool | Literal["auto"] = "auto"
    """Whether to crop: at random in training, else the centre. If not, the image is stretched.
    With `auto`, evaluation sees the whole image unless `center_crop_fraction` is set, and training
    crops unless the images are much longer than the input one way."""
    stretch_crops: bool | Literal["auto"] = "auto"
    """Whether a random crop has the image's shape, and not the input's, so that it is stretched as
    the whole image would be. With `auto`, unless evaluation crops."""
    crop_area_range: Annotated[list[Share], Field(min_length=2, max_length=2)] | None = None
    """Least and most of the image that a random crop covers. From the data unless stated."""
    quick_decoding: bool = True
    """Whether to decode each JPEG no finer than its crop needs, if the images are too many to keep
    in memory. That is faster, and resizes a little more coarsely than evaluation does."""
    aug_translate: ProperFraction = 0.0
    """Largest random shift, as a share of the side."""
    aug_rand_hflip: Mirroring = "auto"
    """Whether to mirror half the images; with `auto`, unless they are tiny, or a class is named
    left or right."""
    color_jitter: Fraction = 0.0
    """Largest relative change of brightness, contrast and saturation."""
    aug_type: Augmentation = Augmentation()
    three_augment: bool = False
    """Whether to make each image grey, solarized or blurred, as DeiT III does."""
    random_erasing: RandomErasing | None = None
    mixup_and_cutmix: MixupAndCutmix | None = None
    center_crop_fraction: Share | None = None
    """Share of the short side that evaluation keeps. From the data unless stated; test data,
    prediction and export follow `validation_data`."""

    def check(self) -> None:
        if self.crop_area_range and self.crop_area_range[0] > self.crop_area_range[1]:
            raise UserError("give crop_area_range as [least, most].")


@config
class ClassificationModel(Model):
    """A backbone, average pooling and a dense layer."""

    follow_the_weights = (*Model.follow_the_weights, "pool_every_block", "norm_activation.norm")

    dropout_rate: ProperFraction = 0.0
    """Dropout before the dense layer."""
    pool_every_block: bool = False
    """Whether the dense layer also sees the average inside each block of a `timm` backbone, from
    level 3 on. That makes `task.probe` far more accurate, and takes about 10 kB for each class."""
    add_head_batch_norm: bool = False
    """Whether batch norm comes before the pooling."""
    kernel_initializer: Literal[
        "small_normal",
        "fan_out_uniform",
        "random_uniform",
        "random_normal",
        "truncated_normal",
        "glorot_uniform",
        "he_normal",
        "zeros",
    ] = "small_normal"
    """The dense layer's first weights: a deviation of 0.01, EfficientNet's, or one of Keras'."""


@config
class ClassificationLosses(Losses):
    """Cross-entropy."""

    label_smoothing: ProperFraction = 0.0
    """Share of each label that is spread over all classes."""
    one_hot: bool = True
    """Whether labels are one-hot. As in Model Garden, they are smoothed only if so."""
    use_binary_cross_entropy: bool = False
    """Whether each class is judged alone, with no smoothing, and the loss is their mean."""


@config
class Evaluation(Config):
    """The figures besides accuracy."""

    top_k: Count = 5
    """The k of top-k accuracy."""


@config
class ImageClassificationConfig(TaskConfig):
    """One class for each image.

    Example:
        ImageClassificationConfig.parse({"train_data": {"input_path": "photos"}})
    """

    task_kind = kinds.CLASSIFICATION

    model: ClassificationModel = ClassificationModel()
    losses: ClassificationLosses = ClassificationLosses()
    train_data: ClassificationData = ClassificationData(global_batch_size=32)
    validation_data: ClassificationData = ClassificationData(split="validation", is_training=False)
    test_data: ClassificationData = ClassificationData(split="test", is_training=False)
    evaluation: Evaluation = tagged(Evaluation(), Role.DATA)

    def check(self) -> None:
        super().check()
        if self.differential_privacy_config and self.train_data.mixup_and_cutmix:
            raise UserError(
                "mixup and cutmix put one example into another's gradient, which voids the privacy "
                "guarantee. Set train_data.mixup_and_cutmix to null."
            )
        if self.probe and self.probe.steps:
            raise UserError("a classifier's probe is solved for, in no steps. Remove probe.steps.")
        if self.validation_data.is_multilabel and not self.train_data.is_multilabel:
            raise UserError("set is_multilabel under train_data, which the rest follow.")
        if self.train_data.is_multilabel and self.train_data.mixup_and_cutmix:
            raise UserError("mixing needs one label for each image. Set mixup_and_cutmix to null.")
        if self.test_data.center_crop_fraction or not self.test_data.aug_crop:
            raise UserError("set the crop under validation_data, which the rest follow.")
