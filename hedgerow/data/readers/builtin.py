"""The data sets that `builtin://NAME` stands for."""

from pathlib import Path

from hedgerow.data.readers import arrays
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Parts, Subset
from hedgerow.errors import UserError, suggest

SCHEME = "builtin://"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def find(request: Request) -> Parts:
    path = str(request.params.input_path)
    if not path.startswith(SCHEME):
        return {}
    name = path.removeprefix(SCHEME)
    if name == "digits":
        return {WHOLE: _digits}
    if name != "fashion_mnist":
        raise UserError(f"there is no {path}. {suggest(name, ['digits', 'fashion_mnist'])}")
    if not FASHION_MNIST.is_dir():
        raise UserError(
            f"Fashion-MNIST is not in {FASHION_MNIST}. "
            "Run `apt-get install dataset-fashion-mnist`, "
            "or download its four IDX files from github.com/zalandoresearch/fashion-mnist and give "
            "their folder as task.train_data.input_path."
        )
    return arrays.find_idx(request.tree.files(FASHION_MNIST))


def _digits() -> Subset:
    """Loads Alpaydin and Kaynak's handwritten digits, which scikit-learn ships in 17 shades."""
    from sklearn import datasets

    digits = datasets.load_digits()
    return arrays.from_arrays(f"{SCHEME}digits", digits.images / 16, digits.target)
