"""Local and remote paths, whole-file writes and locks. Nothing here loads TensorFlow."""
