# For --mode=eval: timm's ResNet-18 as it is, on 100 ImageNet photos.
experiment: classification
task:
  model: {num_classes: 1000, input_size: [224, 224, 3]}
  validation_data:
    input_path: ../shared/data/imagenet-samples/labels.csv
    label_column: index_0_999
    center_crop_fraction: 0.9
