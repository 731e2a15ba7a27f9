"""What a reader is asked to read."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from hedgerow.configs.kinds import Readers, Wanted
from hedgerow.data.readers import layout, user_files
from hedgerow.data.readers.layout import Tree
from hedgerow.data.records import WHOLE
from hedgerow.errors import some


@dataclasses.dataclass(frozen=True)
class Request:
    task: Readers
    params: Any
    """The task's `DataConfig`."""
    is_multilabel: bool = False
    wants: Wanted = "boxes"
    """What detection needs to know of each object. Its box is always given."""
    tree: Tree = dataclasses.field(default_factory=Tree)
    skips_outlines: bool = False
    """Whether to look for mask files only, since the objects are known to have no outlines."""

    @functools.cached_property
    def path(self) -> Path:
        return layout.existing(str(self.params.input_path))

    @functools.cached_property
    def image_dir(self) -> Path | None:
        return self.folder("image_dir")

    @property
    def wants_outlines(self) -> bool:
        return self.task == "segmentation" or self.wants == "masks"

    def source(self, split: str) -> str:
        """How messages refer to one split."""
        return str(self.path) if split == WHOLE else f"{self.path} ({split})"

    def folder(self, key: str) -> Path | None:
        """The folder that the config gives as `key`, if it does."""
        given = getattr(self.params, key, "")
        return layout.existing(given, key) if given else None

    def seen(self) -> str:
        """A sentence on the files that no reader knew, for the message that says so."""
        found = self.tree.files_below(self.path, *user_files.ANNOTATION_SUFFIXES)
        names = [file.name for file in found if user_files.is_annotation_name(file.name)]
        return f" It has {some(names, 3)}, empty or in another format." if names else ""

    def cure_for_missing(self, key: str = "image_dir") -> str:
        """What to do about a file that is not found. It never advises a key that is set."""
        if getattr(self.params, key, ""):
            return "Put it there, or remove what names it."
        return f"Add it or remove what names it, or give its folder as {key}."
