"""Runs `hedgerow auto` on a data set, and stores what it shipped and how long it took.

Run it as `python -m benchmarks.auto NAME DATA OUTPUT [FLAG...]`, with a new OUTPUT. NAME names the
row, and the flags are those of `hedgerow auto`. If one is `--experiment`, they are those of
`hedgerow train`: that starter is trained and exported in int8, as the rival of `auto`.
"""

import subprocess
import sys
import time
from pathlib import Path

import hedgerow
from benchmarks import exports, tables

_HEDGEROW = sys.executable, "-m", "hedgerow"


def run_auto(data: str, output: Path, flags: tuple[str, ...]) -> float:
    """Returns the monotonic time at which a first file was in `output`."""
    command = [*_HEDGEROW, "auto", f"--data={data}", f"--output={output}", *flags]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (output / "report.json").exists():
            time.sleep(0.5)
        first = time.monotonic()
    if process.returncode:
        sys.exit(process.returncode)
    return first


def run_starter(data: str, output: Path, flags: tuple[str, ...]) -> float:
    """Returns the monotonic time at which its only file was in `output`."""
    run = f"--model_dir={output}-run"
    subprocess.run([*_HEDGEROW, "train", f"--data={data}", run, *flags], check=True)
    options = f"--output={output}", "--format=litert", "--precision=int8", "--max_drop=100"
    subprocess.run([*_HEDGEROW, "export", run, *options], check=True)
    return time.monotonic()


def main(name: str, data: str, output: Path, *flags: str) -> None:
    if output.exists():
        sys.exit(f"{output} exists, so the minutes would be too few. Give a new folder.")
    is_starter = any(flag.startswith("--experiment") for flag in flags)
    started = time.monotonic()
    first = (run_starter if is_starter else run_auto)(data, output, flags)
    minutes = (time.monotonic() - started) / 60
    report = exports.report_of(output)
    metric, scores = report["main_metric"], hedgerow.evaluate(output) if is_starter else report
    row = {
        "Run": name,
        "Validation": f"{scores['validation'][metric]:.3f}",
        "Test": f"{scores['test'][metric]:.3f}" if "test" in scores else "",
        "Latency (ms)": f"{report['latency_ms']:.1f}",
        "Size (MB)": f"{report['bytes'] / 1e6:.1f}",
        "First file (s)": f"{first - started:.0f}",
        "Minutes": f"{minutes:.1f}",
    }
    tables.store("auto", row | tables.machine())


if __name__ == "__main__":
    name, data, output, *flags = sys.argv[1:]
    main(name, data, Path(output), *flags)
