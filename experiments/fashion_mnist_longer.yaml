# The dense model trained further, for as long as the compressed ones are.
experiment: fashion_mnist
task:
  init_checkpoint: runs/fashion_mnist
trainer:
  train_epochs: 4
  validation_interval: 50%
