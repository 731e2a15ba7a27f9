"""Tables of Model Garden's keys that do nothing here or are refused, by our block's class."""

from typing import Any

_PIPELINE = "the order of the data follows from the seed, and tf.data tunes itself"
_TPU = "a hint for TPUs, GPUs or XLA that is not passed on"
_LABEL = "only a label"
_OWN_SIZE = "masks are always scored at their own size"
_ALL_FIGURES = "every figure is always reported"
_FROM_NAME = "model_name decides it, as in Model Garden"


def _each(reason: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), reason)


NO_MEANING: dict[str, dict[str, str]] = {
    "DataConfig": {
        **_each(
            _PIPELINE,
            "shuffle_buffer_size cache cycle_length block_length ram_budget deterministic sharding "
            "seed prefetch_buffer_size autotune_algorithm tfds_skip_decoding_feature",
        ),
        "drop_remainder": "training batches are always full, and validation counts every example",
        "dtype": "images enter as bytes; runtime.mixed_precision_dtype sets the precision",
    },
    "ClassificationData": {
        "decode_jpeg_only": "an image's format is told from its content",
        "decoder": "Model Garden's classifier ignores it too",
        **_each("Model Garden ignores it too; use aug_type", "aug_policy randaug_magnitude"),
    },
    "SegmentationData": {
        **_each(_OWN_SIZE, "resize_eval_groundtruth groundtruth_padded_size"),
        **_each("Model Garden's segmenter ignores it too", "aug_policy decoder"),
    },
    "Parser": {
        "max_num_instances": "every box is kept",
        "num_channels": "task.model.input_size gives the channels",
        "aug_policy": "Model Garden ignores it too",
    },
    "TaskConfig": {
        "name": _LABEL,
        "allow_image_summary": "`hedgerow data` and `hedgerow predict` draw pictures",
        **_each(_TPU, "train_input_partition_dims eval_input_partition_dims"),
        "model_output_keys": "outputs have fixed names",
    },
    "SemanticSegmentationConfig": {"evaluation": _ALL_FIGURES},
    "RetinaNetConfig": {
        "per_category_metrics": _ALL_FIGURES,
        "max_num_eval_detections": "COCO's figures count up to 100",
    },
    "ClassificationModel": {"output_softmax": "an export always gives probabilities"},
    "ClassificationLosses": {"soft_labels": "labels are soft whenever they are mixed"},
    "Evaluation": {"report_per_class_precision_and_recall": _ALL_FIGURES},
    "SegmentationLosses": {"mask_scoring_weight": "there is no mask scoring head"},
    "SegmentationHead": _each("Model Garden ignores it too", "decoder_min_level decoder_max_level"),
    "DetectionGenerator": _each(
        "there is one suppression, which every export format has",
        "nms_version use_cpu_nms tflite_post_processing",
    ),
    "RetinaNetHead": {"share_classification_heads": "there are no attribute heads"},
    "ASPP": {"output_tensor": "the head gets the same values either way"},
    "VisionTransformer": {
        **_each(_FROM_NAME, "hidden_size patch_size"),
        "transformer_partition_dims": _TPU,
    },
    "Transformer": _each(_FROM_NAME, "mlp_dim num_heads num_layers"),
    "TrainerConfig": {
        **_each(
            _TPU,
            "train_tf_while_loop train_tf_function eval_tf_function eval_tf_while_loop "
            "allow_tpu_summary",
        ),
        "best_checkpoint_export_subdir": "the best checkpoint is always kept, in best/",
        "validation_summary_subdir": "the events are always in validation/",
        "preemption_on_demand_checkpoint": "SIGTERM always saves",
        **_each("a run that diverges ends", "loss_upper_bound recovery_begin_steps"),
    },
    "RuntimeConfig": _each(
        _TPU,
        "enable_xla gpu_thread_mode dataset_num_private_threads per_gpu_thread_count "
        "all_reduce_alg num_packs batchnorm_spatial_persistent tpu_enable_xla_dynamic_padder "
        "default_shard_dim",
    ),
    **{
        block: {"name": _LABEL}
        for block in (
            *("Clipping", "Constant", "Stepwise", "Decay"),
            *("LinearWarmup", "PolynomialWarmup", "MovingAverage"),
        )
    },
}

_REMOVE = "Remove it"
_NO_SERVICE = "Remove it; each worker reads its own share"
_IMAGENET = {
    "feature_name": "image/encoded",
    "num_channels": 3,
    "mean": [123.675, 116.28, 103.53],
    "stddev": [58.395, 57.12, 57.375],
}
_ANY = object()
_SIMPLE_DECODER = {
    "type": "simple_decoder",
    # An id is read only to match an annotation_file, and instance masks are not read.
    "simple_decoder": {"regenerate_source_id": _ANY, "mask_binarize_threshold": _ANY},
}


def _off(cure: str, names: str) -> dict[str, tuple[Any, str]]:
    return dict.fromkeys(names.split(), (None, cure))


