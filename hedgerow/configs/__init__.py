"""What a run is asked to do. Nothing here imports TensorFlow."""
