# A linear model on fixed scattering features, after Tramèr and Boneh (2021).
experiment: fashion_mnist_dp
task:
  model: {backbone: {type: scattering}}
  train_data: {global_batch_size: 4096}
trainer:
  train_epochs: 20
  optimizer_config:
    learning_rate: {constant: {learning_rate: 12}}
    ema: {average_decay: 0.95}
