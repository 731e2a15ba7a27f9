"""The same as `hedgerow train`."""

import sys

from hedgerow.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
