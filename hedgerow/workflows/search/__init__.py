"""`hedgerow search`: an Optuna study over config keys, which any number of workers share."""
