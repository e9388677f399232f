"""Each image format with the cache on disk and without it, against the peers."""

import contextlib
import functools
import os
import shutil
import statistics
import sys

import formats
from runs import grid, measure, time_loader

from harness import Daemon, wait_until

CACHE_LIMIT = "8GiB"
# A cached epoch is short, so several are timed together.
CACHED_EPOCHS = 6
PHOTO_BATCH = 8
# With this, the smallest crop of a photograph still has about as many pixels as the output.
PHOTO_SIDE = 750
STAGES = {
    "first": "first epoch",
    "later": "later epoch",
    "restart": "after a restart",
    "filling": "cache: first epoch",
    "second": "cache: second epoch",
    "cached": "cache: later epochs",
}
# For each work: a stage, what it is compared with, and the least ratio.
FILLING = ("filling", "first", 0.85)
TARGETS = {
    "jpeg": [
        ("later", "dali", 5.5),
        ("first", "dali", 2.9),
        ("restart", "later", 0.9),
        ("cached", "dali", 8),
        FILLING,
    ],
    "progressive": [("cached", "dali", 10), FILLING],
    "png": [("first", "dali", 1.6), ("cached", "dali", 10), FILLING],
    "webp": [("cached", "dali", 10), FILLING],
    "validate": [("cached", "dali", 15), FILLING],
    "photos": [("filling", "turboloader", 1.2), ("cached", "turboloader", 2.5), FILLING],
}


@contextlib.contextmanager
def daemon_with(limit, scratch):
    daemon = Daemon(scratch, "--cache-limit", limit)
    try:
        yield daemon
    finally:
        daemon.stop()
        shutil.rmtree(daemon.cache_home)
        os.sync()


def run_feedline(arguments, scratch):
    """Returns the rate in each of STAGES, and the size of the cache."""

    def rates(**others):
        env = os.environ | {"FEEDLINE_ADDRESS": daemon.address}
        pids = [daemon.process.pid]
        result = time_loader("feedline", sys.executable, arguments | others, pids, env)
        wait_until(daemon.is_empty)
        return result["first_rate"], result["rate"]

    found = {}
    with daemon_with(0, scratch) as daemon:
        found["first"], found["later"] = rates()
        daemon.stop()
        daemon.start()
        found["restart"], _ = rates(seed=2)
    with daemon_with(CACHE_LIMIT, scratch) as daemon:
        found["filling"], found["second"] = rates()
        rates()  # This keeps what the second epoch has left, if the disk could not keep up.
        os.sync()  # Or writing the cache back would take CPU time from the next epochs.
        _, found["cached"] = rates(seed=2, epochs=1 + CACHED_EPOCHS)
        found["cache_mib"] = daemon.status()["cache"]["samples"]["bytes"] >> 20
    return found


def peers(options, work):
    cores = len(os.sched_getaffinity(0))
    found = {}
    if options.dali:
        found["dali"] = options.dali, grid(threads=[cores, 2 * cores], dynamic=[True, False])
    if options.others and work in ("jpeg", "photos"):
        found["turboloader"] = options.others, grid(workers=[cores, 2 * cores])
    if options.others and work == "jpeg":
        found["spdl"] = options.others, grid(workers=[cores, 2 * cores])
    return found


def run(work, options, root, scratch):
    """Prints the table, and returns each target and whether it was met."""
    files, batch_size, decoder = options.files, options.batch_size, {}
    if work == "photos":
        files, batch_size = max(files // 16 // PHOTO_BATCH, 8) * PHOTO_BATCH, PHOTO_BATCH
        decoder = {"reduce_to": PHOTO_SIDE}
    folder = formats.convert(root, work, files) if work in formats.ENCODINGS else root
    arguments = {"root": str(folder), "work": "validate" if work == "validate" else "train"}
    arguments |= {"batch_size": batch_size, "gpu": False}

    def peer_rate(name, python, settings):
        return measure(name, python, arguments | settings, scratch)["rate"]

    best = {}
    for name, (python, choices) in peers(options, work).items():
        if name == "turboloader":
            formats.pack(folder)
        best[name] = python, max(choices, key=functools.partial(peer_rate, name, python))
    ours = arguments | decoder | {"epochs": 2, "first_epoch": files}
    rounds = [
        run_feedline(ours, scratch) | {name: peer_rate(name, *how) for name, how in best.items()}
        for _ in range(options.rounds)
    ]
    rates = {key: statistics.median(one[key] for one in rounds) for key in rounds[0]}

    mib = sum(path.stat().st_size for path in folder.glob("*/*")) >> 20
    print(f"\n{work}: {files} files of {mib} MiB, and a cache of {rates['cache_mib']:.0f} MiB")
    for stage, title in STAGES.items():
        ratios = "".join(f" {rates[stage] / rates[name]:6.2f}x {name}" for name in best)
        print(f"{title:22} {rates[stage]:7.0f}{ratios}")
    for name, (_, settings) in best.items():
        print(f"{name:22} {rates[name]:7.0f}  {settings}")
    if folder != root:
        shutil.rmtree(folder)
    return {
        f"{work}, {STAGES[stage]}: {least} times {STAGES.get(other, other)} "
        f"({rates[stage] / rates[other]:.2f})": rates[stage] >= least * rates[other]
        for stage, other, least in TARGETS[work]
        if other in rates
    }
