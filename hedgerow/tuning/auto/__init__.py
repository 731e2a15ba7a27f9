"""`hedgerow auto`: a loop over training and export that spends a time budget within limits."""
