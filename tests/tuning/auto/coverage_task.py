"""A kind of task that hedgerow does not have: how much of an image its labelled boxes cover."""

import dataclasses

import numpy as np
import tensorflow as tf

import hedgerow
from hedgerow import exp_factory, task_factory
from hedgerow.configs.classification import ClassificationModel
from hedgerow.configs.detection import DetectionData
from hedgerow.inference import drawing, images
from hedgerow.inference.codecs import Codec
from hedgerow.inference.results import Result
from hedgerow.models import networks
from hedgerow.tasks.image_task import ImageTask


@hedgerow.config
class CoverageConfig(hedgerow.TaskConfig):
    task_kind = hedgerow.TaskKind(name="coverage", starter="tiny_coverage", readers="detection")

    model: ClassificationModel = ClassificationModel()
    train_data: DetectionData = DetectionData(global_batch_size=8)
    validation_data: DetectionData = DetectionData(split="validation", is_training=False)
    test_data: DetectionData = DetectionData(split="test", is_training=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Coverage(Result):
    share: float

    def as_dict(self):
        return {"share": self.share}

    def draw(self):
        return drawing.with_caption(self.image, f"{self.share:.0%}")


@dataclasses.dataclass(frozen=True)
class CoverageCodec(Codec):
    task = "coverage"

    def decode(self, prediction, image):
        return Coverage(image, self.names, float(prediction["share"][0]))


def covered(record):
    boxes = record.objects.boxes
    return np.float32((boxes[:, 2:] - boxes[:, :2]).prod(1).sum() / np.prod(record.size))


class Closeness:
    def __init__(self, records):
        self.records, self.errors = records, []

    def add(self, index, prediction):
        self.errors.append(abs(prediction["share"][0] - covered(self.records[index])))

    def rows(self):
        return np.array(self.errors).reshape(-1, 1)

    def result(self, rows):
        return {"closeness": 1 - float(rows.mean())}


@task_factory.register_task_cls(CoverageConfig)
class CoverageTask(ImageTask):
    main_metric = "closeness"

    @property
    def resizing(self):
        return self.resized_by("stretch")

    @property
    def codec(self):
        return CoverageCodec(self.resizing, self.class_names)

    def build_network(self, style):
        return networks.classifier(self.config.model.replace(num_classes=1), style)

    def training_example(self, params, record, random):
        return self.evaluation_example(params, record)

    def evaluation_example(self, params, record):
        return {"image": self.inputs.evaluation_pixels(record), "share": np.array(covered(record))}

    def draw_example(self, example):
        return Coverage(images.picture(example["image"]), [], example["share"]).draw()

    def build_losses(self, batch, outputs):
        entropy = tf.nn.sigmoid_cross_entropy_with_logits(batch["share"], outputs[:, 0])
        return {"entropy": hedgerow.Loss(entropy)}

    def decode(self, outputs):
        return {"share": tf.sigmoid(outputs)}

    def build_scorer(self, params):
        return Closeness(self.dataset(params).records)


@exp_factory.register_config_factory("tiny_coverage")
def tiny_coverage():
    """Estimates the share of an image that objects cover."""
    config = exp_factory.get_exp_config("classification")
    model = {"input_size": [32, 32, 3], "backbone": {"small_cnn": {"widths": [8, 8]}}}
    model["norm_activation"] = {"norm_momentum": 0.8}
    config.task = CoverageConfig.parse({"model": model, "sizing": {"max_epochs": 10}})
    rate = {"cosine": {"initial_learning_rate": 0.03}}
    return config.replace(trainer={"optimizer_config": {"learning_rate": rate}})
