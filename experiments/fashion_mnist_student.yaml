# A student of a quarter of the arithmetic, trained alone.
experiment: fashion_mnist
task:
  model: {backbone: {small_cnn: {widths: [8, 24, 32]}}}
trainer:
  train_epochs: 2
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.02}}}
