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
_VIDEO = r"(?:(?<![a-z])(?:mp4|m4v|mov|avi|mkv|webm)|frame)[\W_]*"
_OF_A_VIDEO = re.compile(rf"{_VIDEO}$", re.I)
# A time or a camera may follow a frame's number. In `frame_3_0012` the 3 may be the video's.
_FRAME_NUMBER = re.compile(rf"(.*{_VIDEO})(\d{{3,18}}|\d\d?(?=[\W_]*[a-z]))(?!\d)(.*)", re.I)
_LAST_NUMBER = re.compile(r"(|.*?\D)(\d{1,18})((?:[\W_]+(?:cam(?:era)?\d+|\d+x\d+))*\D*)", re.I)

FEW_SIBLINGS = 4
"""So many files may be taken for siblings by an ending such as `_crop_1` alone."""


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


def before_export(name: str) -> str:
    """Returns a stem without what Roboflow or Augmentor have added to it."""
    found = _ROBOFLOW.fullmatch(name) or _AUGMENTOR.fullmatch(name)
    return before_export(found[1]) if found else name


def original(name: str) -> str:
    """Returns the stem that `name` seems to be an augmented copy of, or else `name` itself."""
    name = before_export(name)
    found = _WITH_ENDING.fullmatch(name) or _WITH_PREFIX.fullmatch(name)
    return original(found[1]) if found else name


def frame(name: str) -> Frame | None:
    """Reads a stem by the number after a word such as `frame`, or else by its last number."""
    if found := _FRAME_NUMBER.fullmatch(name):
        return Frame((found[1], re.sub(r"[\d.]+", "", found[3])), int(found[2]))
    found = _LAST_NUMBER.fullmatch(name)
    return Frame((found[1], found[3]), int(found[2])) if found else None
