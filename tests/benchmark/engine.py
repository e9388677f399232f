"""What the engine itself costs, and what a second thread adds. See docs/performance.md."""

import itertools
import os
import statistics
import sys

from loaders import CHAINS
from runs import measure

OVERHEAD_TARGET = 0.2  # Of DALI's time.
THREADS_TARGET = 1.9


def overhead(options, root, scratch):
    choices = itertools.product((1, 2), (True, False))
    contenders = [("feedline", sys.executable, {"prefetch": 8})] + [
        ("dali", options.dali, {"threads": t, "dynamic": d}) for t, d in choices if options.dali
    ]
    print("\n100 operators  us/batch      DALI  Feedline takes  DALI's best")
    targets = {}
    for chain in CHAINS:
        common = {"root": str(root), "work": chain, "batch_size": options.batch_size, "gpu": False}
        runs = [
            [
                measure(name, python, common | own, scratch)["rate"]
                for name, python, own in contenders
            ]
            for _ in range(options.rounds)
        ]
        times = [1e6 * options.batch_size / statistics.median(r) for r in zip(*runs, strict=True)]
        best = min(range(1, len(times)), key=times.__getitem__, default=0)
        share = times[0] / times[best]
        print(f"{chain:13} {times[0]:9.0f} {times[best]:9.0f} {share:15.2f} ", contenders[best][2])
        if options.dali:
            targets[f"{chain} in a fifth of DALI's time"] = share <= OVERHEAD_TARGET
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
