"""`hedgerow compress`: from a run and an accuracy budget to the fastest file that passes."""
