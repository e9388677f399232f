"""The CPU time that a PyTorch trainer spends on taking a 38 MB batch, against one copy of it."""

import importlib.util
import itertools
import json
import mmap
import os
import statistics
import subprocess
import sys
import time

import loaders
import numpy as np

import feedline
from harness import ROOT, Daemon

TARGET = 0.2  # Of one copy's time.
BATCH_SIZE = 64  # So many images of 3 x 224 x 224 floats take 38.5 MB.
WARM_UP_BATCHES = 20
TIMED_BATCHES = 60


def read_each_page(images):
    """A page that nothing touches costs nothing to map or to check, which would flatter us."""
    np.asarray(images).ravel()[:: mmap.PAGESIZE // 4].sum()


def write_one_plane(images):
    read_each_page(images)
    images[0, 0] = 0


def write_each_page(images):
    images.numpy().ravel()[:: mmap.PAGESIZE // 4] = 0


TRAINERS = {
    "reads every page": read_each_page,
    "writes 200 KB": write_one_plane,
    "writes every page": write_each_page,
}


def milliseconds_per_batch(loader, use):
    """Counts all threads of this process, so the client's own are included."""
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for images, _ in itertools.islice(batches, WARM_UP_BATCHES):
        use(images)
    start = time.process_time()
    for images, _ in itertools.islice(batches, TIMED_BATCHES):
        use(images)
    return 1e3 * (time.process_time() - start) / TIMED_BATCHES


def milliseconds_per_call(pipe, take):
    """Counts only `take` and the release of its result."""
    times = []
    for _ in range(2 * WARM_UP_BATCHES):
        output = pipe.run()[0]
        start = time.thread_time()
        images = take(output)
        taken = time.thread_time()
        read_each_page(images)
        read = time.thread_time()
        del images
        times.append(taken - start + time.thread_time() - read)
    return 1e3 * statistics.median(times[WARM_UP_BATCHES:])


def measure(root):
    import torch

    from feedline.plugin._torch_memory import dense
    from feedline.plugin.pytorch import Loader

    torch.set_num_threads(1)  # Otherwise its idle threads would spin on our clock.

    @feedline.pipeline_def(batch_size=BATCH_SIZE, last_batch="drop")
    def make():
        return loaders.define(feedline, root, "train", "cpu")

    found = {
        "one copy": milliseconds_per_call(make(seed=0), lambda output: output.as_array().copy()),
        "a tensor in its place": milliseconds_per_call(make(seed=1), dense),
        # A plain loop over the pipeline shows what it costs to receive a batch at all.
        "loop, with no tensors": milliseconds_per_batch(make(seed=2), read_each_page),
    }
    for seed, (name, use) in enumerate(TRAINERS.items(), 3):
        found[f"loop, {name}"] = milliseconds_per_batch(Loader(make(seed=seed)), use)
    return found


def run(options, root, scratch):
    if not importlib.util.find_spec("torch"):
        sys.exit("the work trainer-time needs PyTorch; install the frameworks extra")
    daemon = Daemon(scratch)
    try:
        env = os.environ | {"FEEDLINE_ADDRESS": daemon.address}
        env["PYTHONPATH"] = str(ROOT / "tests/support")
        command = [sys.executable, __file__, root]
        rounds = [
            json.loads(subprocess.check_output(command, env=env)) for _ in range(options.rounds)
        ]
    finally:
        daemon.stop()
    medians = {name: statistics.median(found[name] for found in rounds) for name in rounds[0]}
    copy = medians["one copy"]
    print(f"\n{'a 38 MB batch':24} CPU ms  of one copy")
    for name, cost in medians.items():
        print(f"{name:24} {cost:6.2f} {cost / copy:12.2f}")
    targets = {
        "making a 38 MB tensor": "a tensor in its place",
        "the trainer's whole CPU time for a 38 MB batch": "loop, reads every page",
    }
    return {
        f"{target} at most a fifth of one copy": medians[row] <= TARGET * copy
        for target, row in targets.items()
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
