"""Models as flat graphs of standard layers, and the rewrites of that form."""
