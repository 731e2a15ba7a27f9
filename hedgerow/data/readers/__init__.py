"""One reader for each file format. All of them give a `Subset`."""
