# Quantization-aware training of camvid.yaml's model.
experiment: segmentation
task:
  train_data: {input_path: ../shared/data/camvid}
  losses: {ignore_label: 11}
  class_names:
    [Sky, Building, Pole, Road, Pavement, Tree, SignSymbol, Fence, Car, Pedestrian, Bicyclist]
  init_checkpoint: runs/camvid
  techniques: [{type: quantization}]
trainer:
  train_steps: 90
  validation_interval: 100%
  optimizer_config: {learning_rate: {cosine: {initial_learning_rate: 0.0001}}}
