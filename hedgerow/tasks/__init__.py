"""Classification, segmentation and detection: inputs, losses, metrics and decoding."""
