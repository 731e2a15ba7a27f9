# Five classes of TensorFlow's flower photos, in class folders. The starter needs no other key.
experiment: mobile_classification
task:
  train_data: {input_path: ../shared/data/flowers}
