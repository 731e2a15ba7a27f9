"""A reader for each file format. `registry` lists them, and tries them in turn on a path.

A reader's `find` takes a `Request` and returns, for each split, a function that reads it
as a `Subset`. It returns nothing if the path is in another format.
"""
