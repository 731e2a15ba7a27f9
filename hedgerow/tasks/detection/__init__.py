"""Object detection, and instance segmentation and keypoints, which build on it."""
