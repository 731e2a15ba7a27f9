# Street scenes, as lists of image and mask pairs. The starter's own choices suit them.
experiment: mobile_segmentation
task:
  train_data: {input_path: ../shared/data/camvid}
  losses: {ignore_label: 11}
  class_names:
    [Sky, Building, Pole, Road, Pavement, Tree, SignSymbol, Fence, Car, Pedestrian, Bicyclist]
