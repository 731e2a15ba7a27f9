"""A class for each image, or any number."""
