# 80% of the weights at zero.
experiment: fashion_mnist
task:
  init_checkpoint: runs/fashion_mnist_wide
  model: {backbone: {small_cnn: {widths: [32, 64, 128]}}}
  techniques:
    - {type: magnitude_pruning, final_sparsity: 0.8, scope: global, start: 0, end: 40%}
trainer:
  train_epochs: 4
  validation_interval: 100%
runtime: {mixed_precision_dtype: auto}
