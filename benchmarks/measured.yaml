# Written by the benchmarks. Each list is a table, and each of its items is a row.
suite:
- {Data: aquarium, Metric: AP, Validation: '0.413', Test: '0.413', Test in float32: '0.419', Training (min): '6.2', Latency (ms): '8.8', Speed: 4.4x, Processor: Zen 5 EPYC}
- {Data: drones, Metric: AP, Validation: '0.397', Test: '0.420', Test in float32: '0.431', Training (min): '7.7', Latency (ms): '8.8', Speed: 4.4x, Processor: Zen 5 EPYC}
- {Data: steel, Metric: AP, Validation: '0.391', Test: '0.382', Test in float32: '0.383', Training (min): '6.6', Latency (ms): '2.7', Speed: 14x, Processor: Zen 5 EPYC}
- {Data: bccd, Metric: AP, Validation: '0.623', Test: '0.611', Test in float32: '0.615', Training (min): '3.6', Latency (ms): '2.7', Speed: 15x, Processor: Zen 5 EPYC}
- {Data: car-parts, Metric: mask AP, Validation: '0.685', Test: '0.531', Test in float32: '0.534', Training (min): '3.9', Latency (ms): '5.6', Speed: 6.9x, Processor: Zen 5 EPYC}
- {Data: nuclei, Metric: mask AP, Validation: '0.631', Test: '0.628', Test in float32: '0.635', Training (min): '4.5', Latency (ms): '8.8', Speed: 4.4x, Processor: Zen 5 EPYC}
- {Data: glue-tubes, Metric: OKS AP, Validation: '0.990', Test: '0.986', Test in float32: '0.985', Training (min): '2.7', Latency (ms): '2.4', Speed: 16x, Processor: Zen 5 EPYC}
imagenet_start:
- {Data: aquarium, Metric: AP, Validation: '0.266', Test: '0.295', Training (min): '6.6', Speed: 5.0x, Processor: Zen 5 EPYC}
- {Data: drones, Metric: AP, Validation: '0.278', Test: '0.325', Training (min): '7.2', Speed: 5.1x, Processor: Zen 5 EPYC}
- {Data: steel, Metric: AP, Validation: '0.358', Test: '0.345', Training (min): '6.0', Speed: 16x, Processor: Zen 5 EPYC}
- {Data: bccd, Metric: AP, Validation: '0.611', Test: '0.616', Training (min): '4.6', Speed: 17x, Processor: Zen 5 EPYC}
- {Data: car-parts, Metric: mask AP, Validation: '0.667', Test: '0.507', Training (min): '4.6', Speed: 7.7x, Processor: Zen 5 EPYC}
- {Data: nuclei, Metric: mask AP, Validation: '0.635', Test: '0.633', Training (min): '6.2', Speed: 2.9x, Processor: Zen 5 EPYC}
- {Data: glue-tubes, Metric: OKS AP, Validation: '0.992', Test: '0.980', Training (min): '2.8', Speed: 18x, Processor: Zen 5 EPYC}
starters:
- {Starter: '`mobile_classification`', Metric: accuracy, Validation: '0.914', Test: '', Latency (ms): '2.3', Size (MB): '2.9', Processor: Zen 5 EPYC}
- {Starter: '`classification`', Metric: accuracy, Validation: '0.908', Test: '', Latency (ms): '13.8', Size (MB): '11.3', Processor: Zen 5 EPYC}
- {Starter: '`segmentation`', Metric: mean_iou, Validation: '0.664', Test: '0.613', Latency (ms): '21.1', Size (MB): '11.6', Processor: Zen 5 EPYC}
- {Starter: '`detection`', Metric: AP, Validation: '0.576', Test: '0.584', Latency (ms): '15.0', Size (MB): '12.1', Processor: Zen 5 EPYC}
auto:
- {Run: trash, Validation: '0.954', Test: '0.905', Latency (ms): '15.9', Size (MB): '4.7', First file (s): '', Minutes: '9.4', Processor: Zen 5 EPYC}
- {Run: 'trash, seed 1', Validation: '0.954', Test: '0.905', Latency (ms): '17.1', Size (MB): '4.7', First file (s): '33', Minutes: '9.4', Processor: Zen 5 EPYC}
- {Run: 'trash, seed 2', Validation: '0.954', Test: '0.905', Latency (ms): '16.4', Size (MB): '4.7', First file (s): '42', Minutes: '9.4', Processor: Zen 5 EPYC}
- {Run: 'trash, 1 minute', Validation: '0.928', Test: '0.893', Latency (ms): '6.3', Size (MB): '4.7', First file (s): '36', Minutes: '0.7', Processor: Zen 5 EPYC}
- {Run: 'trash, 20 minutes', Validation: '0.961', Test: '0.897', Latency (ms): '10.5', Size (MB): '4.7', First file (s): '33', Minutes: '11.1', Processor: Zen 5 EPYC}
- {Run: 'trash, 30 MB', Validation: '0.951', Test: '0.901', Latency (ms): '6.1', Size (MB): '16.5', First file (s): '', Minutes: '8.5', Processor: Zen 5 EPYC}
- {Run: 'trash, starter', Validation: '0.898', Test: '0.871', Latency (ms): '0.8', Size (MB): '2.9', First file (s): '488', Minutes: '8.1', Processor: Zen 5 EPYC}
- {Run: flowers, Validation: '0.925', Test: '', Latency (ms): '6.0', Size (MB): '4.7', First file (s): '', Minutes: '9.6', Processor: Zen 5 EPYC}
- {Run: 'flowers, seed 1', Validation: '0.950', Test: '', Latency (ms): '6.3', Size (MB): '4.7', First file (s): '27', Minutes: '10.1', Processor: Zen 5 EPYC}
- {Run: 'flowers, seed 2', Validation: '0.925', Test: '', Latency (ms): '15.5', Size (MB): '4.7', First file (s): '29', Minutes: '7.9', Processor: Zen 5 EPYC}
- {Run: 'flowers, 30 MB', Validation: '0.975', Test: '', Latency (ms): '39.4', Size (MB): '23.0', First file (s): '27', Minutes: '9.5', Processor: Zen 5 EPYC}
- {Run: camvid, Validation: '0.770', Test: '0.660', Latency (ms): '15.6', Size (MB): '1.0', First file (s): '86', Minutes: '9.2', Processor: Zen 5 EPYC}
- {Run: 'camvid, 5 minutes, 10 ms', Validation: '0.729', Test: '0.615', Latency (ms): '5.2', Size (MB): '1.0', First file (s): '84', Minutes: '5.1', Processor: Zen 5 EPYC}
- {Run: 'camvid, 20 minutes', Validation: '0.764', Test: '0.652', Latency (ms): '15.0', Size (MB): '1.0', First file (s): '72', Minutes: '19.1', Processor: Zen 5 EPYC}
- {Run: 'camvid, 30 MB', Validation: '0.733', Test: '0.685', Latency (ms): '175.5', Size (MB): '24.0', First file (s): '87', Minutes: '9.8', Processor: Zen 5 EPYC}
- {Run: 'camvid, starter', Validation: '0.733', Test: '0.622', Latency (ms): '5.2', Size (MB): '1.0', First file (s): '542', Minutes: '9.0', Processor: Zen 5 EPYC}
- {Run: lesions, Validation: '0.935', Test: '0.934', Latency (ms): '3.8', Size (MB): '1.0', First file (s): '54', Minutes: '10.1', Processor: Zen 5 EPYC}
- {Run: 'lesions, 30 MB', Validation: '0.935', Test: '0.937', Latency (ms): '3.7', Size (MB): '1.0', First file (s): '64', Minutes: '9.6', Processor: Zen 5 EPYC}
- {Run: aquarium, Validation: '0.415', Test: '0.418', Latency (ms): '9.6', Size (MB): '1.3', First file (s): '', Minutes: '8.2', Processor: Zen 5 EPYC}
- {Run: 'aquarium, 20 minutes', Validation: '0.414', Test: '0.414', Latency (ms): '9.1', Size (MB): '1.3', First file (s): '68', Minutes: '20.1', Processor: Zen 5 EPYC}
- {Run: 'aquarium, starter', Validation: '0.417', Test: '0.426', Latency (ms): '9.1', Size (MB): '1.3', First file (s): '539', Minutes: '9.0', Processor: Zen 5 EPYC}
- {Run: car-parts, Validation: '0.721', Test: '0.561', Latency (ms): '5.4', Size (MB): '1.3', First file (s): '', Minutes: '7.8', Processor: Zen 5 EPYC}
- {Run: 'car-parts, 20 minutes', Validation: '0.732', Test: '0.587', Latency (ms): '5.6', Size (MB): '1.3', First file (s): '67', Minutes: '19.1', Processor: Zen 5 EPYC}
- {Run: 'car-parts, starter', Validation: '0.718', Test: '0.563', Latency (ms): '6.1', Size (MB): '1.3', First file (s): '505', Minutes: '8.4', Processor: Zen 5 EPYC}
- {Run: 'nuclei, 3 minutes', Validation: '0.577', Test: '0.585', Latency (ms): '14.7', Size (MB): '1.2', First file (s): '106', Minutes: '3.0', Processor: Zen 5 EPYC}
- {Run: 'glue-tubes, 3 minutes', Validation: '0.982', Test: '0.994', Latency (ms): '2.1', Size (MB): '1.3', First file (s): '34', Minutes: '2.8', Processor: Zen 5 EPYC}
few_labels:
- {Config: '`flowers_ten_labels`', Each seed: '0.808, 0.792, 0.758', Mean: '0.786', The teacher: ''}
- {Config: '`flowers_ten_labels_taught`', Each seed: '0.908, 0.892, 0.892', Mean: '0.897', The teacher: '0.961'}
- {Config: '`flowers_taught`', Each seed: '0.917, 0.883, 0.908', Mean: '0.903', The teacher: '0.967'}
- {Config: '`camvid_tenth`', Each seed: '0.535', Mean: '0.535', The teacher: ''}
- {Config: '`camvid_tenth_taught`', Each seed: '0.581', Mean: '0.581', The teacher: '0.670'}
compress:
- {Run: '`fashion_mnist`, 10 validation sets', Times as fast: 3.8 to 5.7, Times as small: 3.5 to 11.3, Test drop: 0.02 to 1.06, Within budget: 9 of 10, Processor: Zen 4 EPYC}
- {Run: '`flowers`', Times as fast: '3.1', Times as small: '3.9', Test drop: '', Within budget: no test data, Processor: Zen 5 EPYC}
- {Run: '`camvid`', Times as fast: '6.4', Times as small: '7.8', Test drop: '1.13', Within budget: 0 of 1, Processor: Zen 3 EPYC}
experiments:
- {Config: '`fashion_mnist_longer`', Validation: '0.9427', Test: '0.9321', Size (MB): '1.16', Latency (ms): '0.66', Processor: EPYC with AVX-512}
- {Config: '`fashion_mnist_sparse`', Validation: '0.9417', Test: '0.9299', Size (MB): '0.30', Latency (ms): '0.67', Processor: EPYC with AVX-512}
- {Config: '`fashion_mnist_half_macs`', Validation: '0.9390', Test: '0.9274', Size (MB): '0.55', Latency (ms): '0.41', Processor: EPYC with AVX-512}
- {Config: '`fashion_mnist_mobilenet`', Validation: '0.9017', Test: '0.8915', Size (MB): '2.79', Latency (ms): '0.135', Processor: EPYC with AVX-512}
- {Config: '`fashion_mnist_mobilenet_int8`', Validation: '0.9027', Test: '0.8908', Size (MB): '0.97', Latency (ms): '0.071', Processor: EPYC with AVX-512}
- {Config: '`fashion_mnist_student`', Validation: '0.9029', Test: '0.8916', Size (MB): '0.10', Latency (ms): '0.091', Processor: EPYC with AVX-512}
- {Config: '`fashion_mnist_distilled`', Validation: '0.9140', Test: '0.9004', Size (MB): '0.10', Latency (ms): '0.091', Processor: EPYC with AVX-512}
- {Config: '`fashion_mnist`', Validation: '0.945', Test: '0.935', Size (MB): '', Latency (ms): '', Processor: EPYC with AVX-512}
- {Config: '`fashion_mnist_dp`', Validation: '', Test: '0.866', Size (MB): '', Latency (ms): '', Processor: EPYC with AVX-512}
- {Config: '`fashion_mnist_dp_scattering`', Validation: '', Test: '0.895', Size (MB): '', Latency (ms): '', Processor: EPYC with AVX-512}
training_speed:
- {Model: 'mobile_classification, bfloat16', Peer: PyTorch, Images/s: '238', Speed over peer: 2.00x, First step (s): '6.3', Peer's (s): '3.4', Memory (MB): '1,398', Peer's (MB): '1,167', Processor: Zen 5 EPYC}
- {Model: 'mobile_detection, bfloat16', Peer: PyTorch, Images/s: '65.9', Speed over peer: 1.41x, First step (s): '9.3', Peer's (s): '2.4', Memory (MB): '1,305', Peer's (MB): '1,035', Processor: Zen 5 EPYC}
- {Model: 'mobile_segmentation, float32', Peer: PyTorch, Images/s: '61.5', Speed over peer: 1.14x, First step (s): '12.6', Peer's (s): '3.7', Memory (MB): '1,733', Peer's (MB): '1,141', Processor: Zen 2 EPYC}
- {Model: 'mobile_segmentation, bfloat16', Peer: PyTorch, Images/s: '136', Speed over peer: 0.99x, First step (s): '7.9', Peer's (s): '2.2', Memory (MB): '1,694', Peer's (MB): '1,101', Processor: Zen 5 EPYC}
- {Model: ResNet-18, Peer: Garden, Images/s: '65.8', Speed over peer: 1.11x, First step (s): '15', Peer's (s): '18', Memory (MB): '1,234', Peer's (MB): '1,670', Processor: Xeon}
- {Model: MobileNetV2, Peer: Garden, Images/s: '51.6', Speed over peer: 1.19x, First step (s): '25', Peer's (s): '28', Memory (MB): '1,293', Peer's (MB): '1,934', Processor: Xeon}
- {Model: DeepLabV3+, Peer: Garden, Images/s: '1.56', Speed over peer: 2.79x, First step (s): '34', Peer's (s): '69', Memory (MB): '2,547', Peer's (MB): '3,485', Processor: Xeon}
- {Model: RetinaNet, Peer: Garden, Images/s: '2.38', Speed over peer: 1.07x, First step (s): '33', Peer's (s): '47', Memory (MB): '1,906', Peer's (MB): '2,229', Processor: Xeon}
audit:
- {Fault: wrong labels in flowers, Found: '0.993', Among the first findings: '0.907', Findings: '54'}
copies:
- {Images: flowers, Copies found: 200 of 200, False pairs in 100 images: '0'}
- {Images: coco128, Copies found: 42 of 42, False pairs in 100 images: '0'}
- {Images: bccd, Copies found: 121 of 121, False pairs in 100 images: '0'}
- {Images: CamVid's test frames, Copies found: 77 of 77, False pairs in 100 images: '0.65'}
- {Images: the nuclei's test images, Copies found: 31 of 32, False pairs in 100 images: '0'}
- {Images: 'Fashion-MNIST''s last 1,500 test images', Copies found: 452 of 500, False pairs in 100 images: '0.25'}
groups:
- {Data: flowers, Images: '600', Groups: '596'}
- {Data: bccd, Images: '364', Groups: '362'}
- {Data: steel, Images: '840', Groups: '835'}
- {Data: aquarium, Images: '638', Groups: '564'}
- {Data: camvid, Images: '701', Groups: '4'}
scale:
- {Format: folders, Time (s): 2.0 to 10.6, Over the floor: 1.7 to 0.9, Peak memory (MB): 171.1 to 335.2, Processor: Zen 5 EPYC}
- {Format: CSV of ids, Time (s): 2.2 to 10.9, Over the floor: 1.8 to 0.9, Peak memory (MB): 177.0 to 359.7, Processor: Zen 5 EPYC}
- {Format: COCO JSON, Time (s): 2.2 to 11.9, Over the floor: 1.8 to 1.0, Peak memory (MB): 177.0 to 373.7, Processor: Zen 5 EPYC}
- {Format: tfrecords, Time (s): 5.4 to 14.5, Over the floor: 4.5 to 1.2, Peak memory (MB): 714.3 to 861.8, Processor: Zen 5 EPYC}
yolo:
- {Starter: '`mobile_detection` at 640x640', Against: yolo11n, Speed: 2.2x, Processor: Zen 5 EPYC}
- {Starter: '`instance_segmentation` at 640x640', Against: yolo11n-seg, Speed: 2.6x, Processor: Zen 5 EPYC}
- {Starter: '`keypoints` at 640x640', Against: yolo11n-pose, Speed: 2.7x, Processor: Zen 5 EPYC}
int8_speed:
- {Model: ResNet-18, int8 (ms): '11.0', Speed over float32: 3.6x, Over the stock converter's int8: 1.10x, Processor: EPYC with AVX-512}
- {Model: MobileNetV2, int8 (ms): '4.3', Speed over float32: 2.1x, Over the stock converter's int8: 1.27x, Processor: EPYC with AVX-512}
predicting:
- {Export: aquarium-int8, Bare runtime: 11.4 ms, 'A 640x480 array, one thread': 1.29x, New process to first prediction: 1.42x, 'A list, two cores over one': 1.71x, Processor: Zen 5 EPYC}
- {Export: bccd-int8, Bare runtime: 2.8 ms, 'A 640x480 array, one thread': 1.78x, New process to first prediction: 1.65x, 'A list, two cores over one': 1.63x, Processor: Zen 5 EPYC}
- {Export: aquarium-onnx, Bare runtime: 16.3 ms, 'A 640x480 array, one thread': 1.21x, New process to first prediction: 1.44x, 'A list, two cores over one': 1.85x, Processor: Zen 5 EPYC}
private_step:
- {Library: hedgerow, Plain (images/s): '24,679', Private (images/s): '11,709', Cost of privacy: 2.1x, Processor: EPYC with AVX-512}
- {Library: Opacus, Plain (images/s): '8,069', Private (images/s): '3,001', Cost of privacy: 2.7x, Processor: EPYC with AVX-512}
first_findings:
- {Data: aquarium, Findings: '322', 'Planted, in the file': '87', 'Planted, by score': '86', 'Planted, on the page': '82'}
- {Data: bccd, Findings: '485', 'Planted, in the file': '99', 'Planted, by score': '93', 'Planted, on the page': '89'}
picking:
- {Data: aquarium, Steps: '400', Random: '0.292 (0.318, 0.303, 0.254)', Picked: '0.319 (0.316, 0.307, 0.333)'}
- {Data: trash, Steps: '100', Random: '0.706 (0.722, 0.704, 0.692)', Picked: '0.718 (0.704, 0.730, 0.718)'}
unknown:
- {Model: 'trash, LiteRT int8', Its own: 5.0% of 504, flowers: 98.8% of 600, aquarium: 98.3% of 600, coco128: 98.4% of 128}
- {Model: 'trash, ONNX float32', Its own: 4.4% of 504, flowers: 98.3% of 600, aquarium: 96.2% of 600, coco128: 97.7% of 128}
- {Model: 'trash by `auto`, LiteRT int8_weights', Its own: 4.4% of 504, flowers: 100.0% of 600, aquarium: 100.0% of 600, coco128: 100.0% of 128}
large_photos:
- {Work: results, hedgerow (images/s): '36.2', Ultralytics (images/s): '8.5', Ratio: 4.3x, Processor: Zen 5 EPYC}
- {Work: results and overlays, hedgerow (images/s): '9.1', Ultralytics (images/s): '6.5', Ratio: 1.4x, Processor: Zen 5 EPYC}
tracking:
- {Export: aquarium-int8, Pans: 19 of 63 photos, Objects in the median frames: '253', Tracks: '258', Pans within 10%: '17'}
commands:
- {Command: '`experiments`, bccd', Time (s): '0.3', Floor: import NumPy, Over the floor: 3.4x, Exit (s): '0.01', Processor: Zen 5 EPYC}
- {Command: '`data`, bccd', Time (s): '1.5', Floor: decode, Over the floor: 5.0x, Exit (s): '0.03', In Python (s): '1.8', Processor: Zen 5 EPYC}
- {Command: '`train`, bccd', Time (s): '20.7', Floor: import TensorFlow + decode, Over the floor: 5.1x, Exit (s): '0.25', In Python (s): '25.1', Processor: Zen 5 EPYC}
- {Command: '`export`, bccd', Time (s): '12.1', Floor: import TensorFlow + decode, Over the floor: 3.0x, Exit (s): '0.16', In Python (s): '15.6', Processor: Zen 5 EPYC}
- {Command: '`predict`, bccd', Time (s): '2.9', Floor: bare LiteRT, Over the floor: 1.0x, Exit (s): '0.02', Processor: Zen 5 EPYC}
- {Command: '`experiments`, trash', Time (s): '0.3', Floor: import NumPy, Over the floor: 3.3x, Exit (s): '0.01', Processor: Zen 5 EPYC}
- {Command: '`data`, trash', Time (s): '1.8', Floor: decode, Over the floor: 3.9x, Exit (s): '0.02', In Python (s): '1.9', Processor: Zen 5 EPYC}
- {Command: '`train`, trash', Time (s): '16.9', Floor: import TensorFlow + decode, Over the floor: 4.8x, Exit (s): '0.19', In Python (s): '20.2', Processor: Zen 5 EPYC}
- {Command: '`export`, trash', Time (s): '10.1', Floor: import TensorFlow + decode, Over the floor: 2.9x, Exit (s): '0.16', In Python (s): '13.5', Processor: Zen 5 EPYC}
- {Command: '`predict`, trash', Time (s): '1.4', Floor: bare LiteRT, Over the floor: 0.6x, Exit (s): '0.02', Processor: Zen 5 EPYC}
- {Command: '`pick`, bccd', Time (s): '3.8', Floor: bare LiteRT, Over the floor: 1.3x, Exit (s): '0.03', In Python (s): '3.9', Processor: Zen 5 EPYC}
- {Command: '`evaluate`, bccd', Time (s): '3.6', Floor: import TensorFlow + decode, Over the floor: 0.9x, Exit (s): '0.10', In Python (s): '5.5', Processor: Zen 5 EPYC}
- {Command: '`benchmark`, bccd', Time (s): '8.1', Floor: bare LiteRT, Over the floor: 2.9x, Exit (s): '0.09', Processor: Zen 5 EPYC}
- {Command: '`analyze`, bccd', Time (s): '3.6', Floor: import TensorFlow, Over the floor: 1.0x, Exit (s): '0.11', Processor: Zen 5 EPYC}
- {Command: '`report`, bccd', Time (s): '3.7', Floor: import TensorFlow + decode, Over the floor: 1.5x, Exit (s): '0.09', Processor: Zen 5 EPYC}
- {Command: '`audit`, bccd', Time (s): '2.5', Floor: import TensorFlow + decode, Over the floor: 1.0x, Exit (s): '0.08', In Python (s): '4.8', Processor: Zen 5 EPYC}
- {Command: '`sensitivity`, bccd', Time (s): '402.4', Floor: import TensorFlow + decode, Over the floor: 162.0x, Exit (s): '0.13', Processor: Zen 5 EPYC}
- {Command: '`search`, bccd', Time (s): '34.2', Floor: import TensorFlow + decode, Over the floor: 13.8x, Exit (s): '1.15', Processor: Zen 5 EPYC}
- {Command: '`compress`, bccd', Time (s): '96.2', Floor: its budget, Over the floor: 0.8x, Exit (s): '0.27', In Python (s): '51.4', Processor: Zen 5 EPYC}
- {Command: '`auto`, bccd', Time (s): '112.7', Floor: its budget, Over the floor: 0.9x, Exit (s): '0.26', In Python (s): '123.9', Processor: Zen 5 EPYC}
- {Command: '`pick`, trash', Time (s): '2.6', Floor: bare LiteRT, Over the floor: 1.2x, Exit (s): '0.03', In Python (s): '2.8', Processor: Zen 5 EPYC}
- {Command: '`evaluate`, trash', Time (s): '5.0', Floor: import TensorFlow + decode, Over the floor: 1.4x, Exit (s): '0.12', In Python (s): '7.8', Processor: Zen 5 EPYC}
- {Command: '`benchmark`, trash', Time (s): '4.9', Floor: bare LiteRT, Over the floor: 2.2x, Exit (s): '0.11', Processor: Zen 5 EPYC}
- {Command: '`analyze`, trash', Time (s): '3.9', Floor: import TensorFlow, Over the floor: 1.3x, Exit (s): '0.12', Processor: Zen 5 EPYC}
- {Command: '`report`, trash', Time (s): '4.1', Floor: import TensorFlow + decode, Over the floor: 1.2x, Exit (s): '0.12', Processor: Zen 5 EPYC}
- {Command: '`audit`, trash', Time (s): '45.9', Floor: import TensorFlow + decode, Over the floor: 13.0x, Exit (s): '0.13', In Python (s): '8.0', Processor: Zen 5 EPYC}
- {Command: '`search`, trash', Time (s): '37.1', Floor: import TensorFlow + decode, Over the floor: 10.5x, Exit (s): '1.43', Processor: Zen 5 EPYC}
- {Command: '`auto`, trash', Time (s): '88.7', Floor: its budget, Over the floor: 0.7x, Exit (s): '0.31', Processor: Zen 5 EPYC}
- {Command: '`compress`, trash', Time (s): '57.4', Floor: its budget, Over the floor: 0.5x, Exit (s): '0.24', Processor: Zen 5 EPYC}
