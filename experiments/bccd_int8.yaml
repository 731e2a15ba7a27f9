# Goes after bccd.yaml: quantization-aware fine-tuning of its run.
experiment: detection
task:
  init_checkpoint: runs/bccd
  techniques:
    - {type: quantization}
trainer:
  train_steps: 150
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.0001}}}
