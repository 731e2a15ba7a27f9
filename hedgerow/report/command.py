"""Writes a run's report, or compares several runs."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

import tf_keras

from hedgerow.core.task import Task
from hedgerow.errors import UserError
from hedgerow.inference import exports
from hedgerow.io import files
from hedgerow.report import examples, page
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory, winning_run
from hedgerow.tasks import resolving
from hedgerow.tasks.image_task import ImageTask

logger = logging.getLogger(__name__)


def report(model_dirs: Sequence[Path], output: Path | None = None) -> Path:
    """Writes a run's page, or a comparison of several into `output`. Returns the page's path."""
    runs = [_scored_run(path) for path in dict.fromkeys(model_dirs)]
    if len(runs) > 1:
        return page.write_comparison(runs, (output or Path("hedgerow-report")) / page.FILE)
    if output is not None:
        raise UserError("one run's report lies in its own directory. Remove --output.")
    last = RunDirectory.finished(runs[0].path)
    task = resolving.task_of(last.config())
    return write(runs[0], task, opening.load_model(task, last.find_checkpoint()[1]))


def _scored_run(path: Path) -> RunDirectory:
    """Opens a run. For an output of `auto`, it first copies the export's figures into the run."""
    run = RunDirectory(winning_run(path))
    if run.path != path and (results := run.read_results()) and "validation" not in results:
        task = resolving.task_of(run.config())
        results["validation"] = (exports.report_of(path) or {})["checkpoint_validation"]
        with contextlib.suppress(UserError):  # Without its data, the page has no pictures.
            results["validation_digest"] = task.digest(task.config.validation_data)
        files.write_json(run.results, results)
    return run


def write(run: RunDirectory, task: Task, model: tf_keras.Model) -> Path:
    """Writes a run's page, with pictures of its hardest examples unless the run is private."""
    results, hardest = run.read_results(), []
    indices = results.get("validation", {}).get("hardest")
    if indices and isinstance(task, ImageTask) and "privacy" not in results:
        try:
            # `--mode=eval` may have scored other images than the run's own.
            if results.get("validation_digest") == task.digest(task.config.validation_data):
                codec = task.codec.tuned(results["validation"])
                hardest = examples.pictures(task, codec, model, indices)
        except (UserError, OSError) as error:
            logger.warning("The report has no pictures: %s", error)
    return page.write_run(run, hardest)
