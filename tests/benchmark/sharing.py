"""Several trainers on one daemon, against as many DALI processes. See docs/performance.md."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import chart
import loaders
from measure import cpu_seconds
from runs import mebibytes

import feedline
from harness import Daemon, wait_until

TRAINERS = 8
MANY = 64
LIMIT = "768MiB"
STAGGER_SECONDS = 0.4  # From the first trainer's start to the last one's.


@contextlib.contextmanager
def trainers(count, name, python, arguments, images, env=None):
    command = [python, Path(__file__).with_name("trainers.py"), json.dumps([name, arguments])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        started = [
            stack.enter_context(subprocess.Popen([*command, str(images)], env=env, **pipes))
            for _ in range(count)
        ]
        for process in started:
            assert process.stdout.readline() == "ready\n"
        yield started


def race(processes):
    """Images per second, of all together."""
    start = time.monotonic()
    for process in processes:
        print(file=process.stdin, flush=True)
        time.sleep(STAGGER_SECONDS / len(processes))
    images, ends = zip(*(json.loads(p.stdout.readline()) for p in processes), strict=True)
    return sum(images) / (max(ends) - start)


@contextlib.contextmanager
def daemon_in(scratch):
    daemon = Daemon(scratch, "--memory-limit", LIMIT)
    try:
        yield daemon, os.environ | {"FEEDLINE_ADDRESS": daemon.address}
    finally:
        daemon.stop()


def run_feedline(count, arguments, images, scratch):
    with daemon_in(scratch) as (daemon, env):
        with trainers(count, "feedline", sys.executable, arguments, images, env) as processes:
            before = cpu_seconds([daemon.process.pid])
            rate = race(processes)
            cpu = cpu_seconds([daemon.process.pid]) - before
            computed = daemon.shared()["computed_batches"]
        peak = mebibytes(daemon.process.pid, "status", "VmHWM")
    return {"rate": rate, "cpu": cpu, "mib": peak, "computed": computed}


def run_dali(python, arguments, images):
    with trainers(TRAINERS, "dali", python, arguments, images) as processes:
        rate = race(processes)
        return {
            "rate": rate,
            "mib": sum(mebibytes(p.pid, "smaps_rollup", "Pss") for p in processes),
        }


def hand_over_microseconds(arguments, scratch):
    """From asking for a batch that is ready, to having its images and labels as arrays."""
    with daemon_in(scratch) as (daemon, _):
        make = feedline.pipeline_def(loaders.define, batch_size=arguments["batch_size"], seed=1)
        pipe = make(feedline, arguments["root"], "train", "cpu", address=daemon.address)
        times = []
        for _ in range(60):
            start = time.perf_counter()
            arrays = [output.as_array() for output in pipe.run()]
            times.append((time.perf_counter() - start) * 1e6)
            assert len(arrays[0])
            time.sleep(0.15)  # A training step, in which the next batch gets ready.
        return statistics.median(times[10:]), statistics.quantiles(times[10:], n=10)[-1]


def seconds_to_reclaim(arguments, images, scratch):
    """From killing the only client to the daemon's using no memory."""
    with (
        daemon_in(scratch) as (daemon, env),
        trainers(1, "feedline", sys.executable, arguments, images, env) as (victim,),
    ):
        print(file=victim.stdin, flush=True)
        wait_until(
            lambda: daemon.streams("batches")[0] >= min(10, images // arguments["batch_size"])
        )
        start = time.monotonic()
        victim.kill()
        wait_until(daemon.is_empty)
        return time.monotonic() - start


def median_of(results):
    pick = {"mib": max}
    return {key: pick.get(key, statistics.median)(r[key] for r in results) for key in results[0]}


def run(options, root, scratch):
    """Prints the table, and returns each target and whether it was met."""
    arguments = {"root": str(root), "work": "train", "batch_size": options.batch_size, "gpu": False}
    images = options.files // options.batch_size * options.batch_size
    dali_settings = [(t, d) for t in (1, 2) for d in (True, False)] if options.dali else []
    runs = {}
    for _ in range(options.rounds):
        for count in (1, TRAINERS, MANY):
            runs.setdefault(count, []).append(run_feedline(count, arguments, images, scratch))
        for threads, dynamic in dali_settings:
            # Each DALI process reads a quarter of the files, which takes it longer than we take.
            settings = arguments | {"threads": threads, "dynamic": dynamic}
            runs.setdefault((threads, dynamic), []).append(
                run_dali(options.dali, settings, images // 4)
            )
    rows = {key: median_of(results) for key, results in runs.items()}

    print(
        f"\n{'share':18} {'images/s':>9} {'MiB':>6} {'daemon CPU s':>13} {'batches computed':>17}"
    )
    for count in (1, TRAINERS, MANY):
        print(
            f"{f'feedline x{count}':18}",
            "{rate:9.0f} {mib:6.0f} {cpu:13.2f} {computed:17.0f}".format(**rows[count]),
        )
    ours = rows[TRAINERS]
    cpu_ratio = ours["cpu"] / rows[1]["cpu"]
    median, ninth_decile = hand_over_microseconds(arguments, scratch)
    reclaim = seconds_to_reclaim(arguments, images, scratch)
    targets = {
        f"{TRAINERS} trainers cost at most 1.25 times the CPU of one ({cpu_ratio:.2f})": cpu_ratio
        <= 1.25,
        f"at most 1024 MiB at --memory-limit {LIMIT}": max(ours["mib"], rows[MANY]["mib"]) <= 1024,
        f"a ready batch in under 200 us ({median:.0f}; 9 in 10 under {ninth_decile:.0f})": median
        < 200,
        f"a killed client's memory back in 1 s ({reclaim:.2f})": reclaim < 1,
    }
    if dali_settings:
        best = max(dali_settings, key=lambda settings: rows[settings]["rate"])
        print(
            f"{f'dali x{TRAINERS}':18}",
            "{rate:9.0f} {mib:6.0f}".format(**rows[best]),
            " threads={} dynamic={}".format(*best),
        )
        ratio = ours["rate"] / rows[best]["rate"]
        targets[f"8 times {TRAINERS} DALI processes ({ratio:.1f})"] = ratio >= 8
        if options.chart:
            rates = {"feedline": ours["rate"], "dali": rows[best]["rate"]}
            chart.record("eight_trainers", rates, options)
    return targets
