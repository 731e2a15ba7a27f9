# fashion_mnist_student.yaml's student, with the fashion_mnist run as its teacher.
experiment: fashion_mnist
task:
  model: {backbone: {small_cnn: {widths: [8, 24, 32]}}}
  # A teacher that was trained on smoothed labels is soft enough as it is.
  techniques: [{type: distillation, teacher: runs/fashion_mnist, temperature: 1, hardness: 0.9}]
trainer:
  train_epochs: 2
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.02}}}
