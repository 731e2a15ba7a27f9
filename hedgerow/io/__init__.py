"""Local and remote paths, whole-file writes, locks and text. Nothing here loads TensorFlow."""
