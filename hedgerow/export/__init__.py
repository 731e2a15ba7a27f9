"""SavedModel, LiteRT and ONNX files, and the runtimes that read them back."""
