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

from hedgerow import loader, processor, versions
from hedgerow.configs.export import CALIBRATIONS, ExportOptions
from hedgerow.core.privacy import LEDGER
from hedgerow.data import split_file
from hedgerow.errors import UserError
from hedgerow.evaluation import predictors, trained
from hedgerow.evaluation.predictors import Predictor
from hedgerow.export import directory, formats, onnx_weights
from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import INPUT, Serving
from hedgerow.export.targets import builtin, probing
from hedgerow.export.targets.target import Check, Target
from hedgerow.graph import cost, folding, quantizers, rounding
from hedgerow.inference.codecs import Description, DetectionCodec
from hedgerow.inference.runtimes import timing
from hedgerow.inference.runtimes.runtime import Runtime
from hedgerow.io import files, outputs
from hedgerow.models.zoo import starting
from hedgerow.privacy import ledger
from hedgerow.runs import checkpoints, notes, opening, weights
from hedgerow.runs.directory import RunDirectory
from hedgerow.shipping.export_check import Baseline
from hedgerow.shipping.export_images import ExportImages
from hedgerow.tasks import resolving
from hedgerow.tasks.image_task import ImageTask

logger = logging.getLogger(__name__)

_SAMPLES = 3
_IMAGES_FOR_TARGETS = 8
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
    run = RunDirectory.of_model(model_dir)
    config = run.config(overrides)
    step, prefix = run.find_checkpoint(checkpoint)
    directory.check_replaceable(output, model_dir)
    task = resolving.as_image_task(resolving.task_of(config))
    if options.format != "weights":
        formats.get(options.format)  # Refuses one with no runtime, before the long work.
    if options.target:
        probing.python()
    if not task.has_data(config.task.validation_data):
        raise UserError(
            "an export is checked on validation data, and this run has none. Pass "
            "--params_override=task.validation_data.input_path=PATH."
        )
    privacy = ledger.report(prefix)
    images = ExportImages(task, options, is_private=bool(privacy))
    target = builtin.create(options.target, task.codec)
    job = _Export(task, opening.load_model(task, prefix), options, images, target)
    with directory.replacing(output) as draft:
        params = loader.dump(config.replace(task={"split_from": None}), folder=output.resolve())
        files.write_text(draft / outputs.PARAMS, params)
        if split := split_file.read(run.path):
            # `evaluate` finds the images by their digests. They would also show which images a
            # private run trained on.
            (split_file.SplitFile() if privacy else split.without_names()).write(draft)
        files.write_text(draft / "labels.txt", directory.label_lines(task.class_names))
        if options.raw_outputs or job.ends_before_boxes:
            np.save(draft / "anchors.npy", task.raw_anchors())
        baseline = Baseline.measure(run.config(), task, job.model, prefix)
        tuned_on = baseline.figures
        if baseline.changed:
            # The thresholds must fit the file, and an override has made that another model.
            tuned_on = predictors.of_model(task, job.model).score(config.task.validation_data)
        description = job.describe(tuned_on)
        if options.format == "weights":
            runtime, stored = job.write_weights(prefix, step, draft)
        else:
            runtime, stored = job.write_model(draft, description)
        logger.info("Scoring the export on the validation data.")
        figures = Predictor(task, runtime).score(config.task.validation_data)
        report = {
            "format": options.format,
            "precision": options.precision,
            "target": options.target,
            "experiment": config.experiment,
            "step": step,
            "weights_sha256": weights.sha256(job.model),
            **privacy,
            **split_file.summary(draft),
            **trained.category_ids(task, run.read_results()),
            **_sizes(stored),
            **baseline.compare(figures, options.max_drop, job.advice),
            "target_checks": job.check_in_target(stored[0], runtime),
            **job.measure_speed(runtime),
            "notes": [*job.notes, *filter(None, [starting.handicap(config.task)])],
            **job.write_samples(runtime, draft),
            "description": description,
            "files": directory.list_files(draft),
        }
        report = versions.EXPORT.stamp(report)
        files.write_json(draft / directory.REPORT, report)
    return report


