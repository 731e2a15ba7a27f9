"""Asks a teacher about every image once, and keeps its answers in the run's folder."""

import collections
import contextlib
import contextvars
import dataclasses
import io
import itertools
import logging
import os
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hedgerow import versions
from hedgerow.data import digests
from hedgerow.data.records import Record, Subset
from hedgerow.errors import UserError
from hedgerow.feed.pseudo_labels import Student
from hedgerow.io import files
from hedgerow.teaching.teachers import Labeller

logger = logging.getLogger(__name__)

FILE = "teacher_answers.npz"
UNSCORED = -1.0


@dataclasses.dataclass(frozen=True)
class Answers:
    """A teacher's encoded pseudo-labels."""

    by_image: dict[str, bytes]
    """Only those that the teacher is sure of: by digest, or by path in an older file."""
    score: float
    """The teacher's main metric on validation data, or `UNSCORED` if there is none."""
    seconds: float = 0.0
    """How long the teacher took, if it was asked in this process."""

    @classmethod
    def ask(cls, teacher: Labeller, task: Student, min_confidence: float | None) -> "Answers":
        """Scores the teacher, and has it label the training and the unlabelled images."""
        started = time.monotonic()
        score, records, form = _score(teacher, task), _images(task), task.pseudo_label_format
        results = teacher(records)
        answers = ((_key(r), form.encode(r, result, min_confidence)) for r, result in results)
        sure = {name: answer for name, answer in answers if answer is not None}
        if not sure:
            raise UserError(
                f"the teacher is sure of none of the {len(records)} images. Lower the "
                "distillation's min_confidence, or give a better teacher."
            )
        logger.info("The teacher is sure of %d of %d images.", len(sure), len(records))
        return cls(sure, score, time.monotonic() - started)

    @classmethod
    def read(cls, path: Path) -> "Answers":
        try:
            with path.open("rb") as file, np.load(file) as stored:
                versions.ANSWERS.upgrade({versions.KEY: int(stored[versions.KEY])}, path)
                names = stored["names"].tobytes().decode(errors="surrogateescape").split("\0")
                joined, spans = stored["answers"].tobytes(), itertools.pairwise(stored["bounds"])
                answers = (joined[start:end] for start, end in spans)
                return cls(dict(zip(names, answers, strict=True)), float(stored["score"]))
        except UserError:
            raise
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(
                f"{path} cannot be read ({error}). Delete it, and the teacher is asked again."
            ) from None

    def write(self, path: Path) -> None:
        names = "\0".join(self.by_image).encode(errors="surrogateescape")
        arrays = {
            "names": np.frombuffer(names, np.uint8),
            "answers": np.frombuffer(b"".join(self.by_image.values()), np.uint8),
            "bounds": np.cumsum([0, *map(len, self.by_image.values())]),
            "score": self.score,
        }
        # A zip archive goes back to fill in its headers, which a file in a bucket cannot.
        packed = io.BytesIO()
        np.savez_compressed(packed, **versions.ANSWERS.stamp(arrays))
        with files.writing(path), files.replacing(path) as draft:
            draft.write_bytes(packed.getvalue())

    def dataset(self, task: Student) -> Subset:
        """The images with the teacher's labels."""
        form, labelled, found = task.pseudo_label_format, [], set()
        records = _images(task)
        older = _old_paths([key for key in self.by_image if "/" in key], [r.name for r in records])
        for record in records:
            key = older.get(record.name) or _key(record)
            if key in self.by_image:
                labelled.append(form.decode(record, self.by_image[key]))
                found.add(key)
        if gone := len(self.by_image) - len(found):
            logger.warning("Going on without %d image(s) that are gone.", gone)
        if not labelled:
            raise UserError(
                f"{FILE} is of other images. Delete it, and the teacher is asked again."
            )
        sequential = task.dataset(task.config.train_data).sequential
        return Subset("the teacher's images", [*labelled], sequential=sequential)


_shared = contextvars.ContextVar[dict[str, Answers]]("answers")


@contextlib.contextmanager
def shared() -> Iterator[None]:
    """Lets the runs within a `with` block reuse each teacher's answers, so that it is asked once.

    The caller must give those runs the same images and the same `min_confidence`.
    """
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def given_so_far() -> dict[str, Answers]:
    """The answers that runs share, by teacher. Outside `shared`, nothing put here is kept."""
    return _shared.get({})


def _key(record: Record) -> str:
    return digests.of_image(record.image)


def _old_paths(stored: list[str], names: list[str]) -> dict[str, str]:
    """Gives the `stored` paths by where they lie now, since their folder may have moved.

    That is the folder among `names` that has any of them and whose path ends most like their own.
    """
    home = _common_start(stored).rpartition("/")[0]
    tails = {path.removeprefix(home): path for path in stored}
    places = ((name[:at], name[at:]) for name in names for at, c in enumerate(name) if c == "/")
    homes = collections.Counter(folder for folder, tail in places if tail in tails)
    likeness = {new: len(_common_start([new[::-1], home[::-1]])) for new in homes}
    now = max(homes, key=lambda new: (likeness[new], homes[new]), default=home)
    return {now + tail: path for tail, path in tails.items()}


def _common_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 - `commonpath` would mangle a bucket's `://`.


def _images(task: Student) -> list[Record]:
    splits = task.dataset(task.config.train_data), task.inputs.unlabelled
    return [record for split in splits if split for record in split.records]


def _score(teacher: Labeller, task: Student) -> float:
    params = task.config.validation_data
    if not task.has_data(params) or (scorer := task.build_scorer(params)) is None:
        return UNSCORED
    records: Sequence[Record] = task.dataset(params).records
    places, form = {record: place for place, record in enumerate(records)}, task.pseudo_label_format
    for record, result in teacher(records):
        scorer.add(places[record], form.prediction(record, result))
    score = scorer.result(scorer.rows())[task.main_metric]
    if score is None:
        return UNSCORED
    logger.info("The teacher's %s on validation data is %.4f.", task.main_metric, score)
    return score
