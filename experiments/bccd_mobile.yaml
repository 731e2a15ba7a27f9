# Blood cells, in Pascal VOC's layout. The starter's own choices suit them.
experiment: mobile_detection
task:
  train_data: {input_path: ../shared/data/bccd}
