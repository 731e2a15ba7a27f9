# 80% of the weights at zero.
experiment: fashion_mnist
task:
  init_checkpoint: runs/fashion_mnist
  techniques:
    - {type: magnitude_pruning, final_sparsity: 0.8, scope: global, start: 0, end: 50%}
trainer:
  train_epochs: 4
  validation_interval: 50%
