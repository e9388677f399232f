"""Trainers whose pipelines differ, in batch size or in seed. See docs/performance.md."""

import contextlib
import os
import statistics
import sys

from disk_cache import CACHE_LIMIT, daemon_with
from measure import cpu_seconds
from runs import grid
from sharing import TRAINERS, race, run_dali, trainers

from harness import wait_until

BATCH_SIZES = (16, 32, 64)
# A run has several epochs, or making its slots would take much of its time.
EPOCHS = 4


def run_together(daemon, arguments, each, images):
    """Runs a trainer for each item of `each`. Returns their rate, and the daemon's CPU seconds."""
    env = os.environ | {"FEEDLINE_ADDRESS": daemon.address}
    # The trainers prefetch as soon as they are built, so that time counts too.
    before = cpu_seconds([daemon.process.pid])
    with contextlib.ExitStack() as stack:
        started = (
            trainers(1, "feedline", sys.executable, arguments | own, images, env) for own in each
        )
        rate = race([stack.enter_context(one)[0] for one in started])
        cpu = cpu_seconds([daemon.process.pid]) - before
    wait_until(daemon.is_empty)
    return rate, cpu


def cost_of_batch_sizes(arguments, images, scratch):
    """Returns the daemon's CPU time for three trainers over that for one, in a later epoch."""
    with daemon_with(0, scratch) as daemon:
        run_together(daemon, arguments, [{}], images)
        arguments, images = arguments | {"epochs": EPOCHS}, EPOCHS * images
        _, one = run_together(daemon, arguments, [{}], images)
        _, three = run_together(daemon, arguments, grid(batch_size=BATCH_SIZES), images)
    return three / one


def rate_of_seeds(arguments, images, scratch):
    with daemon_with(CACHE_LIMIT, scratch) as daemon:
        run_together(daemon, arguments | {"epochs": 3}, [{}], 3 * images)
        os.sync()
        seeds = grid(seed=range(2, 2 + TRAINERS), epochs=[EPOCHS])
        return run_together(daemon, arguments, seeds, EPOCHS * images)[0]


def run(options, root, scratch):
    """Prints the figures, and returns each target and whether it was met."""
    arguments = {"root": str(root), "work": "train", "batch_size": options.batch_size, "gpu": False}
    images = options.files // options.batch_size * options.batch_size
    choices = grid(threads=[1, 2], dynamic=[True, False]) if options.dali else []

    def dali(settings):
        return run_dali(options.dali, arguments | settings, images // 4)["rate"]

    best = max(choices, key=dali, default=None)
    rounds = [
        (
            cost_of_batch_sizes(arguments, images, scratch),
            rate_of_seeds(arguments, images, scratch),
            dali(best) if best else 0,
        )
        for _ in range(options.rounds)
    ]
    cost, ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"\n{TRAINERS} seeds, cached: {ours:.0f} images/s; DALI {theirs:.0f} with {best}")
    targets = {f"batch sizes {BATCH_SIZES} cost at most 1.35 times one ({cost:.2f})": cost <= 1.35}
    if best:
        name = f"{TRAINERS} seeds, cached: 8 times {TRAINERS} DALI processes ({ours / theirs:.1f})"
        targets[name] = ours >= 8 * theirs
    return targets
