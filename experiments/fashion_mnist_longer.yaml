# The dense model trained further, for as long as the pruned ones are.
experiment: fashion_mnist
task:
  init_checkpoint: runs/fashion_mnist_wide
  model: {backbone: {small_cnn: {widths: [32, 64, 128]}}}
trainer:
  train_epochs: 4
  validation_interval: 100%
runtime: {mixed_precision_dtype: auto}
