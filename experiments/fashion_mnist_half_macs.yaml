# Half the multiply-accumulates.
experiment: fashion_mnist
task:
  init_checkpoint: runs/fashion_mnist_wide
  model: {backbone: {small_cnn: {widths: [32, 64, 128]}}}
  techniques:
    - {type: filter_pruning, keep_macs: 0.5, round_to: 4, start: 0, end: 10%}
trainer:
  train_epochs: 4
  validation_interval: 100%
runtime: {mixed_precision_dtype: auto}
