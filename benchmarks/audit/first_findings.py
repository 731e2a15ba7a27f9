"""Counts how many of the first 100 findings of `hedgerow audit --model` are planted faults.

`python -m benchmarks.audit.first_findings DATA MODEL WORK` copies a YOLO or VOC data set, removes
or renames 5% of its boxes, and audits the copy into `WORK/audit`. The first findings that were not
planted go to `WORK/unplanted.jsonl`, since some of them are real faults.
"""

import argparse
import json
import random
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import tables
from benchmarks.audit import boxes
from hedgerow.auditing.findings import Finding
from hedgerow.commands.data import audit
from hedgerow.data.readers import outlines
from hedgerow.inference import raw_boxes
from hedgerow.report import audit_page

FIRST = 100
KINDS = ("misnamed_box", "missing_box", "stray_box")


def spoil_yolo(source: Path, copy: Path, seed: int) -> list[dict]:
    """Writes the spoiled copy, and returns the kind, image and box of each planted fault."""
    for file in filter(Path.is_file, source.rglob("*")):
        (target := copy / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    rows = {
        file: [line.split() for line in file.read_text().splitlines() if line.strip()]
        for file in sorted(copy.glob("*/labels/*.txt"))
    }
    objects = [(file, row) for file, own in rows.items() for row in own]
    classes, lots = sorted({row[0] for _, row in objects}), random.Random(seed)
    planted = []
    for number, (file, row) in enumerate(lots.sample(objects, round(boxes.SHARE * len(objects)))):
        (image,) = (file.parents[1] / "images").glob(f"{file.stem}.*")
        box = np.array(outlines.centred(*map(float, row[1:]))) * np.tile(Image.open(image).size, 2)
        if number % 2:
            row[0] = lots.choice([other for other in classes if other != row[0]])
        else:
            rows[file].remove(row)
        kind = "misnamed_box" if number % 2 else "missing_box"
        planted.append({"kind": kind, "stem": file.stem, "box": box})
    for file, own in rows.items():
        file.write_text("".join(" ".join(row) + "\n" for row in own))
    return planted


def is_about(finding: dict, fault: dict) -> bool:
    """Whether a finding has the fault's kind and image, and its box with an IoU of 0.5."""
    is_alike = (finding["kind"], Path(finding["file"]).stem) == (fault["kind"], fault["stem"])
    return is_alike and raw_boxes.ious(np.array(finding["box"]), np.array(fault["box"])) >= 0.5


def orders(findings: list[dict]) -> dict[str, list[dict]]:
    """Returns the findings in each order in which a user may meet them."""
    by_score = sorted(findings, key=lambda each: -each["score"])
    groups = audit_page.by_image(Finding(f["kind"], f["file"], f["score"], f) for f in findings)
    on_page = [dict(each.details) for group in groups for each in group]
    return {"in the file": findings, "by score": by_score, "on the page": on_page}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    flags = parser.parse_args()
    data, output = flags.work / "data", flags.work / "audit"
    spoil = boxes.spoil if (flags.data / "Annotations").is_dir() else spoil_yolo
    planted = spoil(flags.data, data, flags.seed)
    print(audit(data=data, model=flags.model, output=output)["judge"]["text"])
    lines = (output / "findings.jsonl").read_text().splitlines()
    findings = [each for each in map(json.loads, lines) if each["kind"] in KINDS]
    for kind in KINDS:
        own = [each for each in findings if each["kind"] == kind]
        faults = [fault for fault in planted if fault["kind"] == kind]
        found = sum(any(is_about(each, fault) for each in own) for fault in faults)
        print(f"{kind}: {len(own)} findings, with {found} of the {len(faults)} planted")
    unplanted, row = [], {"Data": flags.data.name, "Findings": f"{len(findings):,}"}
    for name, ordered in orders(findings).items():
        first = ordered[:FIRST]
        others = [each for each in first if not any(is_about(each, fault) for fault in planted)]
        print(f"{name}: {len(first) - len(others)} of the first {len(first)} are planted")
        row[f"Planted, {name}"] = str(len(first) - len(others))
        unplanted += [json.dumps(each) + "\n" for each in others]
    (flags.work / "unplanted.jsonl").write_text("".join(dict.fromkeys(unplanted)))
    if len(findings) >= FIRST:
        tables.store("first_findings", row)


if __name__ == "__main__":
    main()
