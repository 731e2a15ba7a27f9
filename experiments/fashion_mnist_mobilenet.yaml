# MobileNetV2 at half its width.
experiment: fashion_mnist
task:
  model:
    input_size: [32, 32, 1]
    backbone: {type: mobilenet, mobilenet: {model_id: MobileNetV2, filter_size_scale: 0.5}}
trainer:
  train_epochs: 3
  validation_interval: 100%
