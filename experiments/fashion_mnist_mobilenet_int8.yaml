# Quantization-aware training of fashion_mnist_mobilenet.yaml's model.
experiment: fashion_mnist
task:
  init_checkpoint: runs/fashion_mnist_mobilenet
  model:
    input_size: [32, 32, 1]
    backbone: {type: mobilenet, mobilenet: {model_id: MobileNetV2, filter_size_scale: 0.5}}
  techniques: [{type: quantization}]
trainer:
  train_steps: 200
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.0003}}}
