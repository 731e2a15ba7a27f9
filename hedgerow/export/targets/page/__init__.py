"""The static files of `--target=web`."""
