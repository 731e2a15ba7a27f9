"""Exports a checkpoint, and runs the file in its real runtime before calling it good."""

import dataclasses
import functools
import io
import itertools
import logging
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow import processor
from hedgerow.configs import loading
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.export import CALIBRATIONS, ExportOptions
from hedgerow.core.privacy import LEDGER
from hedgerow.errors import RunError, UserError
from hedgerow.export import directory, formats
from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import INPUT, Serving
from hedgerow.graph import cost, folding, rounding
from hedgerow.inference.runtimes import timing
from hedgerow.inference.runtimes.runtime import Runtime
from hedgerow.io import files
from hedgerow.privacy import ledger
from hedgerow.runs import checkpoints, notes, opening, weights
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks.image_task import ImageTask
from hedgerow.workflows import predictors, resolving
from hedgerow.workflows.export_images import ExportImages
from hedgerow.workflows.predictors import Predictor

logger = logging.getLogger(__name__)

DEFAULT_MAX_DROP = 2.0
_SAMPLES = 3
_LAYERS_TO_BLAME = 5

Report = dict[str, Any]


def export(
    model_dir: Path,
    output: Path,
    options: ExportOptions,
    overrides: Sequence[str] = (),
    checkpoint: str | None = None,
) -> Report:
    """Writes the export's folder, and returns what its `report.json` holds."""
    run = RunDirectory.finished(model_dir)
    config = run.config(overrides)
    step, prefix = run.find_checkpoint(checkpoint)
    directory.check_replaceable(output, run.path)
    task = resolving.as_image_task(resolving.task_of(config))
    if not task.has_data(config.task.validation_data):
        raise UserError(
            "an export is checked on validation data, and this run has none. Pass "
            "--params_override=task.validation_data.input_path=PATH."
        )
    privacy = ledger.report(prefix)
    images = ExportImages(task, options, is_private=bool(privacy))
    job = _Export(config, task, opening.load_model(task, prefix), options, images)
    with directory.replacing(output) as draft:
        files.write_text(draft / "params.yaml", loading.dump(config))
        files.write_text(draft / "labels.txt", "".join(f"{name}\n" for name in task.class_names))
        if options.format == "weights":
            predictor, stored = job.write_weights(prefix, step, draft)
        else:
            predictor, stored = job.write_model(draft)
        report = {
            "format_version": directory.FORMAT_VERSION,
            "format": options.format,
            "precision": options.precision,
            "experiment": config.experiment,
            "step": step,
            "weights_sha256": weights.sha256(job.model),
            **privacy,
            **_sizes(stored),
            **job.check(predictor),
            **job.measure_speed(predictor.runtime),
            **job.write_samples(predictor.runtime, draft),
            "files": directory.list_files(draft),
        }
        files.write_json(draft / directory.REPORT, report)
    return report


def worst_layers(
    model_dir: Path, options: ExportOptions, overrides: Sequence[str] = ()
) -> list[str]:
    """The layers that int8 harms, the worst first."""
    run = RunDirectory.finished(model_dir)
    task, prefix = (
        resolving.as_image_task(resolving.task_of(run.config(overrides))),
        run.find_checkpoint()[1],
    )
    images = ExportImages(task, options, is_private=bool(ledger.report(prefix)))
    int8 = Int8Model(opening.load_model(task, prefix), images.calibration(), CALIBRATIONS[0])
    return [
        name
        for name, _ in int8.worst_layers(np.stack(list(itertools.islice(images.calibration(), 2))))
    ]


