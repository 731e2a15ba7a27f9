"""Knowledge distillation."""

import functools
import logging
from pathlib import Path
from typing import Any, cast

import tensorflow as tf
import tf_keras

from hedgerow.configs.compression import Distillation
from hedgerow.configs.times import steps
from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch, Task
from hedgerow.core.technique import Batches, Copies, Technique, register_technique
from hedgerow.data.records import Subset
from hedgerow.distributed import cluster, runtime
from hedgerow.errors import UserError
from hedgerow.feed.pseudo_labels import TEACHERS_IMAGE, PseudoLabels, Student
from hedgerow.runs.directory import RunDirectory
from hedgerow.teaching import answers, planning, taps, teachers
from hedgerow.training.evaluator import Evaluator

logger = logging.getLogger(__name__)

_CHECKS = 0.2, 0.5
_TIE = 1e-6


@register_technique(Distillation)  # type: ignore[arg-type]
def distiller(config: Distillation, task: Task) -> Technique:
    """Picks the kind of distillation. Neither opens its teacher outside training."""
    if sum(isinstance(other, Distillation) for other in task.config.techniques) > 1:
        raise UserError("a run can have one distillation. Give each teacher a stage of its own.")
    return (StoringDistiller if config.store_answers else Distiller)(config, task)


class StoringDistiller(Technique):
    """Asks the teacher once for each image, and trains on its answers as pseudo-labels."""

    task: Task
    config: Distillation

    events_change_batches = True

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        self._score = self.state["teacher_score"] = tf.Variable(answers.UNSCORED, trainable=False)
        if self.config.until_beaten:
            self.state["beaten_at"] = tf.Variable(0, trainable=False)
        return model

    def before_training(self) -> None:
        planning.check(self.config, self.task)
        # Not bound by the run's length, since a run that is ended early keeps its planned times.
        self._steps = range(self.step_of("start"), steps(self.config.end))
        if self.config.until_beaten and self._steps:
            self.events = [self._steps[int(share * len(self._steps))] for share in _CHECKS]
        directory = self.task.context.directory
        self._file = directory and directory / answers.FILE
        has_begun = directory and RunDirectory(directory).checkpoints.steps()
        self._teacher: teachers.Labeller | None = None
        if not (has_begun and self._file and self._file.exists()):
            teacher = planning.find_teacher(self.config.teacher, self.task)
            if self.config.teacher_labels:
                teacher.name_classes(self.config.teacher_labels)
            self._teacher = teacher.labeller()
        self._student = cast(Student, self.task)
        if not self._student.pseudo_label_format.has_temperature and (
            self.config.temperature != Distillation.temperature
        ):
            logger.warning("distillation.temperature has no effect on stored masks and boxes.")
        # Not yet, since a run with stages checks each one's teacher before the first trains.
        self._student.inputs.pseudo_labels = functools.cache(self._pseudo_labels)

    def prepare(self, model: tf_keras.Model, batches: Batches) -> None:
        self._score.assign(self._answers.score)

    def on_event(self, step: int, model: tf_keras.Model, batches: Batches, copies: Copies) -> None:
        """Scores the student, and gives up a teacher that it has beaten."""
        metric, theirs = self.task.main_metric, float(self._score.numpy())
        if theirs == answers.UNSCORED or self._beaten_at:
            return
        ours = Evaluator(self.task, model, self.task.config.validation_data).score()[metric]
        if ours > theirs + _TIE:
            self.state["beaten_at"].assign(step)
            self._student.inputs.pseudo_labels = functools.cache(self._pseudo_labels)
            logger.warning(
                "The student's %s is %.4f, and its teacher's %.4f. From step %d on, it learns "
                "from the labels alone.",
                *(metric, ours, theirs, step),
            )

    def statistics(self) -> dict[str, float]:
        if (score := float(self._score.numpy())) == answers.UNSCORED:
            return {}
        return {f"teacher_{self.task.main_metric}": round(score, 6)}

    def after_training(self, validation: dict[str, Any]) -> None:
        metric, theirs = self.task.main_metric, float(self._score.numpy())
        is_used = theirs != answers.UNSCORED and not self._beaten_at
        if is_used and (ours := validation.get(metric) or 0) > theirs + _TIE:
            logger.warning(
                "The teacher is worse than its student: %s %.4f against %.4f on validation data. "
                "Compare with a run without it.",
                *(metric, theirs, ours),
            )

    @functools.cached_property
    def _answers(self) -> answers.Answers:
        file = self._file
        if self._teacher is None:
            assert file is not None
            return answers.Answers.read(file)
        keys, known = self.config, answers.given_so_far()
        if keys.teacher not in known:
            known[keys.teacher] = answers.Answers.ask(
                self._teacher, self._student, keys.min_confidence
            )
        given, self._teacher = known[keys.teacher], None
        if file and cluster.is_chief():
            given.write(file)
        return given

    @functools.cached_property
    def _dataset(self) -> Subset:
        return self._answers.dataset(self._student)

    @property
    def _beaten_at(self) -> int:
        """The step at which the student outscored its teacher, or 0."""
        return int(self.state["beaten_at"].numpy()) if self.config.until_beaten else 0

    def _pseudo_labels(self) -> PseudoLabels:
        keys, used = self.config, range(self._steps.start, self._beaten_at or self._steps.stop)
        return PseudoLabels(self._dataset, keys.hardness, keys.temperature, used)


