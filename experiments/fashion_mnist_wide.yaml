# A network of usual size for this data, from which the pruned ones start.
experiment: fashion_mnist
task:
  model: {backbone: {small_cnn: {widths: [32, 64, 128]}}}
trainer:
  train_epochs: 4
  validation_interval: 100%
runtime: {mixed_precision_dtype: auto}
