# MobileNetV2 from scratch, as the float model for fashion_mnist_mobilenet_int8.yaml.
experiment: fashion_mnist
task:
  model:
    input_size: [32, 32, 1]
    backbone: {mobilenet: {filter_size_scale: 0.5}}
trainer:
  train_epochs: 3
  validation_interval: 100%
