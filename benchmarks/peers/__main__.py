"""Prints a table for each part that is asked for, with ratios to hedgerow in the same race."""

import argparse
import itertools
import os
import re
import sys
import tempfile
from pathlib import Path

from benchmarks import tables
from hedgerow import processor
from hedgerow.cli import output, process

from . import cases
from .cases import CASES, STARTERS, Case, Starter
from .racing import Contender, Result, race

_TRAINING_SECONDS, _READING_SECONDS = 2.0, 1.5
_PUBLISHED_PEERS = {"training": "Garden", "starters": "PyTorch"}
_COMPILER_CACHE = "TORCHINDUCTOR_CACHE_DIR"
_PRUNING = {"type": "magnitude_pruning", "start": 0, "initial_sparsity": 0.5}
_TECHNIQUES = {
    "magnitude pruning, between choices": _PRUNING | {"update_interval": "100%"},
    "magnitude pruning, choosing every 5 steps": _PRUNING | {"update_interval": 5},
    "quantization": {"type": "quantization", "calibration_batches": 1},
}


def _job(module: str, job: str, case: Case, records: Path, **more: object) -> Contender:
    arguments = {"job": job, "experiment": case.experiment, "keys": case.keys(records), **more}
    tuned = {"TF_ENABLE_ONEDNN_OPTS": "1"} if "dtype" in more else {}
    return Contender(sys.executable, module, arguments, tuned)


def _dtypes() -> list[str]:
    return ["float32", "bfloat16"] if processor.has_bfloat16() else ["float32"]


def training(case: Case, records: Path, flags: argparse.Namespace) -> dict[str, Contender]:
    found = {"hedgerow": _job("ours", "train", case, records)}
    for dtype in _dtypes():
        found[f"Garden, oneDNN and {dtype}"] = _job("garden", "train", case, records, dtype=dtype)
    ways = itertools.product(_dtypes(), (0, 1))
    for each, workers in ways if case.timm_name and flags.torch else ():
        arguments = {"name": case.timm_name, "folder": str(flags.data / "flowers")}
        arguments |= {"side": cases.CLASSIFIER_SIDE, "batch_size": cases.CLASSIFIER_BATCH}
        arguments |= {"bfloat16": each == "bfloat16", "workers": workers}
        found[f"PyTorch, {each}, {workers} loader workers"] = Contender(
            flags.torch, "pytorch.classifier", arguments
        )
    return found


def starters(starter: Starter, scratch: Path, flags: argparse.Namespace) -> dict[str, Contender]:
    folder = flags.data / starter.data
    ours = {
        "job": "train",
        "experiment": starter.name,
        "keys": starter.keys(folder),
        "cached": True,
    }
    found = {"hedgerow": Contender(sys.executable, "ours", ours)}
    theirs = {"name": starter.name, "folder": str(folder)}
    theirs |= {"size": starter.size, "batch_size": starter.batch_size}
    # Shared, so that only the first contender of each type waits for the compiler.
    cache = {_COMPILER_CACHE: os.environ.get(_COMPILER_CACHE, str(scratch / "compiled"))}
    ways = itertools.product((False, True), _dtypes(), (0, 1))
    for compiled, dtype, workers in ways if flags.torch else ():
        way = {"compiled": compiled, "bfloat16": dtype == "bfloat16", "workers": workers}
        name = f"PyTorch, {'compiled' if compiled else 'eager'}, {dtype}, {workers} loader workers"
        found[name] = Contender(flags.torch, "pytorch.starters", theirs | way, cache)
    return found


def reading(case: Case, records: Path, _: argparse.Namespace) -> dict[str, Contender]:
    return {
        "hedgerow": _job("ours", "read", case, records),
        "hedgerow, on one core": _job("ours", "read", case, records, cores=1),
        "hedgerow, from its cache": _job("ours", "read", case, records, cached=True),
        "Garden": _job("garden", "read", case, records),
    }


