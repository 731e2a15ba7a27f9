import json

import numpy as np
import pytest

import hedgerow
from tests import toy


@pytest.mark.slow
def test_several_labels_go_from_a_csv_through_training_and_export_to_predict(tmp_path, cli):
    """Each picture has a stripe of each of its colours, and may have none."""
    data, run, export = tmp_path / "data", tmp_path / "run", tmp_path / "export"
    truth, random = {}, np.random.default_rng(0)
    for number in range(96):
        pixels = random.integers(100, 140, (32, 32, 3), dtype=np.uint8)
        present = [place for place in range(3) if number >> place & 1]
        for place in present:
            pixels[10 * place : 10 * place + 10] = toy.COLORS[place]
        toy.save(data / f"{number}.png", pixels)
        truth[f"{number}.png"] = [toy.NAMES[place] for place in present]
    rows = [f'{name},"{",".join(labels)}"' for name, labels in truth.items()]
    (data / "labels.csv").write_text("\n".join(["file,labels", *rows]))
    keys = "task.train_data.is_multilabel=true,task.train_data.aug_crop=false"
    keys += ",task.validation_data.aug_crop=false"
    results = hedgerow.run_experiment(toy.config("classification", data, keys, steps=200), run)
    assert results["validation"]["meanPR-AUC"] > 0.95
    assert cli("export", f"--model_dir={run}", f"--output={export}", "--format=litert").status == 0
    assert (export / "labels.txt").read_text().split() == toy.NAMES
    assert (
        cli("predict", f"--model={export}", f"--input={data}", f"--output={tmp_path}/p").status == 0
    )
    lines = map(json.loads, (tmp_path / "p" / "predictions.jsonl").read_text().splitlines())
    found = {line["file"]: sorted(each["label"] for each in line["labels"]) for line in lines}
    assert found == truth