def write_int8_for_timing(
    task: ImageTask, model: tf_keras.Model, pixels: np.ndarray, format_name: str, folder: Path
) -> Path:
    """A file as fast and as large as the export's, calibrated on one image and not checked."""
    file_format = formats.get(format_name)
    limit, delicate = _weight_limit(format_name), task.delicate_layers(model)
    serving = Serving(
        Int8Model(model, [pixels], "minmax", (), limit, delicate),
        task.decode,
        (file_format.default_batch, *pixels.shape),
        "int8",
        decodes_in_float=task.codec.has_scores,
    )
    file_format.write(serving, folder / file_format.file)
    return folder / file_format.file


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
    model = opening.load_model(task, prefix)
    delicate = task.delicate_layers(model)
    int8 = Int8Model(model, images.calibration(), CALIBRATIONS[0], delicate=delicate)
    return [
        name
        for name, _ in int8.worst_layers(np.stack(list(itertools.islice(images.calibration(), 2))))
    ]


@dataclasses.dataclass
class _Export:
    task: ImageTask
    model: tf_keras.Model
    options: ExportOptions
    images: ExportImages
    target: Target
    int8: Int8Model | None = None
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def ends_before_boxes(self) -> bool:
        is_asked = self.options.raw_outputs or self.target.needs_raw_boxes
        return is_asked and isinstance(self.task.codec, DetectionCodec)

    def describe(self, figures: Report) -> Description:
        dtype = "uint8" if self.options.precision == "int8" else "float32"
        codec = self.task.codec.tuned(figures)
        return codec.describe(self.target.layout, dtype, self.ends_before_boxes)

    def write_model(self, folder: Path, description: Description) -> tuple[Runtime, list[Path]]:
        options, file_format = self.options, formats.get(self.options.format)
        if options.precision == "int8":
            method = options.calibration or CALIBRATIONS[0]
            model = self.target.rewrite(self.model)
            images, limit = self.images.calibration(), _weight_limit(options.format)
            delicate = [] if self.target.needs_integers else self.task.delicate_layers(model)
            self.int8 = Int8Model(model, images, method, options.float_layers, limit, delicate)
            asked = options.calibration or options.calibration_images or options.calibration_data
            if asked and not self.int8.is_calibrated:
                logger.warning("Training has set every range, so nothing is calibrated.")
        logger.info("Converting to %s in %s.", options.format, options.precision)
        path = folder / file_format.file
        serving = self.target.adapt(self._serving(options.precision, description))
        file_format.write(serving, path)
        self.notes += self.target.complete(path, serving)
        stored = [file for file in (path, *path.rglob("*")) if file.is_file()]
        return file_format.load(path, 1), stored

    def write_weights(self, prefix: Path, step: int, folder: Path) -> tuple[Runtime, list[Path]]:
        values = {
            name: tf.Variable(value) for name, value in checkpoints.read_weights(prefix).items()
        }
        shelf = checkpoints.Checkpoints(folder)
        spent = notes.read(prefix, LEDGER)
        more = {LEDGER: notes.Notes(**spent)} if spent else {}
        shelf.save(tf.train.Checkpoint(weights=values, **more), step)
        reloaded = opening.load_model(self.task, shelf.prefix(step))
        return predictors.of_model(self.task, reloaded).runtime, sorted(folder.glob("ckpt-*"))

    def check_in_target(self, path: Path, runtime: Runtime) -> list[Check]:
        checks = self.target.check(path, self.images.validation(_IMAGES_FOR_TARGETS), runtime)
        self.notes += [check["summary"] for check in checks]
        return checks

    def measure_speed(self, runtime: Runtime) -> Report:
        """The latency on one thread, and for int8 that of the same file in float32."""
        runtimes = [runtime]
        with tempfile.TemporaryDirectory() as scratch:
            if self.int8 is not None:
                file_format = formats.get(self.options.format)
                file_format.write(self._serving("float32"), Path(scratch, file_format.file))
                runtimes.append(file_format.load(Path(scratch, file_format.file), 1))
            pixels = self.images.validation(runtime.shape[0] or 1)
            calls = [functools.partial(each.invoke, each.arrange(pixels)) for each in runtimes]
            own, *others = (latency.median_ms for latency in timing.latencies(calls))
        report: Report = {
            "latency_ms": own,
            "threads": runtime.threads,
            "processor": processor.describe(),
        }
        for in_float in others:
            report["float32_latency_ms"] = in_float
            if own >= in_float:
                self.notes.append(
                    f"int8 is not faster than float32 on this machine ({own:.3g} ms against "
                    f"{in_float:.3g} ms). Time both on the device that will run them."
                )
        return report

    def write_samples(self, runtime: Runtime, folder: Path) -> Report:
        """Stores a few inputs with the file's own outputs, and describes both."""
        size = runtime.shape[0] or 1
        (folder / "samples").mkdir()
        for number, pixels in enumerate(np.split(self.images.shippable(_SAMPLES * size), _SAMPLES)):
            given = runtime.arrange(pixels)
            arrays: dict[str, Any] = {INPUT: given, **runtime.invoke(given)}
            np.savez_compressed(folder / "samples" / f"{number}.npz", **arrays)
        described = {
            name: {"shape": [runtime.shape[0], *array.shape[1:]], "dtype": str(array.dtype)}
            for name, array in arrays.items()
        }
        for name in (name for name, array in arrays.items() if array.dtype == np.int8):
            described[name] |= _quantization(runtime, name)
        return {
            "inputs": {INPUT: described.pop(INPUT)},
            "outputs": described,
            "raw_outputs": self.ends_before_boxes,
            "resize": self.task.resizing.as_dict(),
        }

    def _serving(self, precision: str, description: Description | None = None) -> Serving:
        default_batch = self.target.default_batch or formats.get(self.options.format).default_batch
        int8 = self.int8 if precision == "int8" else None
        return Serving(
            network=int8 or folding.fold(rounding.strip(self.model)[0]),
            decode=self.task.raw_outputs if self.ends_before_boxes else self.task.decode,
            shape=(self.options.batch_size or default_batch, *self.model.input_shape[1:]),
            precision=precision,
            sparsity=cost.totals(cost.by_layer(self.model))["sparsity"],
            float_kernels=int8.float_kernels if int8 else {},
            decodes_in_float=self.task.codec.has_scores,
            description=description,
        )

    def advice(self) -> str:
        if self.int8 is None:
            return "Export in float32 or in another format, or raise --max_drop."
        worst = self.int8.worst_layers(self.images.validation(4))[:_LAYERS_TO_BLAME]
        listed = ", ".join(f"{name} ({error:.1%})" for name, error in worst)
        spare = "--float_layers=" + ",".join(name for name, _ in worst[:2])
        if self.options.target == "npu":
            spare = "training with the quantization technique"
        return (
            f"The layers that lose most, by the error that each alone causes in the outputs: "
            f"{listed}. Try {spare}, another --calibration, or a higher --max_drop."
        )


def _weight_limit(format_name: str) -> int:
    return onnx_weights.SAFE_LIMIT if format_name == "onnx" else quantizers.WEIGHT_LIMIT


def _quantization(runtime: Runtime, name: str) -> Report:
    """An int8 output's scale and zero point, from what the runtime makes of each integer."""
    steps = np.arange(-128, 128).astype(np.int8)
    sizes = np.abs(runtime.dequantized({name: steps})[name])
    return {"scale": float(sizes[sizes > 0].min()), "zero_point": int(steps[sizes.argmin()])}


def _sizes(stored: list[Path]) -> Report:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in stored:
            archive.write(file, file.name)
    return {"bytes": sum(file.stat().st_size for file in stored), "zipped_bytes": packed.tell()}
