"""Decides when labels that hedgerow wrote, and that nobody has corrected, are read as data."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from hedgerow.data.readers import builtin, user_files
from hedgerow.data.readers.layout import Folder, Tree
from hedgerow.data.readers.request import Request
from hedgerow.io import outputs, storage

logger = logging.getLogger(__name__)


def revealed(request: Request) -> Request:
    """Returns `request` so that it sees such labels, if its path names them.

    A folder names them unless it has other labels too, which they must never replace.
    """
    given = request.params.input_path
    if not isinstance(given, str) or not given or given.startswith(builtin.SCHEME):
        return request
    path = storage.locate(given)
    home = path.parent if path.is_file() else path
    marks = (*outputs.MANIFESTS, outputs.PREDICTIONS)
    if not any((home / name).exists() for name in marks):
        return request
    if not (written := outputs.untouched_labels(home, [entry.name for entry in home.iterdir()])):
        return request
    others = list(Tree().walk(home))
    is_named = path.name in written if path != home else not _have_labels(others)
    if is_named and not (home / outputs.CONVERTED).exists():
        logger.warning("%s holds a model's predictions, which nobody has corrected.", path)
    if not is_named:
        # A labelling tool's export, saved beside the predicted file, needs the links to the images.
        has_images = any(folder.images for folder in others)
        written = set() if has_images else {Path(outputs.PREDICTED_LABELS).stem}
    return dataclasses.replace(request, tree=Tree({home / name for name in written}))


def _have_labels(folders: Sequence[Folder]) -> bool:
    """Whether there are annotation files, or folders that could be classes or hold masks."""
    has_files = any(user_files.is_annotation_name(name) for each in folders for name in each.files)
    return has_files or sum(bool(each.images) for each in folders) > 1
