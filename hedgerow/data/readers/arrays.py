"""Reads images that are stored as arrays: IDX, CIFAR binary and npz."""

import functools
import gzip
import logging
import math
import re
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np

from hedgerow.data import classes
from hedgerow.data.readers import user_files
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.request import Request
from hedgerow.data.readers.split_names import first_split, split_name
from hedgerow.data.records import WHOLE, Parts, Record, Subset
from hedgerow.errors import UserError, some
from hedgerow.inference import images

logger = logging.getLogger(__name__)

MAX_ROWS = 10_000_000

_IDX_IMAGES = re.compile(r"(.*?)[-_.]?images[-_.]idx[34][-_.]ubyte(\.gz)?", re.IGNORECASE)
_CIFAR_PIXELS = 3 * 32 * 32
_NPZ_ROLES = {"x": "x", "image": "x", "images": "x", "data": "x", "y": "y", "label": "y"}
_NPZ_ROLES |= {"labels": "y", "target": "y", "targets": "y"}


def find(request: Request) -> Parts:
    path = request.path
    if path.suffix.lower() == ".npz" and path.is_file():
        return _find_npz(path)
    names = request.tree.folder(path).files if path.is_dir() else [path.name]
    home = path if path.is_dir() else path.parent
    files = [home / name for name in names if name.lower().endswith(("ubyte", ".gz", ".bin"))]
    return find_idx(files) or _find_cifar(files, is_alone=len(names) == 1)


def from_arrays(
    source: str, pixels: np.ndarray, labels: np.ndarray, names: list[str] | None = None
) -> Subset:
    """Builds a `Subset` from an array of images and an array of their labels."""
    if pixels.ndim and len(pixels) > MAX_ROWS:
        raise UserError(f"{source} is over the limit of {MAX_ROWS:,} images. Use tfrecords.")
    pixels, (labels, found) = _as_images(source, pixels), _as_labels(source, labels)
    if len(pixels) != len(labels):
        raise UserError(
            f"{source} has {len(pixels)} images and {len(labels)} labels. Pair them up."
        )
    size = pixels.shape[2], pixels.shape[1]
    records = [
        Record(f"{source} #{row}", images.Row(pixels, row), size, label=label)
        for row, label in enumerate(labels.tolist())
    ]
    if names is not None and records and labels.max() >= len(names):
        raise UserError(f"{source} has the label {labels.max()}, but {len(names)} names. Mend one.")
    return Subset(source, records, dict(enumerate(map(classes.clean, names))) if names else found)


def find_idx(files: list[Path]) -> Parts:
    parts = {}
    sets: dict[str, str] = {}
    for file in files:
        if match := _IDX_IMAGES.fullmatch(file.name):
            split = split_name(re.split("[-_]", match[1])[-1]) or WHOLE
            if sets.setdefault(split, match[1]) != match[1]:
                raise UserError(
                    f"{file.parent} holds several data sets, such as {sets[split]} and {match[1]}. "
                    "Give each split's images file as its input_path."
                )
            parts[split] = functools.partial(_read_idx, file)
    return parts


def _find_cifar(files: list[Path], is_alone: bool) -> Parts:
    parts: dict[str, list[Path]] = {}
    for file in files:
        if file.suffix.lower() == ".bin":
            first_word = file.stem.partition("_")[0]
            split = "train" if first_word == "data" else split_name(first_word)
            if split or is_alone:
                parts.setdefault(split or WHOLE, []).append(file)
    return {split: functools.partial(_read_cifar, found) for split, found in parts.items()}


def _find_npz(path: Path) -> Parts:
    """Pairs the arrays by name, such as `x_train` with `y_train`, or `images` with `labels`."""
    keys: dict[str, dict[str, str]] = {}
    arrays = _load_npz(path)
    for key in arrays:
        words = key.lower().split("_")
        split = first_split(words)
        for role in {_NPZ_ROLES[word] for word in words if word in _NPZ_ROLES}:
            if "names" not in words:
                keys.setdefault(split, {})[role] = key
    names = _texts(path, arrays["class_names"].ravel()) if "class_names" in arrays else None
    parts = {
        split: functools.partial(from_arrays, str(path), arrays[k["x"]], arrays[k["y"]], names)
        for split, k in keys.items()
        if len(k) == 2
    }
    if not parts:
        raise UserError(f"{path} has the arrays {some(arrays)}. Name them `images` and `labels`.")
    if len(pair := keys.get("validation", {})) == 1:
        raise UserError(f"{path} has {some(pair.values())} alone. Add its images or its labels.")
    used = {"class_names", *(key for split in parts for key in keys[split].values())}
    if unused := [key for key in arrays if key not in used]:
        logger.warning("In %s, these arrays are not used: %s.", path, some(unused))
    return parts


