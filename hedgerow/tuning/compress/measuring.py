"""Measures a candidate's latency, and each of its layers'."""

import math
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from hedgerow.compression.channel_plan import ChannelPlan
from hedgerow.errors import RunError
from hedgerow.graph import flat
from hedgerow.graph.flat import Node
from hedgerow.inference.runtimes import timing
from hedgerow.tuning import costs
from hedgerow.tuning.compress.journal import Journal

_COMMAND_SECONDS = 600
_KERNEL_KINDS = ("conv", "fully", "gemm")


def latency_ms(file: Path, journal: Journal) -> float:
    """Times a model's file, on the user's device if there is a command for that.

    Here it takes turns with the baseline, and is scaled to the baseline's first timing, so that a
    busy minute misleads nobody.
    """
    options = journal.options
    if options.latency_command:
        return _on_device(options.command(str(file.absolute())))
    own, beside = costs.latencies_ms([file, journal.export_of(0) / file.name], options.format)
    return own * journal.baseline.latency_ms / beside if journal.candidates else own


def layer_times(plan: ChannelPlan, operators: Sequence[timing.OperatorTime]) -> dict[Node, float]:
    """Each kernel layer's microseconds. One with no operator gets the others' time per MAC."""
    names = plan.graph.call_names()
    kernels = [op for op in operators if any(kind in op.kind.lower() for kind in _KERNEL_KINDS)]

    def time_of(node: Node) -> float:
        marks = [f"/{names[each]}/" for each in _fused_with(node)]
        return sum(op.microseconds for op in kernels if any(m in f"/{op.name}/" for m in marks))

    found = {node: time for node in plan.macs if (time := time_of(node))}
    rate = sum(found.values()) / sum(plan.macs[node] for node in found) if found else 1.0
    return {node: found.get(node, rate * count) for node, count in plan.macs.items()}


def _fused_with(node: Node) -> Iterator[Node]:
    """The nodes that become one operator with a kernel. It is often named after the last."""
    yield node
    if len(node.consumers) == 1:
        (reader,) = node.consumers
        if len(reader.inputs) == 1 and reader.kind not in flat.KERNEL_LAYERS:
            yield from _fused_with(reader)


def _on_device(words: list[str]) -> float:
    try:
        run = subprocess.run(
            words,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
            stdin=subprocess.DEVNULL,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(f"--latency_command could not be run: {error}.") from None
    try:
        milliseconds = float(run.stdout.strip().splitlines()[-1].removesuffix("ms"))
    except (IndexError, ValueError):
        milliseconds = math.nan
    printed = (run.stdout + run.stderr).strip()[-2000:]
    if run.returncode or not 0 < milliseconds < math.inf:
        raise RunError(
            f"--latency_command must exit with 0 and print milliseconds as its last line. It "
            f"exited with {run.returncode}, and printed:\n{printed}"
        )
    return milliseconds
