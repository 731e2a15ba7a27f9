"""Writes a data set's labels in another format, as they will be learnt."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from pathlib import Path

from hedgerow.data import masks
from hedgerow.data.dataset import DataSet
from hedgerow.data.labels import MaskLabels
from hedgerow.data.members import SPLITS
from hedgerow.data.records import Mask, Record, Subset
from hedgerow.data.writers import image_files, registry
from hedgerow.data.writers.schema import ClassIds, Schema
from hedgerow.errors import UserError
from hedgerow.io import outputs
from hedgerow.io.output_folder import OutputFolder

logger = logging.getLogger(__name__)


def folder_for(label_format: str, output: Path) -> OutputFolder:
    """Returns the folder that a conversion to this format fills."""
    entries = registry.get(label_format).entries(SPLITS)
    return OutputFolder(output, "data", outputs.CONVERTED, entries)


def convert(data: DataSet, label_format: str, output: Path) -> list[Path]:
    """Writes each split's labels into `output`, and returns the files or folders to open."""
    found = ((split, data.get(data.given.params(split))) for split in SPLITS)
    subsets = {split: subset for split, subset in found if subset}
    folder = folder_for(label_format, output)
    _refuse_own_source(folder, subsets)
    schema = Schema(
        data.config.task_kind.name,
        data.class_names,
        next(iter(subsets.values())).skeleton,
        getattr(data.config.train_data, "is_multilabel", False),
        data.category_ids(),
    )
    splits = {split: _records(data, subset) for split, subset in subsets.items()}
    objects = (record.objects for own in splits.values() for record in own if record.objects)
    if difficult := sum(int(each.difficult.sum()) for each in objects):
        logger.warning(
            "%d difficult object(s) become ordinary ones, and will be scored.", difficult
        )
    with folder.filling():
        return registry.get(label_format).add_to(folder, schema, splits)


def _records(data: DataSet, subset: Subset) -> list[Record]:
    """Returns the readable records, with any masks as class ids."""
    records = [record for record in subset.records if record.name not in subset.unreadable]
    if not isinstance(labels := data.labels, MaskLabels):
        return records

    def with_ids(record: Record) -> Record:
        ids = ClassIds(functools.partial(labels.class_ids, record, data.class_names))
        return dataclasses.replace(record, mask=Mask(masks.mask_of(record).name, ids))

    return list(map(with_ids, records))


def _refuse_own_source(folder: OutputFolder, subsets: Mapping[str, Subset]) -> None:
    for subset in subsets.values():
        pictures = map(Path, filter(None, map(image_files.local_path, subset.records)))
        for file in (*(subset.origin.used if subset.origin else ()), *pictures):
            if folder.holds(file):
                raise UserError(
                    f"{file} is a part of the data, and would be replaced. Give another --output."
                )
