# flowers.yaml's ResNet-18 at half the multiply-accumulates.
experiment: classification
task:
  train_data: {input_path: ../shared/data/flowers}
  init_checkpoint: runs/flowers
  freeze_to_level: null
  techniques:
    - {type: filter_pruning, keep_macs: 0.5, round_to: 16, start: 0, end: 30%, batches: 4}
trainer:
  train_epochs: 6
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.001}}}
