"""Counts the groups of related images that `hedgerow data` finds.

Run it as `python -m benchmarks.groups DATA...`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import tables


def main(paths: list[str]) -> None:
    for data in paths:
        with tempfile.TemporaryDirectory() as output:
            flags = f"--data={data}", f"--output={output}", "--json"
            printed = subprocess.check_output([sys.executable, "-m", "hedgerow", "data", *flags])
        found = json.loads(printed)
        counts = {"Images": f"{found['images']:,}", "Groups": f"{found['groups']:,}"}
        tables.store("groups", {"Data": Path(data).name} | counts)


if __name__ == "__main__":
    main(sys.argv[1:])
