"""Kills a run again and again with SIGKILL, and checks that it ends as an unbroken one does.

Run it as `python -m benchmarks.kills [KILLS] [TASK]...`. Every other kill comes the moment that a
save is seen to begin, and the rest at a random time after training has started.
"""

import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

from tests import toy

# Each kind of state that a resume must get right.
STATEFUL = (
    "trainer={checkpoint_interval: 3, summary_interval: 4, validation_interval: 10, "
    "early_stopping: {patience: 1000}, optimizer_config: {ema: {}, learning_rate: {plateau: "
    "{initial_learning_rate: 0.01, patience: 2, factor: 0.8}}}},"
    "task.techniques=[{type: magnitude_pruning, final_sparsity: 0.5}]"
)
_STEPS_PER_KILL = 12

# Each start is a fork of a process that has only imported, which saves ten seconds of it.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["hedgerow.running.train", "official.vision"])


def train(task: str, data: Path, run: Path, steps: int, stepped) -> None:
    import hedgerow

    config = toy.config(task, data, STATEFUL, steps=steps)
    hedgerow.run_experiment(config, run, on_progress=lambda _: stepped.set())


def survives(task: str, data: Path, folder: Path, kills: int) -> tuple[bool, int]:
    """Whether weights and logs came out equal, and how many kills left half a save behind."""
    draws, mid_save = random.Random(0), 0

    def start(run: Path):
        stepped = _PROCESSES.Event()
        arguments = task, data, run, _STEPS_PER_KILL * (kills + 1), stepped
        (process := _PROCESSES.Process(target=train, args=arguments)).start()
        return process, stepped

    broken, unbroken = folder / "broken", folder / "unbroken"
    for number in range(kills):
        process, stepped = start(broken)
        while process.is_alive() and not stepped.wait(0.1):
            pass
        time.sleep(draws.uniform(0, 0.3))
        stale = set(_drafts(broken))
        while number % 2 and process.is_alive() and not set(_drafts(broken)) - stale:
            pass
        if not process.is_alive():
            raise RuntimeError(f"the run ended by itself, with status {process.exitcode}")
        process.kill()
        process.join()
        mid_save += bool(set(_drafts(broken)) - stale)
    for run in (broken, unbroken):
        process, stepped = start(run)
        process.join()
    outcomes = [
        (toy.results(run)["weights_sha256"], toy.history(run)) for run in (broken, unbroken)
    ]
    return outcomes[0] == outcomes[1], mid_save


def _drafts(run: Path) -> list[Path]:
    return list(run.glob("ckpt-*_temp"))


def main() -> None:
    kills, *tasks = sys.argv[1:] or ["20"]
    failed = False
    with tempfile.TemporaryDirectory() as name:
        data = toy.write_all(Path(name, "data"))
        for task in tasks or toy.TASKS:
            same, mid_save = survives(task, data[task], Path(name, task), int(kills))
            failed |= not same
            outcome = "bit-identical" if same else "DIFFERENT"
            print(f"{task}: {kills} kills, {mid_save} inside a save: {outcome}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
