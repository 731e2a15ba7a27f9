"""What `--target` changes in a file for one runtime, and how the file is checked there."""
