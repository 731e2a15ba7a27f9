# Half the multiply-accumulates.
experiment: fashion_mnist
task:
  init_checkpoint: runs/fashion_mnist
  techniques:
    - {type: filter_pruning, keep_macs: 0.5, round_to: 4, start: 0, end: 15%}
trainer:
  train_epochs: 4
  validation_interval: 50%
