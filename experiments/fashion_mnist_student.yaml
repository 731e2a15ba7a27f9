# A student of a twentieth of the arithmetic, trained alone.
experiment: fashion_mnist
task:
  model: {backbone: {small_cnn: {widths: [8, 16, 32], convs_per_stage: 1}}}
trainer:
  train_epochs: 3
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.02}}}