def _load_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
            user_files.check_size(path, sum(_unpacked_bytes(archive, each) for each in members))
            read = functools.partial(np.lib.format.read_array, allow_pickle=False)
            return {user_files.stem(each.filename): read(archive.open(each)) for each in members}
    except UserError:
        raise
    except (OSError, ValueError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise UserError(
            f"{path} is not an npz of plain arrays. Save numbers or text with numpy.savez."
        ) from None


def _unpacked_bytes(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """Returns the memory that an array needs. Its header may ask for more than the archive says."""
    with archive.open(member) as file:
        is_first = np.lib.format.read_magic(file) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read(file)
    return max(member.file_size, math.prod(shape) * dtype.itemsize)


def _texts(source: object, array: np.ndarray) -> list[str]:
    try:
        return [each.decode() if isinstance(each, bytes) else str(each) for each in array.tolist()]
    except UnicodeDecodeError:
        raise UserError(f"{source} has names that are not UTF-8. Save them as text.") from None


def _read_idx(path: Path) -> Subset:
    stem = re.sub(r"(?i)images(.idx)[34](.ubyte).*", r"labels\g<1>1\2", path.name)
    labels = Tree().file(path.parent, stem, f"{stem}.gz")
    if labels is None:
        raise UserError(f"{path} has no labels. Put {stem} beside it.")
    return from_arrays(str(path), _idx_array(path), _idx_array(labels))


def _idx_array(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as stored:
            file = gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
            zeros, kind, rank = struct.unpack(">HBB", file.read(4))
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            if (zeros, kind) == (0, 8) and rank <= 4:
                user_files.check_size(path, math.prod(shape))
                content = file.read(math.prod(shape) + 1)
                if len(content) == math.prod(shape):
                    return np.frombuffer(content, np.uint8).reshape(shape)
    except (OSError, EOFError, zlib.error, struct.error):
        pass
    raise UserError(f"{path} is not a whole IDX file of bytes. Download it again.")


def _read_cifar(files: list[Path]) -> Subset:
    # CIFAR-100, whose files are `train.bin` and `test.bin`, has a coarse label before the fine one.
    user_files.check_size(some(files), sum(file.stat().st_size for file in files))
    content = b"".join(map(user_files.read_bytes, files))
    widths = (1, 2) if "batch" in files[0].name else (2, 1)
    fitting = [width for width in widths if len(content) % (width + _CIFAR_PIXELS) == 0]
    if not fitting:
        raise UserError(f"{some(files)}: not whole CIFAR records. Download the files again.")
    rows = np.frombuffer(content, np.uint8).reshape(-1, fitting[0] + _CIFAR_PIXELS)
    pixels = rows[:, fitting[0] :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    listing = Tree().file(files[0].parent, "batches.meta.txt", "fine_label_names.txt")
    names = [line for _, line in user_files.filled_lines(listing)] if listing else None
    return from_arrays(str(files[0]), pixels, rows[:, fitting[0] - 1], names)


def _as_images(source: str, array: np.ndarray) -> np.ndarray:
    if array.ndim == 4 and array.shape[3] not in (1, 3, 4) and array.shape[1] in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim == 4 and array.shape[3] == 1:
        array = array[..., 0]
    if array.ndim not in (3, 4) or array.shape[3:] not in ((), (3,), (4,)) or not array.size:
        raise UserError(
            f"{source} has images of {array.shape}. Give [count, height, width, 1 or 3]."
        )
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "iufb" or not 0 <= array.min() <= array.max() <= 255:
        raise UserError(f"{source} has pixels outside 0 to 255. Save them as uint8.")
    # Resizing or arithmetic leaves some shares a little above 1.
    return np.rint(array.clip(max=1) * 255.0 if array.max() < 2 else array).astype(np.uint8)


def _as_labels(source: str, array: np.ndarray) -> tuple[np.ndarray, dict[int, str] | None]:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 1 and array.dtype.kind in "US":
        texts = list(map(classes.clean, _texts(source, array)))
        names = classes.numbered(texts)
        ids = {name: number for number, name in names.items()}
        return np.array([ids[text] for text in texts]), names
    if array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        array = array.argmax(axis=1)
    is_numeric = array.dtype.kind in "iufb" and np.isfinite(array).all()
    is_whole = is_numeric and (array >= 0).all() and (array == np.round(array.astype(float))).all()
    if array.ndim != 1 or not is_whole:
        raise UserError(f"{source}: give each image one label, a whole number from 0 or a name.")
    return array.astype(np.int64), None
