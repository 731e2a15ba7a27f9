"""Counts how many spoiled boxes `hedgerow audit --model` finds.

`python -m benchmarks.audit.boxes VOC_FOLDER WORK_FOLDER` copies the data, and removes or renames 5%
of its boxes in every split. As a user would, it trains `mobile_detection` on that copy, for 19
epochs. A second call with the same work folder reuses the run.
"""

import argparse
import random
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks import tables
from benchmarks.audit import running
from hedgerow.inference import raw_boxes

SHARE = 0.05


def spoil(source: Path, copy: Path, seed: int) -> list[dict]:
    """Returns the finding that each change should get."""
    for file in filter(Path.is_file, source.rglob("*")):
        (target := copy / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    trees = {file: ElementTree.parse(file) for file in sorted(copy.glob("Annotations/*.xml"))}
    objects = [(file, each) for file, tree in trees.items() for each in tree.findall("object")]
    names, lots = sorted({each.findtext("name") for _, each in objects}), random.Random(seed)
    wanted = []
    for number, (file, each) in enumerate(lots.sample(objects, round(SHARE * len(objects)))):
        name = each.findtext("name")
        box = [float(each.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")]
        if number % 2:
            each.find("name").text = lots.choice([other for other in names if other != name])
        else:
            trees[file].getroot().remove(each)
        kind = "misnamed_box" if number % 2 else "missing_box"
        wanted.append({"kind": kind, "stem": file.stem, "box": box, "suggested": name})
    for file, tree in trees.items():
        tree.write(file)
    return wanted


def rank(wanted: dict, findings: list[dict]) -> int | None:
    """The place of the finding that has the right image and class, and an IoU of 0.5."""
    for place, each in enumerate(findings):
        is_alike = (Path(each["file"]).stem, each["suggested"]) == (
            wanted["stem"],
            wanted["suggested"],
        )
        if is_alike and raw_boxes.ious(np.array(each["box"]), np.array(wanted["box"])) >= 0.5:
            return place
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    data, run = flags.work / "data", flags.work / "run"
    wanted = spoil(flags.data, data, flags.seed)
    if not (run / "results.json").exists():
        keys = "task.sizing.max_epochs=19,trainer.score_test_data=false"
        given = "--experiment=mobile_detection", f"--data={data}", f"--model_dir={run}"
        command = [sys.executable, "-m", "hedgerow", "train", *given, f"--params_override={keys}"]
        subprocess.run(command, check=True)
    found = running.findings(data, f"--model={run}")
    trained_on = set((data / "ImageSets/Main/train.txt").read_text().split())
    for kind, change in {"missing_box": "removed", "misnamed_box": "renamed"}.items():
        ours = [each for each in found if each["kind"] == kind]
        ranks = [(w["stem"] in trained_on, rank(w, ours)) for w in wanted if w["kind"] == kind]
        print(f"{kind}: {len(ranks)} made, and {len(ours)} findings")
        outcomes = {
            "found": [at is not None for _, at in ranks],
            "among as many first findings": [at is not None and at < len(ranks) for _, at in ranks],
            "found in training images": [at is not None for is_seen, at in ranks if is_seen],
            "found in the others": [at is not None for is_seen, at in ranks if not is_seen],
        }
        for name, shares in outcomes.items():
            print(f"  {name}: {sum(shares)} of {len(shares)} ({np.mean(shares):.3f})")
        row = {
            "Fault": f"{change} boxes in {flags.data.name}",
            "Found": f"{np.mean(outcomes['found']):.2f}",
            "Among the first findings": f"{np.mean(outcomes['among as many first findings']):.2f}",
            "Findings": f"{len(ours):,}",
        }
        tables.store("audit", row)
    print(f"stray_box: none made, and {sum(f['kind'] == 'stray_box' for f in found)} findings")


if __name__ == "__main__":
    main()
