"""Times every command, and its Python function, in a new process and beside a floor.

Run it as `python -m benchmarks.commands WORK NEW DATA...`, with a folder of new photos to predict
on, and folders of labelled photos. A floor is a program that does only what the command cannot
avoid. It ends with status 1 if a process outlives its last line by more than two seconds.
"""

import argparse
import dataclasses
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import hedgerow
from benchmarks import tables
from hedgerow.configs import kinds

EXIT_SECONDS, BUDGET_MINUTES = 2, 2

_PHOTOS = """
import pathlib
from PIL import Image
files = [f for f in pathlib.Path(folder).rglob("*") if f.suffix.lower() in (".jpg", ".png")]
"""
FLOORS = {
    "import NumPy": "import numpy",
    "import TensorFlow": "import os; os.environ['TF_USE_LEGACY_KERAS'] = '1'; import tensorflow",
    "decode": f"folder = {{data!r}}{_PHOTOS}for file in files: Image.open(file).load()",
    "bare LiteRT": f"""folder = {{new!r}}{_PHOTOS}
import numpy as np
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter({{export!r}} + "/model.tflite")
(image,), run = interpreter.get_input_details(), interpreter.get_signature_runner()
for file in files:
    resized = Image.open(file).convert("RGB").resize(image["shape"][2:0:-1], Image.BILINEAR)
    run(image=np.asarray(resized, image["dtype"])[None])
""",
}
_LOADING = "import TensorFlow", "decode"
_SPACE = "space: {task.backbone_rate_factor: [0.2, 0.5]}"


@dataclasses.dataclass(frozen=True)
class Case:
    flags: dict[str, Any]
    floor: tuple[str, ...] = ()
    """Names in `FLOORS`, whose times add up. With none, the floor is the command's time budget."""
    function: str | None = None
    """Its name in the Python API, if it has one."""


def cases(data: str, new: str, starter: str, run: str, export: str, output: str) -> dict[str, Case]:
    """Each command's case, after those whose output it needs."""
    training = {"experiment": starter, "data": data, "model_dir": output}
    training["params_override"] = "trainer.train_steps=20,trainer.validation_interval=100%"
    of_run, of_photos = {"model_dir": run, "output": output}, {"data": data, "output": output}
    predicting = {"model": export, "input": new, "output": output}
    budget = {"budget_minutes": BUDGET_MINUTES}
    return {
        "experiments": Case({}, ("import NumPy",)),
        "data": Case(of_photos, ("decode",), "inspect_data"),
        "train": Case(training, _LOADING, "train"),
        "export": Case(of_run | {"format": "litert"}, _LOADING, "export_model"),
        "predict": Case(predicting, ("bare LiteRT",)),
        "pick": Case(predicting | {"count": 20}, ("bare LiteRT",), "pick"),
        "evaluate": Case({"model": export}, _LOADING, "evaluate"),
        "benchmark": Case({"model": export, "output": output}, ("bare LiteRT",)),
        "analyze": Case({"model_dir": run}, ("import TensorFlow",)),
        "report": Case({"model_dir": run}, _LOADING),
        "audit": Case(of_photos, _LOADING, "audit"),
        "sensitivity": Case(of_run, _LOADING),
        "search": Case(training | {"space": f"{run}.yaml", "trials": 2}, _LOADING),
        "compress": Case(of_run | budget | {"max_drop": 1}, function="compress"),
        "auto": Case(of_photos | budget, function="auto"),
    }


def timed(*arguments: str) -> tuple[float, float]:
    """Runs Python, and returns its seconds: in all, and after its last line."""
    started = last = time.perf_counter()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-u", *arguments], text=True, **streams) as process:
        lines = []
        for line in process.stdout:
            lines.append(line)
            last = time.perf_counter()
    if process.returncode:
        sys.exit(f"{process.args} failed:\n{''.join(lines[-20:])}")
    return (ended := time.perf_counter()) - started, ended - last


def measure(
    data: Path, new: Path, work: Path, names: list[str], functions: list[str]
) -> list[float]:
    """Stores a row for each command, and returns the seconds that each took to exit."""
    starter = kinds.get(hedgerow.inspect_data(data=data)["task"]).starter
    places = {"data": str(data), "new": str(new)}
    places |= {"run": str(work / "train"), "export": str(work / "export")}
    work.mkdir(parents=True, exist_ok=True)
    (work / "train.yaml").write_text(_SPACE)
    floors, exits = {}, []
    for name in names:
        case = cases(starter=starter, output=str(work / name), **places)[name]
        flags = (f"--{flag}={value}" for flag, value in case.flags.items())
        seconds, exiting = timed("-m", "hedgerow", name, *flags)
        for part in set(case.floor) - floors.keys():
            floors[part] = timed("-c", FLOORS[part].format(**places))[0]
        floor = sum(map(floors.get, case.floor)) or 60 * BUDGET_MINUTES
        row = {
            "Command": f"`{name}`, {data.name}",
            "Time (s)": f"{seconds:.1f}",
            "Floor": " + ".join(case.floor) or "its budget",
            "Over the floor": f"{seconds / floor:.1f}x",
            "Exit (s)": f"{exiting:.2f}",
        }
        if case.function and name in functions:
            again = cases(starter=starter, output=str(work / f"{name}.python"), **places)[name]
            call = f"import hedgerow; hedgerow.{case.function}(**{json.dumps(again.flags)})"
            row["In Python (s)"] = f"{timed('-c', call)[0]:.1f}"
        tables.store("commands", row | tables.machine())
        exits.append(exiting)
    return exits


def main() -> int:
    every = list(cases(*[""] * 6))
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    parser.add_argument("work", type=Path, help="a new folder for the commands' output")
    parser.add_argument("new", type=Path, help="photos that are in none of the data")
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--commands", nargs="+", choices=every, default=every)
    parser.add_argument("--functions", nargs="*", choices=every, default=every)
    flags = parser.parse_args()
    exits = [
        seconds
        for data in flags.data
        for seconds in measure(
            data, flags.new, flags.work / data.name, flags.commands, flags.functions
        )
    ]
    return int(max(exits) > EXIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
