"""The `predict` command: images and videos in, a folder of predictions out."""
