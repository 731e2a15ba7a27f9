"""Pascal VOC's XML annotations."""

import functools
import logging
import math
from pathlib import Path
from xml.etree.ElementTree import Element

import defusedxml
from defusedxml import ElementTree

from hedgerow.data import classes
from hedgerow.data.readers import boxes, layout, voc_layout
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.records import WHOLE, Dataset, Parts
from hedgerow.errors import UserError, some
from hedgerow.inference import images

logger = logging.getLogger(__name__)

_XML = (".xml",)
_XML_FOLDERS = ("Annotations", "annotation", "labels", "xml")
_IMAGE_FOLDERS = ("JPEGImages", "images")


def find(path: Path, image_dir: Path | None) -> Parts:
    """A VOC root or one of its lists, or any folder of XML files, with or without split folders."""
    if lists := voc_layout.lists(path, "Main"):
        root = voc_layout.root_of(next(iter(lists.values())))
        home = voc_layout.folder(root, *_XML_FOLDERS)
        photos = image_dir or voc_layout.folder(root, *_IMAGE_FOLDERS)
        groups = {s: (f, home, photos, voc_layout.listed(f, home, _XML)) for s, f in lists.items()}
    elif path.is_dir():
        groups = {}
        for split, folder in _split_folders(path).items():
            home = layout.child(folder, *_XML_FOLDERS) or folder
            if files := layout.files_below(home, _XML):
                groups[split] = folder, home, _photos_of(split, folder, image_dir), files
    else:
        return {}
    # All splits at once, since a rare class may be missing from the training images.
    names: dict[str, int] = {}
    everything = dict.fromkeys(file for *_, files in groups.values() for file in files)
    parsed = {file: _parse(file, names) for file in everything}
    ids = {name: number for number, name in classes.numbered(names).items()}
    renumber = [ids[name] for name in names]
    for _, annotation in parsed.values():
        annotation.boxes[:] = [b._replace(class_id=renumber[b.class_id]) for b in annotation.boxes]

    def read(source: Path, home: Path, photos: Path, files: list[Path]) -> Dataset:
        known = voc_layout.by_stem(photos, images.SUFFIXES)
        found = [(str(_photo(f, home, photos, known, parsed[f][0])), parsed[f][1]) for f in files]
        if not lists and (bare := set(map(str, known.values())) - dict(found).keys()):
            logger.warning(
                "These images have no XML file and are not used: %s.", some(sorted(bare))
            )
        return boxes.from_files(str(source), found, {n: name for name, n in ids.items()})

    return {split: functools.partial(read, *group) for split, group in groups.items()}


def _split_folders(path: Path) -> dict[str, Path]:
    """They may lie above the folder of XML files, or below it."""
    for parent in filter(None, (path, layout.child(path, *_XML_FOLDERS))):
        if "train" in (splits := layout.by_split(layout.subfolders(parent))):
            return splits
    return {WHOLE: path}


def _photos_of(split: str, folder: Path, image_dir: Path | None) -> Path:
    names = [name.casefold() for name in _XML_FOLDERS]
    places = [folder] if split == WHOLE else [folder, folder.parent]
    root = next((place.parent for place in places if place.name.casefold() in names), folder)
    photos = image_dir or layout.child(root, *_IMAGE_FOLDERS) or folder
    return (
        photos if split == WHOLE else layout.by_split(layout.subfolders(photos)).get(split, photos)
    )


def _photo(xml: Path, home: Path, photos: Path, known: dict[str, Path], stated: str) -> Path:
    # The XML's own name comes first: files get renamed, and <filename> is left behind.
    file = known.get(xml.relative_to(home).with_suffix("").as_posix()) or layout.locate(
        stated, [photos]
    )
    if file is None:
        raise UserError(f"{xml} has no image in {photos}. Give the images' folder as image_dir.")
    return file


def _parse(path: Path, names: dict[str, int]) -> tuple[str, Annotation]:
    """The stated file name and the annotation. A new class's name is added to `names`."""
    try:
        root = ElementTree.fromstring(layout.read_bytes(path).lstrip())
    except ElementTree.ParseError as error:
        reason = str(error).partition(":")[0]
        raise UserError(f"{path}:{error.position[0]}: {reason}. Mend the XML there.") from None
    except (defusedxml.DefusedXmlException, LookupError):
        raise UserError(
            f"{path} defines entities or an unknown encoding. Save it plainly."
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].casefold()
    if root.tag != "annotation":
        raise UserError(
            f"{path} starts with <{root.tag}>, and Pascal VOC with <annotation>. Move it."
        )
    found = []
    for item in root.findall("object"):
        name = classes.clean(item.findtext("name") or "")
        if not name:
            raise UserError(f"{path} has an <object> with no <name>. Name its class.")
        corners = [_number(path, item, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
        difficult = (item.findtext("difficult") or "").strip().casefold() in ("1", "1.0", "true")
        found.append(Box(corners, names.setdefault(name, len(names)), difficult=difficult))
    stated = [f"size/{side}" for side in ("width", "height")]
    width, height = (round(_number(path, root, t)) if root.findtext(t) else 0 for t in stated)
    annotation = Annotation(str(path), found, (width, height) if width and height else None)
    return (root.findtext("filename") or "").strip(), annotation


def _number(path: Path, element: Element, tag: str) -> float:
    text = element.findtext(tag)
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    raise UserError(f"{path}: <{tag}> is {text!r:.40}. Write a number there.")
