"""One random data set, written in every format, is read back the same from each."""

import pathlib
import random

import numpy as np
import pytest

from tests.data import formats
from tests.data.reading import Read, warned

_LETTERS = "abcdefgäéñж猫0123456789"


def _words(generator, count, inner):
    """Distinct, with a letter at each end and anything of `inner` between."""
    middles = ("".join(generator.choices(_LETTERS + inner * 2, k=3)) for _ in range(count))
    return [" ".join(f"{chr(103 + n)}{middle}z".split()) for n, middle in enumerate(middles)]


def _data_set(generator):
    names = _words(generator, 3, " ,;'\"&<#:-")
    splits = (
        ["train"] * 3 + ["validation", "test"] + generator.choices(list(formats.SPELLINGS), k=2)
    )
    items = []
    for number, stem in enumerate(_words(generator, len(splits), " .,_-()&'")):
        objects = []
        for place in range(generator.randint(2, 3)):
            x0, x1 = sorted(generator.sample(range(10 * place, 10 * place + 10), 2))
            y0, y1 = sorted(generator.sample(range(25), 2))
            objects.append((names[(number + place) % 3], [x0, y0, x1, y1]))
        items.append(formats.Item(splits[number], stem, objects))
    return items, names


def _with(objects, details):
    return [(*each, detail) for each, detail in zip(objects, details, strict=True)]


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 40))]
)
def test_every_format_gives_back_what_was_written(tmp_path, caplog, seed):
    generator = random.Random(seed)
    items, names = _data_set(generator)
    expected = {
        "classification": lambda item: item.label,
        "detection": lambda item: item.objects,
        "segmentation": lambda item: np.array(["background", *names])[item.mask(names)],
        "instance_segmentation": lambda item: _with(item.objects, item.pixels()),
        "keypoints": lambda item: _with(item.objects, item.keypoints()),
    }
    for task, writers in formats.WRITERS.items():
        for write in writers:
            root = tmp_path / task / write.__name__
            write(formats.Writer(root, items, names, generator))
            read = Read(task, root)
            assert set(read.names) - {"background"} == set(names), root
            for split in formats.SPELLINGS:
                found = {pathlib.Path(k).stem: v for k, v in getattr(read, split).items()}
                wanted = {item.stem: expected[task](item) for item in items if item.split == split}
                np.testing.assert_equal(found, wanted, err_msg=f"{root}: {split}")
            assert not warned(caplog), root
