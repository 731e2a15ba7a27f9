"""The finished candidates, from which a stopped search goes on, and the winner's folder."""

import csv
import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure

from hedgerow import versions
from hedgerow.errors import UserError, some
from hedgerow.export import directory
from hedgerow.io import files
from hedgerow.workflows.compress.policy import Outcome, Plan

COLUMNS = (
    *("number", "pressure", "form", "input_size", "metric", "drop", "drop_low", "drop_high"),
    *("latency_ms", "bytes", "passed", "seconds", "cost_reduction"),
)
"""Of the published table. `pressure` repeats `cost_reduction`, for programs that read that name."""

Row = dict[str, Any]


@dataclasses.dataclass
class Journal:
    """`request` is what must stay the same for the candidates to still count."""

    folder: Path
    request: dict[str, Any]
    rows: list[Row] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if not self._path.exists():
            return
        stored = versions.JOURNAL.upgrade(json.loads(self._path.read_bytes()), self._path)
        if changed := [
            key for key, value in self.request.items() if stored["request"][key] != value
        ]:
            raise UserError(
                f"{self.folder} holds candidates for another {some(changed)}. Give another "
                "--output, or remove that folder."
            )
        self.rows = stored["candidates"]

    def add(self, row: Row) -> None:
        self.rows.append(row)
        stored = {"request": self.request, "candidates": self.rows}
        files.write_json(self._path, versions.JOURNAL.stamp(stored))

    def outcomes(self) -> list[Outcome]:
        cost = "latency_ms" if self.request["objective"] == "latency" else "bytes"
        return [
            Outcome(
                Plan(row["cost_reduction"], row["form"]),
                row[cost],
                row["passed"],
                row["passed_in_float"],
            )
            for row in self.rows
        ]

    def export_of(self, number: int) -> Path:
        return self.folder / f"{number}-export"

    def publish(self, winner: int, output: Path, more: dict[str, Any]) -> dict[str, Any]:
        """Makes `output` the winner's export with the account of the search, all at once."""
        row, baseline = self.rows[winner], self.rows[0]
        named = (each | {"pressure": each["cost_reduction"]} for each in self.rows)
        table = [{key: each[key] for key in COLUMNS} for each in named]
        with directory.replacing(output) as draft:
            shutil.copytree(self.export_of(winner), draft, dirs_exist_ok=True)
            files.write_text(draft / "reproduce.yaml", row["config"])
            with (draft / "candidates.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, COLUMNS)
                writer.writeheader()
                writer.writerows(table)
            report = directory.read_report(draft) or {}
            self._plot(winner, report["main_metric"]).savefig(draft / "candidates.png")
            report["compression"] = {
                "winner": winner,
                "max_drop": self.request["max_drop"],
                "speed_up": baseline["latency_ms"] / row["latency_ms"],
                "shrinkage": baseline["bytes"] / row["bytes"],
                "candidates": table,
                **more,
            }
            # The export has compared the file with its own checkpoint, and not with the original.
            report |= {"drop": row["drop"], "max_drop": self.request["max_drop"]}
            report["files"] = [
                name for name in directory.list_files(draft) if name != directory.REPORT
            ]
            files.write_json(draft / directory.REPORT, report)
        return report

    @property
    def _path(self) -> Path:
        return self.folder / "journal.json"

    def _plot(self, winner: int, metric: str) -> Figure:
        figure = Figure(figsize=(7, 4.5), layout="constrained")
        axes = figure.subplots()
        for row in self.rows:
            place, reach = (
                (row["latency_ms"], row["metric"]),
                (row["drop_high"] - row["drop"]) / 100,
            )
            marker = "*" if row["number"] == winner else "o" if row["passed"] else "x"
            color = "tab:green" if row["passed"] else "tab:red"
            axes.errorbar(
                *place,
                reach,
                marker=marker,
                color=color,
                markersize=14 if marker == "*" else 6,
                elinewidth=0.6,
            )
            axes.annotate(str(row["number"]), place, xytext=(7, 4), textcoords="offset points")
        floor = self.rows[0]["metric"] - self.request["max_drop"] / 100
        axes.axhline(floor, color="grey", linestyle="--", label="the least allowed")
        axes.set(xscale="log", xlabel="latency (ms)", ylabel=f"validation {metric}")
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5, 7)))
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter=ticker.NullFormatter())
        axes.set_title("Candidates, with 95% intervals of the drop. 0 is the baseline.")
        axes.legend()
        return figure
