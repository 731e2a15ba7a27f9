# Goes after flowers.yaml: its ResNet-18 at half the multiply-accumulates.
experiment: classification
task:
  init_checkpoint: runs/flowers
  techniques:
    - {type: filter_pruning, keep_macs: 0.5, round_to: 16, start: 0, rounds: 1}
trainer:
  train_epochs: 4
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.001}}}
