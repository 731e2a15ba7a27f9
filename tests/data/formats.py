"""Writes one data set in every format, in the style that a random generator picks."""

import csv
import dataclasses
import json
import unicodedata
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import yaml

from tests.data.reading import SIZE, write

SPELLINGS = {
    "train": ["train", "Train", "training", "train2017", "train_set"],
    "validation": ["val", "Valid", "validation", "dev", "minival", "val_data"],
    "test": ["test", "Testing", "test2017", "holdout"],
}
PATH_STYLES = [
    lambda path: path,
    lambda path: path.replace("/", "\\"),
    lambda path: path.rpartition("/")[2],
    lambda path: path.rpartition("/")[2].rpartition(".")[0],
    lambda path: path.upper(),
    lambda path: unicodedata.normalize("NFD", path),
    lambda path: f"/home/someone/data/{path}",
    lambda path: "C:\\Users\\someone\\" + path.replace("/", "\\"),
]


@dataclasses.dataclass
class Item:
    """An image whose first object gives its class. The objects do not overlap."""

    split: str
    stem: str
    objects: list[tuple[str, list[int]]]

    @property
    def label(self):
        return self.objects[0][0]

    def mask(self, names):
        values = np.zeros(SIZE[::-1], np.uint8)
        for name, (x0, y0, x1, y1) in self.objects:
            values[y0:y1, x0:x1] = 1 + names.index(name)
        return values


class Writer:
    def __init__(self, root, items, names, random):
        self.root, self.items, self.names, self.random = root, items, names, random
        self.spelled = {split: random.choice(each) for split, each in SPELLINGS.items()}
        self.style = random.choice(PATH_STYLES)
        self.suffix = random.choice([".png", ".PNG", ".jpg"])

    def splits(self):
        for split, word in self.spelled.items():
            yield word, [item for item in self.items if item.split == split]

    def image(self, folder, item):
        """Writes it, and gives its name as an annotation has it."""
        write(self.root, {(path := f"{folder}/{item.stem}{self.suffix}"): None})
        return self.style(path)

    def table(self, name, rows):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, delimiter=self.random.choice(",;\t")).writerows(rows)

    def shuffled_names(self):
        return self.random.sample(self.names, len(self.names))


def class_folders(w):
    for word, items in w.splits():
        for item in items:
            w.image(f"{word}/{item.label}", item)


def table_with_splits(w):
    rows = [(w.image("images", i), i.label, w.spelled[i.split]) for i in w.items]
    w.table("all.csv", [("id", "label", w.random.choice(["split", "data set", "use"])), *rows])


def table_for_each_split(w):
    for word, items in w.splits():
        w.table(
            f"{word}.csv", [("image_id", "breed"), *((w.image(word, i), i.label) for i in items)]
        )


def one_hot(w):
    for word, items in w.splits():
        names = w.shuffled_names()
        rows = [(w.image(word, i), *(int(name == i.label) for name in names)) for i in items]
        w.table(f"{word}/_classes.csv", [("filename", *names), *rows])


def _points(box):
    x0, y0, x1, y1 = box
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def coco(w):
    for word, items in w.splits():
        ids = {name: 7 * number for number, name in enumerate(w.shuffled_names())}
        content = {
            "images": [{"id": n, "file_name": w.image(word, i)} for n, i in enumerate(items)],
            "categories": [{"id": number, "name": name} for name, number in ids.items()],
            "annotations": [
                {
                    "image_id": n,
                    "category_id": ids[name],
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "segmentation": [np.ravel(_points((x0, y0, x1, y1))).tolist()],
                }
                for n, item in enumerate(items)
                for name, (x0, y0, x1, y1) in item.objects
            ],
        }
        write(w.root, {f"annotations/instances_{word}.json": content})


def voc(w):
    tags = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    for word, items in w.splits():
        write(w.root, {f"ImageSets/Main/{word}.txt": "\n".join(item.stem for item in items)})
        for item in items:
            objects = "".join(
                f"<object><name>{escape(name)}</name><bndbox>{tags.format(*box)}</bndbox></object>"
                for name, box in item.objects
            )
            text = f"<filename>{escape(w.image('JPEGImages', item))}</filename>{objects}"
            write(w.root, {f"Annotations/{item.stem}.xml": f"<annotation>{text}</annotation>"})


def _yolo_outlines(item, names):
    rows = [(names.index(name), *np.divide(_points(box), SIZE).flat) for name, box in item.objects]
    # A point twice, so that not all outlines have four corners, as rotated boxes do.
    rows[0] += rows[0][-2:]
    return "\n".join(" ".join(map(str, row)) for row in rows)


def yolo(w):
    names = w.shuffled_names()
    for word, items in w.splits():
        for item in items:
            w.image(f"images/{word}", item)
            write(w.root, {f"labels/{word}/{item.stem}.txt": _yolo_outlines(item, names)})
    start = w.random.choice(["", "../", "/content/data/"])
    keys = {split: f"{start}images/{word}" for split, word in w.spelled.items()}
    write(w.root, {"data.yaml": yaml.safe_dump(keys | {"names": names})})


def darknet(w):
    names = w.shuffled_names()
    write(w.root, {"obj.names": "\r\n".join(names)})
    for word, items in w.splits():
        write(w.root, {f"{word}.txt": "\n".join(w.image("obj", item) for item in items)})
        write(w.root, {f"obj/{item.stem}.txt": _yolo_outlines(item, names) for item in items})


def labelme(w):
    for word, items in w.splits():
        for item in items:
            shapes = [{"label": name, "points": _points(box)} for name, box in item.objects]
            content = {"imagePath": w.image(word, item), "shapes": shapes}
            write(w.root, {f"{word}/{item.stem}.json": json.dumps(content)})


def cvat(w):
    pictures = []
    for item in w.items:
        word, box = w.spelled[item.split], '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
        boxes = "".join(box.format(quoteattr(name), *each) for name, each in item.objects)
        name = quoteattr(w.image(f"images/{word}", item))
        pictures.append(f'<image name={name} subset="{word}">{boxes}</image>')
    write(w.root, {"annotations.xml": f"<annotations>{''.join(pictures)}</annotations>"})


def box_table(w):
    header = "filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"
    for word, items in w.splits():
        rows = [(w.image(word, i), *SIZE, name, *box) for i in items for name, box in i.objects]
        w.table(f"{word}/_annotations.csv", [header, *rows])


def roboflow_masks(w):
    for word, items in w.splits():
        names = w.shuffled_names()
        w.table(
            f"{word}/_classes.csv", [("Pixel Value", "Class"), *enumerate(["background", *names])]
        )
        for item in items:
            w.image(word, item)
            write(w.root, {f"{word}/{item.stem}_mask.png": item.mask(names)})


WRITERS = {
    "classification": [class_folders, table_with_splits, table_for_each_split, one_hot],
    "detection": [coco, voc, yolo, darknet, labelme, cvat, box_table],
    "segmentation": [coco, yolo, darknet, labelme, cvat, roboflow_masks],
}