class Distiller(Technique):
    """Runs the teacher on each batch, and adds a loss."""

    task: Task
    config: Distillation

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        self.loss_names = ("distillation_loss", *(["feature_loss"] if self.config.features else []))
        self._applies = self.window()
        self._step = self.state["step"] = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._dtype = tf_keras.mixed_precision.global_policy().compute_dtype
        model, self._taps = taps.added(model, list(self.config.features), "the student")
        return model

    @functools.cached_property
    def _teacher(self) -> teachers.Teacher:
        return planning.find_teacher(self.config.teacher, self.task)

    def sources(self) -> list[Path]:
        self._check_is_live()
        return self._teacher.checkpoints()

    def before_training(self) -> None:
        self._check_is_live()
        with runtime.precision(self._dtype):
            self._teacher.open()
        if self.config.features:
            self._teacher_taps = self._teacher.watch(list(self.config.features.values()))

    def losses(self, batch: Batch, outputs: Any, so_far: dict[str, Loss]) -> dict[str, Loss]:
        config = self.config
        images = batch.get(TEACHERS_IMAGE, batch["image"])
        targets = self._teacher.predict(tf.cast(images, tf.float32))
        targets = tf.nest.map_structure(lambda t: tf.stop_gradient(tf.cast(t, tf.float32)), targets)
        active = tf.cast(self._applies(self._step), tf.float32)
        hardness = active * config.hardness
        added = {name for technique in self.task.techniques for name in technique.loss_names}
        losses = {
            name: loss.times(1 - hardness) for name, loss in so_far.items() if name not in added
        }
        soft = self._teacher.divergence(outputs, targets, config.temperature)
        losses["distillation_loss"] = soft.times(hardness * config.temperature**2)
        if config.features:
            distances = [
                _distance(self._taps[ours].value, self._teacher_taps[theirs].value)
                for ours, theirs in config.features.items()
            ]
            losses["feature_loss"] = Loss(tf.add_n(distances)).times(active * config.feature_weight)
        return losses

    def after_update(self, step: tf.Tensor, copies: Copies) -> None:
        self._step.assign(step)

    def finalize(self, model: tf_keras.Model) -> tf_keras.Model:
        return taps.removed(model) if self._taps else model

    def _check_is_live(self) -> None:
        if planning.must_store(self.config, self.task):
            planning.check(self.config, self.task)
            raise UserError(
                f"the answers of {self.config.teacher} must be stored. Set the distillation's "
                "store_answers, or call hedgerow.resolve(config) first."
            )
        if self.config.min_confidence is not None:
            raise UserError(
                "distillation.min_confidence needs stored answers. Remove it, or set store_answers."
            )


def _distance(ours: tf.Tensor, theirs: tf.Tensor) -> tf.Tensor:
    """Each example's squared distance between features of unit length.

    Where the widths differ, maps of where the features are strong stand in for them (Zagoruyko and
    Komodakis, 2017), so that no adapter has to be trained.
    """
    pair = [tf.cast(ours, tf.float32), tf.stop_gradient(tf.cast(theirs, tf.float32))]
    if ours.shape.rank == theirs.shape.rank == 4:
        if ours.shape[-1] != theirs.shape[-1]:
            pair = [tf.reduce_mean(tf.square(each), -1, keepdims=True) for each in pair]
        pair[1] = tf.image.resize(pair[1], ours.shape[1:3])
    elif ours.shape[1:] != theirs.shape[1:]:
        raise UserError(
            f"distillation.features pairs outputs of {ours.shape[1:]} and {theirs.shape[1:]}. "
            "Pair two feature maps, or two vectors of one length."
        )
    units = [tf.math.l2_normalize(tf.reshape(each, [tf.shape(each)[0], -1]), 1) for each in pair]
    return tf.reduce_sum(tf.square(units[0] - units[1]), 1)
