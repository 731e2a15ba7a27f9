"""The configs that train candidates, and how many steps the time allows them."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.compression.allocation import Cut
from hedgerow.configs.experiment import ExperimentConfig, TrainerConfig
from hedgerow.configs.times import steps
from hedgerow.optimizers.schedules import Schedule
from hedgerow.training.loop import Progress
from hedgerow.workflows.compress.surveying import ROUND_TO
from hedgerow.workflows.train import run_experiment

_RECOVERY_RATE, _QUANTIZATION_RATE = 0.15, 0.02
_PROBE_SECONDS, _LEAST_STEPS = 3.0, 10
# A cut model has seldom more to gain after this many times the original's length.
_MOST_LENGTHS = 2

Stage = dict[str, Any]


class Recipes:
    """`original` is the config of the run whose checkpoint is `prefix`."""

    def __init__(self, original: ExperimentConfig, run: Path, prefix: Path) -> None:
        self._original, self._prefix = original, prefix.absolute()
        self._teaching = {
            "type": "distillation",
            "teacher": str(run.absolute()),
            "temperature": 1,
            "hardness": 0.7,
        }
        self._length = max(steps(original.trainer.train_steps), _LEAST_STEPS)
        schedule = Schedule(original.trainer.optimizer_config)
        self._peak = max(float(schedule(step)) for step in np.linspace(0, self._length, 50))

    def cutting(self, cut: Cut, count: int) -> list[Stage]:
        """Pruning is a stage of its own, so that the recovery trains the narrow model, faster."""
        pruning = {
            "type": "filter_pruning",
            "ratios": cut.ratios,
            "importance": "reconstruction",
            "round_to": ROUND_TO,
            "start": 0,
            "rounds": 1,
        }
        first = {"name": "cut", "task": {"techniques": [pruning]}, "trainer": {"train_steps": 0}}
        return [first] * bool(cut.ratios) + [self._stage("recover", [], count, _RECOVERY_RATE)]

    def quantizing(self, format_name: str, count: int) -> list[Stage]:
        # ONNX Runtime's fast kernels overflow with 8-bit weights on x86 without VNNI.
        bits = 7 if format_name == "onnx" else 8
        technique = {"type": "quantization", "weight_bits": bits, "freeze_batch_norm_at": 0}
        return [self._stage("quantize", [technique], count, _QUANTIZATION_RATE)]

    def config(
        self, size: list[int], stages: list[Stage], start: Path | None = None
    ) -> ExperimentConfig:
        """From `start`, or else from the original."""
        config = self._original.replace(stages=stages)
        optimization = config.trainer.optimizer_config
        config.trainer = TrainerConfig(train_steps=self._length, max_to_keep=1)
        config.trainer.optimizer_config.optimizer = optimization.optimizer
        config.trainer.optimizer_config.ema = optimization.ema and optimization.ema.replace(
            start_step=0, dynamic_decay=True
        )
        config.task.override(
            {"techniques": [], "init_checkpoint_modules": "all", "freeze_backbone": False}
        )
        config.task.init_checkpoint = str((start or self._prefix).absolute())
        config.task.model.widths = {}
        config.task.model.input_size = size
        return config

    def affordable_steps(self, make: Callable[[int], ExperimentConfig], deadline: float) -> int:
        """How long `make`'s run may be, to end by `deadline`. It is started once, to be timed."""
        started, first_seen = time.monotonic(), []

        def watch(progress: Progress) -> None:
            first_seen.append(time.monotonic())
            if first_seen[-1] - first_seen[0] >= _PROBE_SECONDS or progress.step > most / 2:
                raise _Timed(progress.seconds_left / (progress.total - progress.step))

        most = _MOST_LENGTHS * self._length
        with tempfile.TemporaryDirectory() as scratch:
            try:
                run_experiment(make(100 * most), scratch, "train", on_progress=watch)
            except _Timed as timed:
                left = deadline - time.monotonic() - (first_seen[0] - started)
                return int(np.clip(left / timed.args[0], _LEAST_STEPS, most))
        return most

    def _stage(self, name: str, techniques: list[Stage], count: int, share: float) -> Stage:
        optimization = {
            "learning_rate": {
                "cosine": {"initial_learning_rate": float(f"{share * self._peak:.3g}")}
            },
            "warmup": {"type": "linear"},
        }
        return {
            "name": name,
            "task": {"techniques": [*techniques, self._teaching]},
            "trainer": {"train_steps": count, "optimizer_config": optimization},
        }


class _Timed(Exception):
    """Carries the seconds that a step takes out of a run."""
