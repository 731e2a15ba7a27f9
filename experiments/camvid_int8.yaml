# Goes after camvid.yaml: quantization-aware fine-tuning of its run.
experiment: segmentation
task:
  init_checkpoint: runs/camvid
  techniques:
    - {type: quantization}
trainer:
  train_steps: 90
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.0001}}}
