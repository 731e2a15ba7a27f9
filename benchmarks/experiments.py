"""Trains configs of `experiments/`, and scores and times their LiteRT files.

Run it as `python -m benchmarks.experiments NAME...`. Each run goes into `runs/NAME`, where later
configs look for their first weights or their teacher, so name those runs first.
"""

import sys
from pathlib import Path

import hedgerow
from benchmarks import exports, tables
from hedgerow import loader
from hedgerow.inference.runtimes import timing

EXPERIMENTS = Path(__file__).parents[1] / "experiments"


def exported(name: str) -> Path:
    """The file is int8 if the config trains with quantization, and otherwise float32."""
    config = loader.load(files=[EXPERIMENTS / f"{name}.yaml"])
    run, export = Path("runs", name), Path("runs", f"{name}-export")
    hedgerow.run_experiment(config, run)
    is_quantized = any(each.type == "quantization" for each in config.task.techniques)
    precision = "int8" if is_quantized else "float32"
    hedgerow.export_model(run, export, format="litert", precision=precision)
    return export


def main(names: list[str]) -> None:
    folders = [exported(name) for name in names]
    latencies = timing.latencies([*map(exports.call_of, folders)], 2)
    for name, export, latency in zip(names, folders, latencies, strict=True):
        report, scores = exports.report_of(export), hedgerow.evaluate(export)
        metric = report["main_metric"]
        row = {
            "Config": f"`{name}`",
            "Validation": f"{scores['validation'][metric]:.4f}",
            "Test": f"{scores['test'][metric]:.4f}" if "test" in scores else "",
            "Size (MB)": f"{report['bytes'] / 1e6:.2f}",
            "Latency (ms)": f"{latency.median_ms:.3g}",
        }
        tables.store("experiments", row | tables.machine())


if __name__ == "__main__":
    main(sys.argv[1:])
