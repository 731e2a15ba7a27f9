"""Draws the starters' table of `docs/results.md`: accuracy against latency, a plot for each task.

Run it as `python benchmarks/plots.py` after that table has changed.
"""

import re
from pathlib import Path

from matplotlib import ticker
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
METRICS = {
    "classification": "flowers: validation accuracy",
    "segmentation": "CamVid: test mean IoU",
}


def points() -> dict[str, tuple[float, float]]:
    """Each starter's latency, and its test score or else its validation score."""
    section = (DOCS / "results.md").read_text().partition("## The starters")[2]
    table = re.search(r"(?m)(^\|.*\n)+", section)[0]
    rows = [[cell.strip(" `") for cell in line.split("|")[1:]] for line in table.splitlines()[2:]]
    return {row[0]: (float(row[4]), float(row[3] or row[2])) for row in rows}


def main() -> None:
    known = points()
    (DOCS / "images").mkdir(exist_ok=True)
    for task, metric in METRICS.items():
        figure = Figure(figsize=(3.2, 2.6), layout="constrained")
        axes = figure.subplots()
        for name, color in ((f"mobile_{task}", "tab:green"), (task, "tab:grey")):
            axes.plot(*known[name], "o", color=color, label=name)
        score = known[task][1]
        axes.set(xscale="log", xlim=(0.8, 40), ylim=(score - 0.1, score + 0.06))
        axes.set(xlabel="int8 latency on one thread (ms)", ylabel=metric)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter=ticker.NullFormatter())
        axes.grid(alpha=0.3)
        axes.legend(loc="lower left", fontsize="small")
        figure.savefig(DOCS / "images" / f"{task}.png", dpi=90)


if __name__ == "__main__":
    main()
