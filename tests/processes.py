"""Real `hedgerow train` processes, alone or as workers on this machine."""

import contextlib
import json
import os
import socket
import subprocess
import sys

WORKERS = "runtime.distribution_strategy=multi_worker_mirrored"


@contextlib.contextmanager
def started(arguments, workers=1, only=None):
    """Yields the processes, and kills any that is left. `only` starts the first few."""
    with contextlib.ExitStack() as stack:
        ports = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(workers)
        ]
        hosts = [f"127.0.0.1:{port.getsockname()[1]}" for port in ports]
    processes = []
    try:
        for index in range(only or workers):
            place = {"cluster": {"worker": hosts}, "task": {"type": "worker", "index": index}}
            environment = os.environ | {"TF_CONFIG": json.dumps(place), "no_proxy": "127.0.0.1"}
            processes.append(
                subprocess.Popen(
                    [sys.executable, *map(str, arguments)],
                    env=environment,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def train(config_file, model_dir, *flags):
    return [
        "-m",
        "hedgerow",
        "train",
        f"--config_file={config_file}",
        f"--model_dir={model_dir}",
        *flags,
    ]


def outcomes(processes, seconds=300):
    """Each one's exit status and messages. A hang is an error."""
    messages = [process.communicate(timeout=seconds)[1] for process in processes]
    return [(process.returncode, text) for process, text in zip(processes, messages, strict=True)]
