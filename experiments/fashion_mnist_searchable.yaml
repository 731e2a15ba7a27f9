# MobileNetV2, scaled down to fit the limit of spaces/mobilenet.yaml. A search starts from this.
experiment: fashion_mnist
task:
  model:
    input_size: [32, 32, 1]
    backbone: {searchable_mobilenet: {filter_size_scale: 0.53}}
  validation_fraction: 0.1
trainer:
  train_epochs: 1
  validation_interval: 25%
