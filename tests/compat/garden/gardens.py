"""The installed Model Garden, as the reference."""

import official.projects.qat.vision.configs.image_classification
import official.projects.qat.vision.configs.retinanet
import official.projects.qat.vision.configs.semantic_segmentation
import official.vision.tasks  # noqa: F401
from official.core import exp_factory, task_factory
from official.modeling import hyperparams

NAMES = """
image_classification resnet_imagenet resnet_rs_imagenet mobilenet_imagenet revnet_imagenet
vit_imagenet_pretrain vit_imagenet_finetune deit_imagenet_pretrain semantic_segmentation
seg_deeplabv3_pascal seg_deeplabv3plus_pascal seg_deeplabv3plus_cityscapes seg_resnetfpn_pascal
mnv2_deeplabv3_pascal mnv2_deeplabv3_cityscapes mnv2_deeplabv3plus_cityscapes retinanet
retinanet_resnetfpn_coco retinanet_spinenet_coco retinanet_mobile_coco resnet_imagenet_qat
mobilenet_imagenet_qat retinanet_mobile_coco_qat mnv2_deeplabv3_pascal_qat
mnv2_deeplabv3_cityscapes_qat mnv2_deeplabv3plus_cityscapes_qat
""".split()  # noqa: SIM905


def config(name, keys=None):
    return hyperparams.override_params_dict(exp_factory.get_exp_config(name), keys or {}, True)


def task(name, keys):
    return task_factory.get_task(config(name, keys).task)
