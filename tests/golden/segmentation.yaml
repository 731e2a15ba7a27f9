format_version: 1
experiment: segmentation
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
    decoder:
      type: fpn
      fpn:
        num_filters: 64
        use_separable_conv: false
    min_level: 2
    max_level: 5
    head:
      level: 2
      feature_fusion: pyramid_fusion
      num_convs: 1
      num_filters: 64
      use_depthwise_convolution: false
      prediction_kernel_size: 1
      low_level: 2
      low_level_num_filters: 48
  losses:
    l2_weight_decay: 0.0
    ignore_label: 255
    class_weights: balanced
    label_smoothing: 0.0
    top_k_percent_pixels: 1.0
  train_data:
    input_path: ''
    image_dir: ''
    split: train
    global_batch_size: 4
    is_training: true
    aug_scale_min: 0.75
    aug_scale_max: 1.5
    aug_rand_hflip: true
    aug_rand_vflip: false
    color_jitter: 0.2
    mask_path: ''
  validation_data:
    input_path: ''
    image_dir: ''
    split: validation
    global_batch_size: null
    is_training: false
    aug_scale_min: 1.0
    aug_scale_max: 1.0
    aug_rand_hflip: true
    aug_rand_vflip: false
    color_jitter: 0.0
    mask_path: ''
  test_data:
    input_path: ''
    image_dir: ''
    split: test
    global_batch_size: null
    is_training: false
    aug_scale_min: 1.0
    aug_scale_max: 1.0
    aug_rand_hflip: true
    aug_rand_vflip: false
    color_jitter: 0.0
    mask_path: ''
  validation_fraction: 0.2
  validation_seed: 0
  max_unreadable_fraction: 0.01
  class_names: null
  init_checkpoint: hf://timm/resnet18.a1_in1k
  init_checkpoint_modules: all
  freeze_backbone: false
  freeze_to_level: 2
  techniques: []
  mask_values: null
  color_table: ''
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
        initial_learning_rate: 0.001
        decay_steps: 100%
        offset: 0
        alpha: 0.0
    warmup:
      type: linear
      linear:
        warmup_steps: 10%
        warmup_learning_rate: 0.0
    ema: null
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
