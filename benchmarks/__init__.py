"""The scripts that measure the published figures. README.md has their methods."""
