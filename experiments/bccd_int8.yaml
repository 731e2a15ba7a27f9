# Quantization-aware training of bccd.yaml's model.
experiment: detection
task:
  train_data: {input_path: ../shared/data/bccd}
  init_checkpoint: runs/bccd
  techniques: [{type: quantization}]
trainer:
  train_steps: 120
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.0001}}}
