# Quantization-aware training of bccd.yaml's model.
experiment: detection
task:
  train_data: {input_path: ../shared/data/bccd}
  init_checkpoint: runs/bccd
  # Batches of four would give batch norm worse statistics than it has.
  techniques: [{type: quantization, freeze_batch_norm_at: 0}]
trainer:
  train_steps: 60
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.00002}}}
