"""A mobile network for the run's task, data and classes, which the run can teach."""

import math
import re
from pathlib import Path

from hedgerow.configs import exp_factory, overrides
from hedgerow.configs.classification import ImageClassificationConfig
from hedgerow.configs.detection import AnchorFreeConfig, RetinaNetConfig
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.segmentation import SemanticSegmentationConfig
from hedgerow.export import formats
from hedgerow.export.serving import Serving
from hedgerow.graph import cost, folding
from hedgerow.tasks import resolving

_STARTERS = {
    ImageClassificationConfig: "mobile_classification",
    SemanticSegmentationConfig: "mobile_segmentation",
    RetinaNetConfig: "mobile_detection",
    AnchorFreeConfig: "mobile_detection",
}
# The keys that say what the data is and what may be done to it. The rest are the starter's.
_OF_THE_DATA = re.compile(
    r"(validation|test)_|group_by|split_from|class_names|mask_values|color_table|annotation_file"
    r"|max_unreadable|evaluation\.|losses\.ignore_|model\.(num_classes|input_size|pixel_range)"
    r"|train_data\.(?!(global|micro)_batch_size|parser\.(mosaic|crop_size|rare_class_share)"
    r"|(parser\.)?aug_scale_)"
)
_STRIDE = 32


def config_for(original: ExperimentConfig) -> ExperimentConfig | None:
    """The mobile starter on the run's data, if there is one for the task."""
    name, size = _STARTERS.get(type(original.task)), original.task.model.input_size
    # The starters' weights are for colour images, and for maps of at least a few cells.
    if name is None or size is None or size[2] != 3 or min(size[:2]) < _STRIDE:
        return None
    config = exp_factory.get_exp_config(name)
    known = overrides.unnest(config.task.as_dict())
    theirs = overrides.unnest(original.task.as_dict()).items()
    kept = {key: value for key, value in theirs if key in known and _OF_THE_DATA.match(key)}
    config.task.override(overrides.nest(kept))
    config.task.model.input_size = [*size_at(size, 1), 3]
    config.runtime = original.runtime.replace()
    return config


def size_at(size: list[int], cost_reduction: float) -> tuple[int, int]:
    """The height and width at which the student costs so many times less than at `size`."""
    cells = (max(1, round(side / math.sqrt(cost_reduction) / _STRIDE)) for side in size[:2])
    return _STRIDE * next(cells), _STRIDE * next(cells)


def write_untrained(
    config: ExperimentConfig, most_macs: float, format_name: str, folder: Path
) -> Path | None:
    """A float file that is as fast and as large as the student's will be, unless it is too big."""
    task = resolving.as_image_task(resolving.task_of(config))
    model, file_format = task.build_model(), formats.get(format_name)
    if cost.totals(cost.by_layer(model))["macs"] > most_macs:
        return None
    shape = file_format.default_batch, *model.input_shape[1:]
    file_format.write(Serving(folding.fold(model), task.decode, shape), folder / file_format.file)
    return folder / file_format.file
