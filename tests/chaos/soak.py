"""Mixed pipelines come and go on one daemon, beside two that run throughout.

After each round the daemon is in the same state, so what it holds then should not grow.
"""

import argparse
import concurrent.futures
import ctypes
import gc
import itertools
import os
import shutil
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

sys.path += [str(Path(__file__).parents[2] / name) for name in ("tests/support", "examples")]
import efficientnet
import make_datasets
import modern_recipe
import speech
import ssd

import feedline
from feedline import fn
from harness import Daemon, build, script, wait_until
from network import port_of, scrape
from pipelines import decode, train

# What may be added between the second and the last sixth of the run. Slots come whole, and a steady
# pipeline's is 9.4 MiB.
SLACK = {"daemon MiB": 8, "slots MiB": 10, "client MiB": 16, "descriptors": 8, "threads": 4}
LIBC = ctypes.CDLL(None)
M_TRIM_THRESHOLD = -1


def visitors(folder, local, remote, seed):
    images = folder / "images"
    common = {"batch_size": 16, "seed": seed, "address": local}
    fed = lambda: fn.external_source(lambda: np.ones((4, 1 << 18), np.uint8)) + 1  # noqa: E731
    return [
        efficientnet.augmented(str(images), **common),
        *(modern_recipe.mixed(str(images), 1000, **common) for _ in range(3)),
        ssd.detection(str(images), str(folder / "coco.json"), **common),
        speech.features(str(folder / "speech"), **common | {"batch_size": 4}),
        decode(
            [*sorted(images.glob("*/*"))[:40], folder / "spoilt.jpg"], on_error="skip", **common
        ),
        train(images, size=64 + seed % 200, **common | {"address": f"{remote},{remote}"}),
        *(build(fed, 4, address=address) for address in (local, remote)),
    ]


def visit(pipe):
    kept = [pipe.run() for _ in range(8)]
    pipe.close()
    return sum(len(batch.indices) for batch in kept)


def kill_a_client(images, address):
    source = "p = train(sys.argv[1], address=sys.argv[2], size=128)\n"
    with script(source + "while True: p.run(); print(flush=True)", images, address) as client:
        client.stdout.readline()
        client.kill()


def measure(daemon):
    def field(pid, key):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(key))

    gc.collect()
    LIBC.malloc_trim(0)
    pid = daemon.process.pid
    return {
        "daemon MiB": (field(pid, "VmRSS") - field(pid, "RssShmem")) / 1024,
        "slots MiB": field(pid, "RssShmem") / 1024,
        "client MiB": field(os.getpid(), "VmRSS") / 1024,
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "threads": field(pid, "Threads"),
    }


def soak(daemon, folder, seconds):
    addresses = (daemon.address, port_of(daemon))
    steady = [train(folder / "images", batch_size=32, size=160, address=a) for a in addresses]
    readings, samples, start = [], 0, time.monotonic()
    for seed in itertools.takewhile(
        lambda _: time.monotonic() - start < seconds, itertools.count()
    ):
        with concurrent.futures.ThreadPoolExecutor(16) as threads:
            counts = threads.map(visit, visitors(folder, *addresses, seed))
            samples += sum(len(pipe.run().indices) for _ in range(20) for pipe in steady)
            kill_a_client(folder / "images", daemon.address)
            samples += sum(counts)
        wait_until(lambda: daemon.streams("waiting_for") == ["client"] * len(steady))
        scrape(daemon)
        readings.append(measure(daemon))
    print(f"{len(readings)} rounds, {len(readings) * 11} clients, {samples} samples")
    return readings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder of JPEGs in class folders")
    parser.add_argument("--minutes", type=float, default=30)
    options = parser.parse_args()
    # Or this process's size is mostly freed memory that glibc keeps for each of its threads.
    LIBC.mallopt(M_TRIM_THRESHOLD, 128 << 10)
    warnings.simplefilter("ignore", feedline.SampleWarning)
    with tempfile.TemporaryDirectory(prefix="feedline-") as scratch:
        folder = Path(scratch, "data")
        make_datasets.annotate(shutil.copytree(options.images, folder / "images"))
        make_datasets.make_speech(folder / "speech", 16)
        (folder / "spoilt.jpg").write_text("no image")
        flags = ["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0", "--data-root", folder]
        daemon = Daemon(scratch, *flags, "--user-memory-limit", "768MiB")
        try:
            readings = soak(daemon, folder, 60 * options.minutes)
        finally:
            daemon.stop()
    if len(readings) < 6:
        sys.exit("too few rounds to judge; give more --minutes")
    is_flat = True
    print("medians in each sixth of the run")
    for key, slack in SLACK.items():
        parts = [statistics.median(p) for p in np.array_split([r[key] for r in readings], 6)]
        grows = parts[-1] > parts[1] + slack
        is_flat &= not grows
        print(f"{key:12}", *(f"{part:7.1f}" for part in parts), "GROWS" if grows else "flat")
    sys.exit(0 if is_flat else 1)


if __name__ == "__main__":
    main()