def techniques(case: Case, records: Path, _: argparse.Namespace) -> dict[str, Contender]:
    found = {name: _job("ours", "train", case, records) for name in ("hedgerow", *_TECHNIQUES)}
    for name, technique in _TECHNIQUES.items():
        found[name].arguments["keys"]["task"]["techniques"] = [technique]
    return found


_PARTS = {
    "training": (training, list(CASES), _TRAINING_SECONDS),
    "starters": (starters, list(STARTERS), _TRAINING_SECONDS),
    "reading": (reading, ["ResNet-18", "DeepLabV3+", "RetinaNet"], _READING_SECONDS),
    "techniques": (techniques, ["ResNet-18", "MobileNetV2"], _TRAINING_SECONDS),
}


def _print_race(title: str, results: dict[str, Result]) -> None:
    ours = results["hedgerow"].images_per_second
    rows = (
        [
            name,
            r.images_per_second,
            ours / r.images_per_second,
            r.seconds_to_first,
            r.peak_megabytes,
        ]
        for name, r in results.items()
    )
    output.print_table([title, "images/s", "hedgerow / it", "first (s)", "peak (MB)"], rows)


def _store_race(model: str, peer: str, results: dict[str, Result]) -> None:
    """The peer gets the best speed and the quickest start of all the ways that it was run."""
    ours, theirs = results["hedgerow"], [r for name, r in results.items() if name.startswith(peer)]
    if not theirs:
        return
    fastest = max(theirs, key=lambda result: result.images_per_second)
    row = {
        "Model": model,
        "Peer": peer,
        "Images/s": f"{ours.images_per_second:.3g}",
        "Speed over peer": f"{ours.images_per_second / fastest.images_per_second:.2f}x",
        "First step (s)": f"{ours.seconds_to_first:.1f}",
        "Peer's (s)": f"{min(result.seconds_to_first for result in theirs):.1f}",
        "Memory (MB)": f"{ours.peak_megabytes:,}",
        "Peer's (MB)": f"{fastest.peak_megabytes:,}",
    }
    tables.store("training_speed", row | tables.machine())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers")
    parser.add_argument("--data", type=Path, required=True, help="has flowers, camvid and bccd")
    parser.add_argument("--torch", help="a Python that has requirements.txt installed")
    everything, known = [*_PARTS, "coco"], CASES | STARTERS
    parser.add_argument("--parts", nargs="+", choices=everything, default=everything)
    parser.add_argument("--models", nargs="+", choices=known, default=known)
    parser.add_argument("--ways", default="", help="a pattern for the names of the peers to run")
    parser.add_argument("--turn_seconds", type=float, help="for a shorter race")
    flags = parser.parse_args()
    process.configure(verbosity=0)
    print(f"{processor.cores()} cores of {processor.describe()}")
    with tempfile.TemporaryDirectory() as folder:
        if set(flags.parts) - {"starters", "coco"}:
            from . import records

            records.write(flags.data, Path(folder))
        for part, (contenders, models, seconds) in _PARTS.items():
            for name in (m for m in models if part in flags.parts and m in flags.models):
                every = contenders(known[name], Path(folder), flags).items()
                chosen = {way: c for way, c in every if re.search(f"^hedgerow$|{flags.ways}", way)}
                results = race(chosen, flags.turn_seconds or seconds)
                _print_race(f"{name}, {part}", results)
                if part in _PUBLISHED_PEERS:
                    row = f"{name}, {_dtypes()[-1]}" if part == "starters" else name
                    _store_race(row, _PUBLISHED_PEERS[part], results)
    if "coco" in flags.parts:
        from . import coco

        ours, theirs = coco.seconds().values()
        print(f"COCO evaluation: {ours:.2f} s, and Garden {theirs:.1f} s ({theirs / ours:.1f}x)")


if __name__ == "__main__":
    main()
