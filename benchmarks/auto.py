"""Runs `hedgerow auto` on a data set, and stores what it shipped and how long it took.

Run it as `python -m benchmarks.auto NAME DATA OUTPUT [FLAG...]`, with a new OUTPUT. NAME names the
row, and the flags are those of `hedgerow auto`.
"""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks import exports, tables


def main(name: str, data: str, output: str, *flags: str) -> None:
    if Path(output).exists():
        sys.exit(f"{output} exists, so the minutes would be too few. Give a new folder.")
    started = time.monotonic()
    command = [sys.executable, "-m", "hedgerow", "auto", f"--data={data}", f"--output={output}"]
    subprocess.run([*command, *flags], check=True)
    minutes = (time.monotonic() - started) / 60
    report = exports.report_of(Path(output))
    metric = report["main_metric"]
    row = {
        "Run": name,
        "Validation": f"{report['validation'][metric]:.3f}",
        "Test": f"{report['test'][metric]:.3f}" if "test" in report else "",
        "Latency (ms)": f"{report['latency_ms']:.1f}",
        "Size (MB)": f"{report['bytes'] / 1e6:.1f}",
        "Minutes": f"{minutes:.1f}",
    }
    tables.store("auto", row | tables.machine())


if __name__ == "__main__":
    main(*sys.argv[1:])
