# Each stage of the searchable MobileNetV2. Widths are before `filter_size_scale`.
sampler: tpe
limits: {macs: 2000000}
space:
  task.model.backbone.searchable_mobilenet:
    stage1:
      expansion: [1, 3]
      width: {low: 16, high: 64, step: 16}
      depth: {low: 1, high: 2}
      kernel_size: [3, 5]
    stage2:
      expansion: [1, 3, 6]
      width: {low: 16, high: 96, step: 16}
      depth: {low: 1, high: 2}
      kernel_size: [3, 5]
    stage3:
      expansion: [1, 3, 6]
      width: {low: 32, high: 128, step: 16}
      depth: {low: 1, high: 3}
      kernel_size: [3, 5]
    stage4:
      expansion: [1, 3, 6]
      width: {low: 32, high: 128, step: 16}
      depth: {low: 1, high: 3}
      kernel_size: [3, 5]
    stage5:
      expansion: [1, 3, 6]
      width: {low: 48, high: 144, step: 16}
      depth: {low: 1, high: 3}
      kernel_size: [3, 5]
    stage6:
      expansion: [1, 3, 6]
      width: {low: 64, high: 192, step: 16}
      depth: {low: 1, high: 3}
      kernel_size: [3, 5]
    stage7:
      expansion: [1, 3, 6]
      width: {low: 64, high: 320, step: 16}
      depth: {low: 1, high: 2}
      kernel_size: [3, 5]
