"""The programs that run exported files. Each is imported only when a file needs it."""
