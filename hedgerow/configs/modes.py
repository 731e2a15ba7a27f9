"""What `train` can be asked to do with a config."""

MODES = ("train_and_eval", "train", "eval", "train_and_post_eval", "continuous_eval")
