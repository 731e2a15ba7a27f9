format_version: 1
experiment: mobilenet_imagenet
task:
  model:
    num_classes: 1001
    input_size: [224, 224, 3]
    widths: {}
    backbone:
      type: mobilenet
      mobilenet:
        model_id: MobileNetV2
        filter_size_scale: 1.0
        stochastic_depth_drop_rate: 0.0
        output_stride: null
    norm_activation:
      activation: relu
      use_sync_bn: false
      norm_momentum: 0.997
      norm_epsilon: 0.001
    dropout_rate: 0.2
  losses:
    l2_weight_decay: 1.0e-05
    label_smoothing: 0.1
  train_data:
    input_path: ''
    image_dir: ''
    split: train
    global_batch_size: 4096
    is_training: true
    file_column: ''
    label_column: ''
    image_field_key: image/encoded
    label_field_key: image/class/label
    aug_crop: true
    crop_area_range: [0.08, 1.0]
    aug_translate: 0.0
    aug_rand_hflip: true
    color_jitter: 0.0
    aug_type:
      type: null
    mixup_and_cutmix: null
    center_crop_fraction: null
  validation_data:
    input_path: ''
    image_dir: ''
    split: validation
    global_batch_size: null
    is_training: false
    file_column: ''
    label_column: ''
    image_field_key: image/encoded
    label_field_key: image/class/label
    aug_crop: true
    crop_area_range: null
    aug_translate: 0.0
    aug_rand_hflip: null
    color_jitter: 0.0
    aug_type:
      type: null
    mixup_and_cutmix: null
    center_crop_fraction: 0.875
  test_data:
    input_path: ''
    image_dir: ''
    split: test
    global_batch_size: null
    is_training: false
    file_column: ''
    label_column: ''
    image_field_key: image/encoded
    label_field_key: image/class/label
    aug_crop: true
    crop_area_range: null
    aug_translate: 0.0
    aug_rand_hflip: null
    color_jitter: 0.0
    aug_type:
      type: null
    mixup_and_cutmix: null
    center_crop_fraction: null
  validation_fraction: 0.1
  validation_seed: 0
  max_unreadable_fraction: 0.01
  class_names: null
  init_checkpoint: null
  init_checkpoint_modules: all
  freeze_backbone: false
  freeze_to_level: null
  techniques: []
  evaluation:
    top_k: 5
trainer:
  train_epochs: null
  train_steps: 156000
  optimizer_config:
    optimizer:
      type: rmsprop
      rmsprop:
        clipnorm: null
        clipvalue: null
        global_clipnorm: null
        rho: 0.9
        momentum: 0.9
        epsilon: 0.002
        centered: false
    learning_rate:
      type: exponential
      exponential:
        initial_learning_rate: 0.256
        decay_steps: 780
        offset: 0
        decay_rate: 0.98
        staircase: true
    warmup:
      type: linear
      linear:
        warmup_steps: 1560
        warmup_learning_rate: 0.0
    ema: null
  steps_per_loop: 312
  summary_interval: null
  checkpoint_interval: 312
  validation_interval: 312
  validation_steps: -1
  max_to_keep: 3
  best_checkpoint_eval_metric: ''
  best_checkpoint_metric_comp: null
  early_stopping: null
  continuous_eval_timeout: 3600.0
runtime:
  seed: 0
  deterministic: false
  mixed_precision_dtype: null
  loss_scale: dynamic
  distribution_strategy: one_device
  num_gpus: null
  num_cpu_devices: 1
stages: []
