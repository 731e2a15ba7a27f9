format_version: 1
experiment: resnet_imagenet
task:
  model:
    num_classes: 1001
    input_size: [224, 224, 3]
    widths: {}
    backbone:
      type: resnet
      resnet:
        model_id: 50
        layout: garden
        depth_multiplier: 1.0
        se_ratio: 0.0
        stochastic_depth_drop_rate: 0.0
        output_stride: null
    norm_activation:
      activation: relu
      use_sync_bn: false
      norm_momentum: 0.9
      norm_epsilon: 1.0e-05
    dropout_rate: 0.0
  losses:
    l2_weight_decay: 0.0001
    label_smoothing: 0.0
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
  train_steps: 28080
  optimizer_config:
    optimizer:
      type: sgd
      sgd:
        clipnorm: null
        clipvalue: null
        global_clipnorm: null
        momentum: 0.9
        nesterov: false
    learning_rate:
      type: stepwise
      stepwise:
        boundaries: [9360, 18720, 24960]
        values: [1.6, 0.16, 0.016, 0.0016]
        offset: 0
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
