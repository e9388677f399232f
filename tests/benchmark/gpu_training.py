"""ResNet-50's step time by what feeds it, alone on a GPU and sharing it.

See docs/developers/gpu-check.md.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpu_loaders import BACKENDS

from harness import Daemon

MOST_SLOWDOWN = 0.03  # Against a constant batch.
# The constant batch comes first and last, so that a drift in the GPU's clocks shows.
FEEDS = ["constant", "dataloader", *BACKENDS, "constant"]

Trainers = list["subprocess.Popen[str]"]


def hear(trainers: Trainers) -> list[Any]:
    answers = []
    for trainer in trainers:
        if not (line := trainer.stdout.readline()):
            raise RuntimeError(f"a trainer ended with status {trainer.wait()}")
        answers.append(json.loads(line))
    return answers


def ask(trainers: Trainers, request: dict[str, Any]) -> list[Any]:
    """Has all do the same at once. See resnet_trainer.py."""
    for trainer in trainers:
        print(json.dumps(request), file=trainer.stdin, flush=True)
    return hear(trainers)


@contextlib.contextmanager
def start_trainers(
    count: int, python: str, settings: dict[str, Any], address: str
) -> Iterator[Trainers]:
    command = [python, Path(__file__).with_name("resnet_trainer.py"), json.dumps(settings)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"FEEDLINE_ADDRESS": address}
    with contextlib.ExitStack() as stack:
        trainers = [
            stack.enter_context(subprocess.Popen(command, env=env, **pipes)) for _ in range(count)
        ]
        hear(trainers)
        yield trainers


def time_feeds(trainers: Trainers, warm_up: int, steps: int) -> dict[str, list[float]]:
    """Seconds for a step, as the mean of the trainers, each time that a feed had its turn."""
    times: dict[str, list[float]] = {}
    for turn, feed in enumerate(FEEDS):
        # The trainers share a pipeline. A new seed keeps it from finding batches in the cache.
        seed = 100 * len(trainers) + turn
        ask(trainers, {"feed": feed, "backend": BACKENDS.get(feed), "seed": seed})
        seconds = statistics.mean(ask(trainers, {"warm_up": warm_up, "steps": steps}))
        times.setdefault(feed, []).append(seconds)
        slowdown = seconds / times["constant"][0] - 1
        print(f"{len(trainers):8} {feed:18} {seconds * 1e3:8.1f} {slowdown:+9.1%}", flush=True)
    return times


def judge(count: int, times: dict[str, list[float]]) -> dict[str, bool | None]:
    label = min(BACKENDS, key=lambda backend: times[backend])
    slowdown = times[label][0] / statistics.mean(times["constant"]) - 1
    who = "1 trainer" if count == 1 else f"{count} trainers"
    target = f"a step within {MOST_SLOWDOWN:.0%} of a constant batch's, {who}"
    return {f"{target} ({label}: {slowdown:+.1%})": slowdown <= MOST_SLOWDOWN}


def run(options: argparse.Namespace, root: Path, scratch: str) -> dict[str, bool | None]:
    if not options.torch:
        raise SystemExit("--work resnet needs --torch")
    cores = len(os.sched_getaffinity(0))
    # PyTorch cannot use the emulator, so a rehearsal trains on the CPU.
    settings = {"root": str(root), "batch_size": options.batch_size, "gpu": not options.rehearse}
    print(f"\ntrainers {'fed by':18} {'ms a step':>9} {'slower by':>9}", flush=True)
    targets = {}
    daemon = Daemon(scratch)
    try:
        for count in options.trainers:
            workers = max(cores // count, 1)
            own = settings | {"workers": workers}
            with start_trainers(count, options.torch, own, daemon.address) as trainers:
                # A DataLoader's workers deliver in rounds, so whole rounds are timed.
                rounds = max(options.steps // count // workers, 1)
                targets |= judge(count, time_feeds(trainers, 2 * workers, rounds * workers))
    finally:
        daemon.stop()
    return targets
