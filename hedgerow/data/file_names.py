"""What a file's name tells of where its picture came from."""

import os
import re
from typing import NamedTuple

_ROBOFLOW = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|webp|tiff?|heic))?\.rf\.[0-9a-z]+", re.I)
_AUGMENTOR = re.compile(r".+?_original_(.+)\.[a-z]{3,4}_[0-9a-f-]{36}", re.I)
_CHANGE = (
    r"aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?(?:_?(?:[hv]|lr|ud))?|mirror(?:ed)?"
    r"|rot(?:ated?)?|bright(?:ness|er)?|blur(?:red)?|nois[ey]|crop(?:ped)?|resized|copy"
)
# What is left must hold a number: `leaf_rot_12` and `aug_7` name no other file.
_WITH_ENDING = re.compile(rf"(\D*\d.*?)[ _-]+(?:{_CHANGE})[ _(-]*\d*\)?", re.I)
_WITH_PREFIX = re.compile(r"(?:aug(?:mented)?\d*|flipped|rotated|copy of)[ _-](.*\d.*)", re.I)
_NUMBERED = re.compile(r"(.*\D|)(\d{1,18})(\D*)")
_OF_A_VIDEO = re.compile(r"((?<![a-z])(mp4|m4v|mov|avi|mkv|webm)|frame)[\W_]*$", re.I)


class Frame(NamedTuple):
    """The place of a numbered file among those that are named like it."""

    series: tuple[str, str]
    """What stands before and after the number."""
    number: int

    @property
    def is_of_a_video(self) -> bool:
        return bool(_OF_A_VIDEO.search(self.series[0]))


def stem(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]


def original(name: str) -> str:
    """The stem that `name` was made from by augmenting or copying. Otherwise `name` itself."""
    for pattern in (_ROBOFLOW, _AUGMENTOR, _WITH_ENDING, _WITH_PREFIX):
        if found := pattern.fullmatch(name):
            return original(found[1])
    return name


def frame(name: str) -> Frame | None:
    """Reads a stem by its last number, if it has one."""
    found = _NUMBERED.fullmatch(name)
    return Frame((found[1], found[3]), int(found[2])) if found else None
