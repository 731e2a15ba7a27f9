"""Reads the splits that the data has by itself, before anything is held out or left out."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterable

from hedgerow.configs.task import DataConfig, TaskConfig
from hedgerow.data import guesses, sources, unused_files
from hedgerow.data.members import SPLITS, TEST, TRAIN, VALIDATION, Part
from hedgerow.data.readers import tf_examples
from hedgerow.data.readers.request import Request
from hedgerow.data.readers.split_names import split_name
from hedgerow.data.records import WHOLE, Subset, UnlabelledError
from hedgerow.data.sources import Source
from hedgerow.data.which_task import Reading
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)

_PLACE_KEYS = ("input_path", "image_dir", "mask_path", "file_column", "label_column")
_FIELD_KEYS = ("tfds_split", "image_field_key", "label_field_key", "is_training")

_Read = Callable[[], Subset]


class GivenSplits:
    """The splits that a config's sources have. Each is read once, when it is asked for."""

    def __init__(self, config: TaskConfig) -> None:
        self._config = config
        self._sources: dict[str, list[Source]] = {}
        self._parts: dict[_Read, Part] = {}
        self._unlabelled: set[_Read] = set()

    def take_over(self, reading: Reading) -> None:
        """Reuses the data that was read to tell its task, and logs what its readers said."""
        if reading.sources:
            found = sources.with_named_splits(reading.sources)
            self._sources[_source_key(self._config.train_data)] = found
        for record in reading.log:
            logger.handle(record)

    def params(self, split: str) -> DataConfig:
        return getattr(self._config, f"{split}_data")

    def split_of(self, params: DataConfig) -> str | None:
        """Tells which of the config's splits `params` describes, if any."""
        own = (split for split in SPLITS if self.params(split) is params)
        same = (split for split in SPLITS if _part_key(self.params(split)) == _part_key(params))
        return next(own, None) or next(same, None)

    def parts(self, split: str) -> list[Part]:
        """Returns what each source has of one of the config's splits."""
        return self.parts_at(self.params(split))

    def parts_at(self, params: DataConfig) -> list[Part]:
        """Returns the parts that `params` names. With no path, they are in the training data's."""
        wanted, training = split_name(params.split) or params.split, self._config.train_data
        if params.input_path:
            fitting = (s for s in self._at(params) if s.split in (None, wanted) or wanted == WHOLE)
            return [self._part(each, _chosen(each, params), params) for each in fitting]
        if params.is_training or not training.input_path:
            return []
        having = [source for source in self._at(training) if wanted in source.parts]
        usual = VALIDATION if params == self._config.validation_data else TEST
        if not having and wanted not in (usual, VALIDATION):
            raise UserError(f"{_named(training)} has no {params.split} split. Remove `split`.")
        # A split that only repeats the training data is none.
        having = [
            each
            for each in having
            if each.split or each.parts[wanted] is not _chosen(each, training)
        ]
        read = self._if_labelled if wanted == TEST else self._part
        return list(filter(None, (read(each, each.parts[wanted], training) for each in having)))

    def has_several_sources(self) -> bool:
        """Whether the training data has several sources. It may be absent from this machine."""
        training = self._config.train_data
        with contextlib.suppress(UserError):
            return bool(training.input_path) and len(self._at(training)) > 1
        return not isinstance(training.input_path, str)

    def warn_of_unused_files(self, also_used: Iterable[str]) -> None:
        """Warns of the files among the data that none of the parts read so far has used.

        Raises:
            UserError: If some seem to be labels that would change what is learnt.
        """
        stated = (getattr(self._config, key, None) for key in ("color_table", "annotation_file"))
        subsets = [part.subset for part in self._parts.values()]
        path = self.params(TRAIN).input_path
        tops = (
            [sources.home_of(path)] if isinstance(path, str) and self.has_several_sources() else []
        )
        unused = unused_files.find(subsets, tops, [*filter(None, stated), *also_used])
        guesses.check(unused_files.guesses_about_labels(subsets, unused), self._config.confirm)
        unused_files.warn(unused)

    def _at(self, params: DataConfig) -> list[Source]:
        key = _source_key(params)
        if key not in self._sources:
            self._sources[key] = self._find(params)
        return self._sources[key]

    def _find(self, params: DataConfig) -> list[Source]:
        config = self._config
        readers, wants = config.task_kind.readers, config.task_kind.wants
        is_multilabel = getattr(config.train_data, "is_multilabel", False)
        request = Request(readers, params, is_multilabel, wants, confirmed=config.confirm)
        if annotations := getattr(config, "annotation_file", None):
            if not config.validation_data.input_path:
                raise UserError(
                    "task.annotation_file needs task.validation_data.input_path. Set both."
                )
            if params == config.validation_data:
                parts = tf_examples.with_annotation_file(request, annotations)
                return [Source(_named(params), sources.home_of(annotations), parts)]
        found = sources.find_labelled(request, config.class_names)
        # Each path that is listed for scoring is scored, whatever it is called.
        is_listed = not (params.is_training or isinstance(params.input_path, str))
        return found if is_listed else sources.with_named_splits(found)

    def _part(self, source: Source, read: _Read, params: DataConfig) -> Part:
        if read not in self._parts:
            subset = read()
            subset.report_unreadable(self._config.max_unreadable_fraction)
            if not subset.records:
                raise UserError(f"{subset.source} holds no examples. Give a path that does.")
            self._check_guesses(subset)

            def leading() -> Subset:
                return self._part(source, _chosen(source, params), params).subset

            self._parts[read] = Part(subset, self._number(source), source.home, leading)
        return self._parts[read]

    def _check_guesses(self, subset: Subset) -> None:
        noted = subset.origin.guesses if subset.origin else []
        guesses.check([*noted, *guesses.about_empty_images(subset)], self._config.confirm)
        # The splits of a source share the list.
        noted.clear()

    def _number(self, source: Source) -> int:
        """Numbers the sources in the order that they were opened. Training's come first."""
        every = [each for found in self._sources.values() for each in found]
        return next(number for number, each in enumerate(every) if each is source)

    def _if_labelled(self, source: Source, read: _Read, params: DataConfig) -> Part | None:
        """Reads test data, or warns and returns None if it has no labels, as in a contest."""
        if read in self._unlabelled:
            return None
        try:
            subset = read()
            objects = [record.objects for record in subset.records]
            if objects and all(each is not None and not len(each.boxes) for each in objects):
                raise UnlabelledError(f"{subset.source} has no boxes", "Label its images.")
        except UnlabelledError as error:
            logger.warning("The test data is not used: %s.", error.cause)
            self._unlabelled.add(read)
            return None
        return self._part(source, read, params)


def _chosen(source: Source, params: DataConfig) -> _Read:
    """Returns the function that reads the part of `source` that `params` names."""
    wanted = split_name(params.split) or params.split
    if (source.split or len(source.parts) == 1) and wanted in SPLITS:
        return next(iter(source.parts.values()))
    if wanted not in source.parts:
        raise UserError(
            f"{source.path} has no {params.split} split; it has "
            f"{some(name for name in source.parts if name != WHOLE) or 'no splits'}. "
            "Name one in the `split` key beside that input_path."
        )
    return source.parts[wanted]


def _named(params: DataConfig) -> str:
    return params.input_path if isinstance(params.input_path, str) else some(params.input_path)


def _source_key(params: DataConfig) -> str:
    return json.dumps([getattr(params, name, None) for name in (*_PLACE_KEYS, *_FIELD_KEYS)])


def _part_key(params: DataConfig) -> tuple[str, str]:
    return _source_key(params), split_name(params.split) or params.split
