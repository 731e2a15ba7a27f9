# Goes after fashion_mnist_mobilenet.yaml: quantization-aware fine-tuning of its run.
experiment: fashion_mnist
task:
  init_checkpoint: runs/fashion_mnist_mobilenet
  techniques:
    - {type: quantization}
trainer:
  train_steps: 200
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.0005}}}
