"""Runs a model on images, with NumPy and Pillow. Nothing here loads TensorFlow."""
