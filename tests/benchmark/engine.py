"""What the engine itself costs, and what a second thread adds. See docs/performance.md."""

import os
import statistics
import sys

from loaders import CHAIN_BATCHES, CHAINS
from runs import against_dali, grid, measure

OVERHEAD_TARGET = 0.2  # Of DALI's time.
THREADS_TARGET = 1.9


def overhead(options, root, scratch):
    choices = grid(threads=(1, 2), dynamic=(True, False), prefetch=(2, 8))
    print("\n100 operators  us/batch      DALI  Feedline takes  DALI's best")
    targets = {}
    for chain in CHAINS:
        common = {"root": str(root), "work": chain, "batch_size": options.batch_size, "gpu": False}
        common |= {"epochs": 6, "first_epoch": 2 * CHAIN_BATCHES * options.batch_size}
        trial = {"epochs": 1, "first_epoch": None}
        ours, dali = against_dali(options, common, {"prefetch": 16}, choices, scratch, trial)
        line = f"{chain:13} {1e6 * options.batch_size / ours['rate']:9.0f}"
        if dali:
            share = dali["rate"] / ours["rate"]
            line += f" {1e6 * options.batch_size / dali['rate']:9.0f} {share:15.2f}"
            line += f"  {dali['settings']}"
            targets[f"{chain} in a fifth of DALI's time"] = share <= OVERHEAD_TARGET
        print(line)
    return targets


def threads(options, root, scratch):
    """A lone worker that may use all cores gets its reads and its client for nothing."""
    arguments = {"root": str(root), "work": "train", "batch_size": options.batch_size, "gpu": False}
    arguments |= {"epochs": 3, "first_epoch": options.files}
    cores = sorted(os.sched_getaffinity(0))

    def rate(workers, core_count):
        os.sched_setaffinity(0, cores[:core_count])
        try:
            env = {"FEEDLINE_THREADS": str(workers)}
            return measure("feedline", sys.executable, arguments, scratch, env)["rate"]
        finally:
            os.sched_setaffinity(0, cores)

    cases = ((2, 2), (1, 2), (1, 1))
    runs = [[rate(*case) for case in cases] for _ in range(options.rounds)]
    rates = list(map(statistics.median, zip(*runs, strict=True)))
    print("\nthreads  cores  images/s  two threads are")
    for (workers, core_count), own in zip(cases, rates, strict=True):
        print(f"{workers:7} {core_count:6} {own:9.0f} {rates[0] / own:15.2f}x")
    met = rates[0] >= THREADS_TARGET * rates[2]
    return {f"two threads on two cores {THREADS_TARGET} times one on one": met}
