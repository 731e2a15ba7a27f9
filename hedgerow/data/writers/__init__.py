"""A writer for each label format. They take records, from a data set or from a model."""
