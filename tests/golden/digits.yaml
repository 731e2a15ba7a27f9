format_version: 1
experiment: digits
task:
  model:
    num_classes: null
    input_size: [8, 8, 1]
    widths: {}
    backbone:
      type: small_cnn
      small_cnn:
        widths: [32, 64]
        convs_per_stage: 2
    norm_activation:
      activation: relu
      use_sync_bn: false
      norm_momentum: 0.9
      norm_epsilon: 0.001
    dropout_rate: 0.0
  losses:
    l2_weight_decay: 0.0
    label_smoothing: 0.1
  train_data:
    input_path: builtin://digits
    image_dir: ''
    split: train
    global_batch_size: 32
    is_training: true
    file_column: ''
    label_column: ''
    image_field_key: image/encoded
    label_field_key: image/class/label
    aug_crop: false
    crop_area_range: null
    aug_translate: 0.0
    aug_rand_hflip: false
    color_jitter: 0.0
    aug_type:
      type: null
    mixup_and_cutmix: null
    center_crop_fraction: null
  validation_data:
    input_path: ''
    image_dir: ''
    split: validation
    global_batch_size: 256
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
    center_crop_fraction: 1.0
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
  init_checkpoint: null
  init_checkpoint_modules: all
  freeze_backbone: false
  freeze_to_level: null
  techniques: []
  evaluation:
    top_k: 5
trainer:
  train_epochs: null
  train_steps: 600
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
        initial_learning_rate: 0.005
        decay_steps: 600
        offset: 0
        alpha: 0.0
    warmup:
      type: linear
      linear:
        warmup_steps: 60
        warmup_learning_rate: 0.0
    ema: null
  steps_per_loop: 12
  summary_interval: null
  checkpoint_interval: 60
  validation_interval: 60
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