ONLY_DEFAULT: dict[str, dict[str, tuple[Any, str]]] = {
    "DataConfig": {
        **_off(
            _NO_SERVICE,
            "enable_tf_data_service tf_data_service_address tf_data_service_job_name trainer_id "
            "enable_shared_tf_data_service_between_parallel_trainers "
            "apply_tf_data_service_before_batching",
        ),
        **_off(_REMOVE, "tfds_as_supervised"),
        **_off("List the paths in input_path, and they are joined", "weights"),
        "file_type": ("tfrecord", "Write the records as uncompressed tfrecords"),
    },
    "ClassificationData": {
        "tf_resize_method": ("bilinear", _REMOVE),
        **_off(_REMOVE, "repeated_augment"),
    },
    "SegmentationData": {
        "image_feature": (_IMAGENET, "Set task.model.pixel_mean and pixel_deviation"),
        "preserve_aspect_ratio": (True, "Give output_size the images' shape"),
        **_off(_REMOVE, "additional_dense_features centered_crop"),
    },
    "DetectionData": {"decoder": (_SIMPLE_DECODER, "Give each box an image/object/class/label")},
    "Parser": {
        **dict.fromkeys(
            ("skip_crowd_during_training", "pad", "keep_aspect_ratio"), (True, _REMOVE)
        ),
        **_off("Use color_jitter, the flips and the scales", "aug_type aug_rand_jpeg"),
    },
    "TaskConfig": {
        **_off("See the flags of `hedgerow export`", "export_config"),
        **_off("Give a run as task.init_checkpoint", "saved_model_path"),
    },
    "RetinaNetConfig": {"use_coco_metrics": (True, _REMOVE), **_off(_REMOVE, "use_wod_metrics")},
    "Evaluation": _off(_REMOVE, "precision_and_recall_thresholds"),
    "SegmentationModel": _off(_REMOVE, "mask_scoring_head"),
    "SegmentationHead": {
        **_off("Remove it; the loss takes logits", "logit_activation"),
        "min_level": (3, "Set task.model.min_level"),
        "max_level": (8, "Set task.model.max_level"),
        "fpn_num_filters": (96, "Set task.model.decoder.bifpn.num_filters"),
    },
    "SegmentationLosses": _off(_REMOVE, "gt_is_matting_map use_binary_cross_entropy"),
    "RetinaNetHead": _off(_REMOVE, "attribute_heads"),
    "DetectionGenerator": {
        **dict.fromkeys(("apply_nms", "decode_boxes"), (True, "Export with --raw_outputs")),
        **_off(_REMOVE, "soft_nms_sigma return_decoded use_class_agnostic_nms box_coder_weights"),
    },
    "VisionTransformer": {
        "output_encoded_tokens": (True, _REMOVE),
        **_off(_REMOVE, "output_attention_scores"),
    },
    "MobileNetEdgeTPU": _off("Give a run as task.init_checkpoint", "pretrained_checkpoint_path"),
    "TrainerConfig": _off("Rerun with a lower learning rate", "recovery_max_trials"),
    "RuntimeConfig": {
        **_off("Set TF_CONFIG", "worker_hosts"),
        "task_index": (-1, "Set TF_CONFIG"),
        **_off("Call tf.config.run_functions_eagerly in an --import_module", "run_eagerly"),
        "num_cores_per_replica": (1, _REMOVE),
        **_off(_REMOVE, "use_tpu_mp_strategy"),
    },
    "MovingAverage": _off("Set it in the optimizer's block", "clipnorm clipvalue global_clipnorm"),
    "SGD": _off("Use a learning_rate schedule", "decay"),
}
"""The value that asks for nothing, and the cure for any other."""

NO_SUCH_TYPE: dict[str, dict[str, str]] = {
    "Optimizer": {
        **{f"{name}_experimental": f"Use {name}" for name in ("sgd", "adam", "adamw")},
        **_each("Use adamw or lamb", "slide adafactor adafactor_keras"),
    },
    "LearningRate": _each(
        "Build it as a `chained` schedule", "power_linear power_with_offset step_cosine_with_offset"
    ),
    "Augmentation": {"ssd_random_crop": "Use crop_area_range"},
}
NO_SUCH_VALUE = {
    "model_id": ("MobileNetV4HybridMedium", "MobileNetV4HybridLarge"),
    "feature_fusion": ("panoptic_fpn_fusion",),
    "pooler": ("none",),
    "distribution_strategy": ("parameter_server",),
    "augmentation_name": ("detection_v0", "test"),
}
BLOCKS = ("evaluation", "export_config", "decoder", "tflite_post_processing", "model_params")
INNER_BLOCKS = ("simple_decoder", "overrides")
"""Of the keys above, those that Python code sets keys inside of."""


def entry(table: dict[str, dict[str, Any]], block: type, name: str) -> Any:
    """Looks up the key `name` in `table`, under a block's class and its bases. None if absent."""
    rows = (table.get(cls.__name__, {}) for cls in block.__mro__)
    return next((row[name] for row in rows if name in row), None)


def asks_for_nothing(value: Any, default: Any) -> bool:
    """Whether `value` equals `default`, allowing for how Model Garden's files write it."""
    if default is _ANY:
        return True
    if isinstance(value, dict):
        inner = default or {}
        return all(asks_for_nothing(item, inner.get(name)) for name, item in value.items())
    if isinstance(value, list | tuple) and default:
        return len(value) == len(default) and all(map(asks_for_nothing, value, default))
    if isinstance(value, float) and isinstance(default, float):
        return abs(value - default) < 1e-6
    return value == default if default else not value
