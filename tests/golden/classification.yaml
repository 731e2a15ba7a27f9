format_version: 1
experiment: classification
task:
  model:
    num_classes: null
    input_size: null
    widths: {}
    backbone:
      type: resnet
      resnet:
        model_id: 18
        layout: torch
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
    l2_weight_decay: 0.0
    label_smoothing: 0.1
  train_data:
    input_path: ''
    image_dir: ''
    split: train
    global_batch_size: 16
    is_training: true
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
    center_crop_fraction: null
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
  validation_fraction: 0.2
  validation_seed: 0
  max_unreadable_fraction: 0.01
  class_names: null
  init_checkpoint: hf://timm/resnet18.a1_in1k
  init_checkpoint_modules: all
  freeze_backbone: false
  freeze_to_level: 2
  techniques: []
  evaluation:
    top_k: 5
trainer:
  train_epochs: null
  train_steps: null
  optimizer_config:
    optimizer:
      type: adamw
      adamw:
        clipnorm: null
        clipvalue: null
        global_clipnorm: null
        beta_1: 0.9
        beta_2: 0.999
        epsilon: 1.0e-07
        amsgrad: false
        weight_decay_rate: 0.05
        include_in_weight_decay: null
        exclude_from_weight_decay: [bias, gamma, beta]
        gradient_clip_norm: 1.0
    learning_rate:
      type: cosine
      cosine:
        initial_learning_rate: 0.003
        decay_steps: 100%
        offset: 0
        alpha: 0.0
    warmup:
      type: linear
      linear:
        warmup_steps: 10%
        warmup_learning_rate: 0.0
    ema:
      average_decay: 0.99
      start_step: 0
      dynamic_decay: true
      trainable_weights_only: true
  steps_per_loop: 2%
  summary_interval: null
  checkpoint_interval: 10%
  validation_interval: 20%
  validation_steps: -1
  max_to_keep: 3
  best_checkpoint_eval_metric: ''
  best_checkpoint_metric_comp: null
  early_stopping: null
  continuous_eval_timeout: 3600.0
runtime:
  seed: 0
  deterministic: false
  mixed_precision_dtype: auto
  loss_scale: dynamic
  distribution_strategy: one_device
  num_gpus: null
  num_cpu_devices: 1
stages: []
