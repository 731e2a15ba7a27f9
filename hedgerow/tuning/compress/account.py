"""The winner's folder, with the account of the search."""

import csv
from pathlib import Path
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure

from hedgerow.evaluation import drops
from hedgerow.export import directory
from hedgerow.io import files
from hedgerow.tuning.compress import policy
from hedgerow.tuning.compress.journal import Journal
from hedgerow.tuning.journal import Row

COLUMNS = (
    *("number", "cost_reduction", "form", "input_size", "metric", "drop", "drop_low", "drop_high"),
    *("latency_ms", "bytes", "passed", "seconds", "family", "drop_bound"),
    "error",
)
"""Of the published table."""


def publish(journal: Journal, output: Path, more: dict[str, Any]) -> dict[str, Any]:
    """Makes `output` the export of the best candidate so far, all at once."""
    winner = policy.best(journal.outcomes())
    row, baseline = journal.rows[winner], journal.rows[0]
    named = (r | {"passed": journal.passes(r)} for r in journal.rows)
    table = [{key: each.get(key) for key in COLUMNS} for each in named]
    with directory.publishing(journal.export_of(winner), output) as (draft, report):
        files.write_text(draft / "reproduce.yaml", row["config"])
        with (draft / "candidates.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, COLUMNS)
            writer.writeheader()
            writer.writerows(table)
        plot = _plot(table, winner, journal.max_drop, report["main_metric"])
        plot.savefig(draft / "candidates.png")
        report["compression"] = {
            "winner": winner,
            "max_drop": journal.max_drop,
            "speed_up": baseline["latency_ms"] / row["latency_ms"],
            "shrinkage": baseline["bytes"] / row["bytes"],
            **{key: row[key] for key in ("drop", "drop_low", "drop_high", "drop_bound")},
            "unproven": _unproven(journal, row, report["validation"]["examples"]),
            "candidates": table,
            **more,
        }
        # The export has compared the file with its own checkpoint, and not with the original.
        report |= {"drop": row["drop"], "max_drop": journal.max_drop}
    return report


def _unproven(journal: Journal, winner: Row, examples: int) -> dict[str, Any] | None:
    """The cheapest candidate that beats the winner, and missed only for want of images."""
    for row in sorted(journal.rows, key=journal.cost):
        if journal.cost(row) >= journal.cost(winner):
            break
        if needed := drops.images_needed(
            row["drop"], row["drop_bound"], journal.max_drop, examples
        ):
            gain = journal.cost(journal.rows[0]) / journal.cost(row)
            return {"number": row["number"], "gain": gain, "images_needed": needed}
    return None


def _plot(table: list[Row], winner: int, max_drop: float, metric: str) -> Figure:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for row in (row for row in table if not row["error"]):
        place = row["latency_ms"], row["metric"]
        reach = row["drop_high"] - row["drop"], row["drop"] - row["drop_low"]
        marker = "*" if row["number"] == winner else "o" if row["passed"] else "x"
        axes.errorbar(
            *place,
            [[max(each, 0) / 100] for each in reach],
            marker=marker,
            color="tab:green" if row["passed"] else "tab:red",
            markersize=14 if marker == "*" else 6,
            elinewidth=0.6,
        )
        axes.annotate(str(row["number"]), place, xytext=(7, 4), textcoords="offset points")
    floor = table[0]["metric"] - max_drop / 100
    axes.axhline(floor, color="grey", linestyle="--", label="the least allowed")
    axes.set(xscale="log", xlabel="latency (ms)", ylabel=f"validation {metric}")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5, 7)))
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter=ticker.NullFormatter())
    axes.set_title("Candidates, with 95% intervals of the drop. 0 is the baseline.")
    axes.legend()
    return figure
