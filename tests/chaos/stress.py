"""Runs ragged, large, oversized, hung and many-ranked jobs on one daemon, and kills and stops them.

The daemon has 16 workers and 1 GiB. Its resident memory must stay within the bound, every batch
must be the one that the job gets when it runs alone, and a small job must never wait for long.
"""

import argparse
import collections
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "support"))
import stress_jobs

from harness import FAULTY_STORAGE, Daemon, wait_until
from network import port_of

MIB = 1 << 20
LIMIT = 1024 * MIB
LONGEST_WAIT = 2
KINDS = ("ragged", "ragged", "large", "hung", "oversized", "volumes", "ranks")
JOBS_AT_ONCE = 5


def make_data(images, folder):
    names = sorted(shutil.copytree(images, folder / "images").glob("*/*"))
    shutil.copytree(images, folder / "mount")
    lines = (f"{path.relative_to(folder)} {index}\n" for index, path in enumerate(names))
    (folder / "list.txt").write_text("".join(lines) * (500_000 // len(names)))
    (folder / "volumes").mkdir()
    volume = np.random.default_rng(0).random((128, 512, 512, 1), np.float32)  # It takes 128 MiB.
    np.save(folder / "volumes/0.npy", volume)
    for index in range(1, 14):
        os.link(folder / "volumes/0.npy", folder / f"volumes/{index}.npy")


class Job:
    def __init__(self, kind, variant, folder, address, log):
        self.kind, self.variant, self.log = kind, variant, log
        self.own_status = None  # This is its exit status, if it ended before it was killed.
        command = [sys.executable, "-X", "faulthandler", stress_jobs.__file__]
        command += [kind, str(variant), folder, address]
        with log.open("w") as output:
            env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            self.process = subprocess.Popen(command, stdout=output, env=env)

    def kill(self):
        self.own_status = self.process.poll()
        self.process.kill()
        self.process.wait()

    def records(self):
        lines = self.log.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith("\n")]


def set_mount(folder, is_hung):
    for path in (folder / "mount").glob("*/*"):
        if path.suffix not in (".hangs", ".is-read"):
            marker = path.with_name(path.name + ".hangs")
            marker.touch() if is_hung else marker.unlink(missing_ok=True)


def disturb(daemon, folder, draw, seconds):
    """Returns all the jobs that have run, the small one first, and how often each event came."""
    jobs, events = [], collections.Counter()

    def start(kind):
        is_remote = kind in ("ragged", "large") and draw.random() < 0.3
        address = port_of(daemon) if is_remote else daemon.address
        jobs.append(Job(kind, draw.randrange(2), folder, address, folder / f"{len(jobs)}.log"))
        return jobs[-1]

    small = start("small")
    running = [start(kind) for kind in draw.sample(KINDS, JOBS_AT_ONCE)]
    set_mount(folder, is_hung=True)
    try:
        # The events depend only on the seed. The clock decides only how many of them there are.
        for end in itertools.repeat(time.monotonic() + seconds):
            time.sleep(draw.uniform(1, 5))
            if time.monotonic() > end:
                break
            seat = draw.randrange(JOBS_AT_ONCE)
            (event,) = draw.choices(["kill", "stop", "continue", "hang", "revive"], [8, 2, 4, 3, 1])
            events[event] += 1
            if event == "kill":
                running[seat].kill()
                running[seat] = start(draw.choice(KINDS))
            elif event in ("stop", "continue"):
                number = signal.SIGSTOP if event == "stop" else signal.SIGCONT
                running[seat].process.send_signal(number)
            else:
                set_mount(folder, is_hung=event == "hang")
        # The small job's last wait counts too, so it must end.
        steps = len(small.records())
        wait_until(lambda: len(small.records()) > steps)
    finally:
        for job in [small, *running]:
            job.kill()
        set_mount(folder, is_hung=False)
    return jobs, events


def find_wrong_batches(jobs, folder, address):
    """Yields what differs from the outcome of the same job on a daemon that it has to itself."""
    expected = {}
    for job in jobs:
        if job.own_status is not None:
            yield f"a {job.kind} job ended by itself, with status {job.own_status}"
        for record in job.records():
            if job.kind == "oversized":
                if "--memory-limit" not in record.get("error", ""):
                    yield f"an oversized job got {record}"
                continue
            key = job.kind, job.variant
            if key not in expected:
                alone = stress_jobs.records(*key, folder, address)
                expected[key] = [r["digests"] for r in itertools.islice(alone, stress_jobs.CYCLE)]
            if record.get("digests") != expected[key][record["step"]]:
                yield f"a {job.kind} job got {record}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder of JPEGs in class folders")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="feedline-") as scratch:
        folder = Path(scratch, "data")
        make_data(options.images, folder)
        flags = ["--threads", 16, "--listen", "127.0.0.1:0", "--data-root", folder]
        daemon = Daemon(scratch, *flags, "--memory-limit", LIMIT, env=FAULTY_STORAGE)
        try:
            draw = random.Random(options.seed)
            jobs, events = disturb(daemon, folder, draw, 60 * options.minutes)
            peak = daemon.memory()
            wait_until(daemon.is_empty)
        finally:
            daemon.stop()
        daemon = Daemon(scratch, "--memory-limit", "4GiB")
        try:
            wrong = list(find_wrong_batches(jobs, folder, daemon.address))
        finally:
            daemon.stop()
        steps = collections.Counter()
        for job in jobs:
            steps[job.kind] += len(job.records())
        waits = [record.get("waited", 0) for record in jobs[0].records()]
    bound = 1.15 * LIMIT + 64 * MIB
    print(f"{len(jobs)} jobs; events: {dict(events)}; steps: {dict(steps)}")
    print(f"resident memory: at most {peak / MIB:.0f} MiB, of {bound / MIB:.0f} allowed")
    print(
        f"the small job waited {np.median(waits):.2f} s in the median, {max(waits):.2f} s at most"
    )
    print(f"wrong batches: {len(wrong)}", *wrong[:10], sep="\n")
    sys.exit(1 if wrong or peak > bound or max(waits) > LONGEST_WAIT else 0)


if __name__ == "__main__":
    main()