@dataclasses.dataclass
class _Export:
    config: ExperimentConfig
    task: ImageTask
    model: tf_keras.Model
    options: ExportOptions
    images: ExportImages
    int8: Int8Model | None = None

    def write_model(self, folder: Path) -> tuple[Predictor, list[Path]]:
        options, file_format = self.options, formats.get(self.options.format)
        if options.raw_outputs:
            np.save(folder / "anchors.npy", self.task.raw_anchors())
        if options.precision == "int8":
            method = options.calibration or CALIBRATIONS[0]
            self.int8 = Int8Model(
                self.model, self.images.calibration(), method, options.float_layers
            )
            asked = options.calibration or options.calibration_images or options.calibration_data
            if asked and not self.int8.is_calibrated:
                logger.warning("Training has set every range, so nothing is calibrated.")
        logger.info("Converting to %s in %s.", options.format, options.precision)
        path = folder / file_format.file
        file_format.write(self._serving(options.precision), path)
        predictor = Predictor(self.task, file_format.load(path, 1), options.raw_outputs)
        return predictor, [file for file in (path, *path.rglob("*")) if file.is_file()]

    def write_weights(self, prefix: Path, step: int, folder: Path) -> tuple[Predictor, list[Path]]:
        values = {
            name: tf.Variable(value) for name, value in checkpoints.read_weights(prefix).items()
        }
        shelf = checkpoints.Checkpoints(folder)
        spent = notes.read(prefix, LEDGER)
        more = {LEDGER: notes.Notes(**spent)} if spent else {}
        shelf.save(tf.train.Checkpoint(weights=values, **more), step)
        reloaded = opening.load_model(self.task, shelf.prefix(step))
        return predictors.of_model(self.task, reloaded), sorted(folder.glob("ckpt-*"))

    def check(self, predictor: Predictor) -> Report:
        """Scores the file and the checkpoint alike, and refuses too large a drop."""
        params, metric = self.config.task.validation_data, self.task.main_metric
        logger.info("Scoring the export and the checkpoint on the validation data.")
        before = predictors.of_model(self.task, self.model).score(params)
        after = predictor.score(params)
        drop = round(100 * (before[metric] - after[metric]), 6)
        limit = self.options.max_drop
        if limit is None:
            # On a small set, one example that flips is more than two points.
            limit = max(DEFAULT_MAX_DROP, round(100 / after["examples"] + 0.005, 2))
        if drop > limit:
            raise RunError(
                f"the export's {metric} is {after[metric]:.4f} and the checkpoint's "
                f"{before[metric]:.4f}: a drop of {drop:.2f} points, where {limit:g} are allowed. "
                f"Nothing was written. {self._advice()}"
            )
        checked = {"main_metric": metric, "drop": drop, "max_drop": limit}
        return {**checked, "validation": after, "checkpoint_validation": before}

    def measure_speed(self, runtime: Runtime) -> Report:
        """The latency on one thread, and for int8 that of the same file in float32."""
        runtimes, file_format = [runtime], formats.get(self.options.format)
        with tempfile.TemporaryDirectory() as scratch:
            if self.int8 is not None:
                file_format.write(self._serving("float32"), Path(scratch, file_format.file))
                runtimes.append(file_format.load(Path(scratch, file_format.file), 1))
            pixels = self.images.validation(runtime.shape[0] or 1)
            calls = [functools.partial(each.invoke, pixels.astype(each.dtype)) for each in runtimes]
            own, *others = (latency.median_ms for latency in timing.latencies(calls))
        report: Report = {
            "latency_ms": own,
            "threads": runtime.threads,
            "processor": processor.describe(),
        }
        report["notes"] = []
        for in_float in others:
            report["float32_latency_ms"] = in_float
            if own >= in_float:
                report["notes"].append(
                    f"int8 is not faster than float32 on this machine ({own:.3g} ms against "
                    f"{in_float:.3g} ms). Time both on the device that will run them."
                )
        return report

    def write_samples(self, runtime: Runtime, folder: Path) -> Report:
        """Stores a few inputs with the file's own outputs, and describes both."""
        size = runtime.shape[0] or 1
        (folder / "samples").mkdir()
        for number, pixels in enumerate(np.split(self.images.shippable(_SAMPLES * size), _SAMPLES)):
            outputs = runtime.invoke(pixels.astype(runtime.dtype))
            arrays: dict[str, Any] = {INPUT: pixels.astype(runtime.dtype), **outputs}
            np.savez_compressed(folder / "samples" / f"{number}.npz", **arrays)
        described = {
            name: {"shape": [runtime.shape[0], *array.shape[1:]], "dtype": str(array.dtype)}
            for name, array in arrays.items()
        }
        return {
            "inputs": {INPUT: described.pop(INPUT)},
            "outputs": described,
            "raw_outputs": self.options.raw_outputs,
            "resize": self.task.resizing.as_dict(),
        }

    def _serving(self, precision: str) -> Serving:
        options = self.options
        batch = options.batch_size or formats.get(options.format).default_batch
        shape = (batch, *self.model.input_shape[1:])
        decode = self.task.raw_outputs if options.raw_outputs else self.task.decode
        sparsity = cost.totals(cost.by_layer(self.model))["sparsity"]
        if precision == "int8" and self.int8 is not None:
            return Serving(self.int8, decode, shape, precision, sparsity, self.int8.float_kernels)
        return Serving(
            folding.fold(rounding.strip(self.model)[0]), decode, shape, precision, sparsity
        )

    def _advice(self) -> str:
        if self.int8 is None:
            return "Export in float32 or in another format, or raise --max_drop."
        worst = self.int8.worst_layers(self.images.validation(4))[:_LAYERS_TO_BLAME]
        listed = ", ".join(f"{name} ({error:.1%})" for name, error in worst)
        return (
            f"The layers that lose most, by the error that each alone causes in the outputs: "
            f"{listed}. Try --float_layers={','.join(name for name, _ in worst[:2])}, another "
            "--calibration, or a higher --max_drop."
        )


def _sizes(stored: list[Path]) -> Report:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in stored:
            archive.write(file, file.name)
    return {"bytes": sum(file.stat().st_size for file in stored), "zipped_bytes": packed.tell()}
