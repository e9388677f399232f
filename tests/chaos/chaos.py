"""Kills, stops and joins clients at random, kills the daemon, and then checks every batch."""

import argparse
import itertools
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SUPPORT = Path(__file__).parents[1] / "support"
sys.path.append(str(SUPPORT))
import trainer  # noqa: E402

from harness import Daemon, picture, wait_until  # noqa: E402

SEATS = 8
LIMIT_MIB = 24  # Less than the clients would hold, so that eviction and copying take part.
CACHE_LIMIT = "3MiB"  # It holds only a part of the images.


def usage(pid):
    """Private resident MiB, and descriptors."""
    private = int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return private / 1024, len(os.listdir(f"/proc/{pid}/fd"))


class Chaos:
    def __init__(self, folder, seed):
        self.random = random.Random(seed)
        self.folder = folder
        self.root = folder / "pictures"
        (self.root / "class").mkdir(parents=True)
        for index in range(37):
            picture(60 + 9 * index, 300 - 5 * index, index).save(
                self.root / f"class/{index:02}.jpg"
            )
        self.daemon = Daemon(
            folder, "--memory-limit", f"{LIMIT_MIB}MiB", "--cache-limit", CACHE_LIMIT
        )
        self.errors = folder / "errors"
        with self.errors.open("w") as errors:
            self.starter = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("trainer.py")],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.logs = {}  # To the kind of pipeline.
        self.seats = {}  # To pid and log.
        self.stopped = set()
        # The last seat is never disturbed, so that it shows what reconnecting leaves behind.
        for seat in range(SEATS + 1):
            self.start(seat)

    def start(self, seat, log=None):
        if log is None:
            log = self.folder / f"{len(self.logs)}.log"
            log.touch()
            self.logs[log] = seat % trainer.KINDS
        arguments = [self.root, self.daemon.address, self.logs[log], log, self.random.random()]
        print(json.dumps(arguments, default=str), file=self.starter.stdin, flush=True)
        self.seats[seat] = int(self.starter.stdout.readline()), log

    def kill(self, seat):
        pid, log = self.seats.pop(seat)
        assert Path(f"/proc/{pid}").exists(), self.errors.read_text()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{pid}").exists())
        self.stopped.discard(seat)
        return log

    def disturb_a_client(self):
        seat = self.random.randrange(SEATS)
        event = self.random.choice(["kill", "stop", "join"])
        if event == "stop":
            self.stopped.add(seat)
            os.kill(self.seats[seat][0], signal.SIGSTOP)
        else:
            log = self.kill(seat)
            self.start(seat, log if event == "kill" else None)
        if self.random.random() < 0.25:
            self.continue_all()
        time.sleep(self.random.uniform(0, 0.12))

    def continue_all(self):
        while self.stopped:
            os.kill(self.seats[self.stopped.pop()][0], signal.SIGCONT)

    def await_progress(self):
        """Every client that is not stopped must get more batches."""
        logs = [log for seat, (_, log) in self.seats.items() if seat not in self.stopped]
        sizes = {log: log.stat().st_size for log in logs}
        wait_until(lambda: all(log.stat().st_size > size + 1024 for log, size in sizes.items()), 60)

    def measure(self):
        """With everyone running."""
        self.continue_all()
        self.await_progress()
        listing = subprocess.getoutput(f"ls -l /proc/{self.daemon.process.pid}/fd")
        slots = listing.count("feedline-slot")
        memory, descriptors = usage(self.daemon.process.pid)
        return memory, descriptors - slots, *usage(self.seats[SEATS][0])

    def finish(self):
        for seat in list(self.seats):
            self.kill(seat)
        wait_until(self.daemon.is_empty)
        assert not self.errors.read_text(), self.errors.read_text()

    def close(self):
        for pid, _ in self.seats.values():
            if Path(f"/proc/{pid}").exists():
                os.kill(pid, signal.SIGKILL)
        self.starter.communicate()
        self.daemon.stop()

    def verify(self):
        """Compares each log with one client's run on one thread. Returns the batches checked."""
        (self.folder / "model").mkdir()
        model = Daemon(self.folder / "model", "--threads", 1, "--no-cache-dir")
        checked = 0
        try:
            for kind in range(trainer.KINDS):
                logs = [log.read_text().splitlines() for log, k in self.logs.items() if k == kind]
                pipe = trainer.define(self.root, kind, address=model.address)
                for step, lines in enumerate(itertools.zip_longest(*logs)):
                    expected = [step, trainer.digest(pipe.run()), pipe.checkpoint()]
                    for line in filter(None, lines):
                        assert json.loads(line) == expected, (kind, line, expected)
                        checked += 1
        finally:
            model.stop()
        return checked


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--events", type=int, default=1000, help="kills, stops and joins of clients"
    )
    parser.add_argument("--daemon-kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    # The daemon is killed only in the first half, so that one process shows what the rest leaks.
    half = options.events // 2
    with tempfile.TemporaryDirectory(prefix="feedline-", dir="/tmp") as folder:
        chaos = Chaos(Path(folder), options.seed)
        kills = chaos.random.sample(range(half), options.daemon_kills)
        measures = {}
        try:
            for event in range(options.events):
                if event in (0, half, half + half // 2):
                    measures[event] = chaos.measure()
                chaos.disturb_a_client()
                if event in kills:
                    chaos.daemon.kill()
                    chaos.daemon.start()
                if event % 10 == 0:
                    chaos.await_progress()
            measures[options.events] = chaos.measure()
            chaos.finish()
            status = chaos.daemon.status()
        finally:
            chaos.close()
        checked = chaos.verify()

    print("event  daemon MiB  descriptors  client MiB  descriptors")
    for event, row in measures.items():
        print("{:5} {:11.0f} {:12} {:11.0f} {:12}".format(event, *row))
    print(f"the last daemon had {status['cache']['hits']} hits in its sample cache")
    assert status["cache"]["hits"] > 0, "the sample cache took no part"
    first, middle, _, last = measures.values()
    # A sanitizer keeps freed memory on purpose.
    assert last[0] < middle[0] + LIMIT_MIB or "FEEDLINE_TEST_DAEMON" in os.environ, (
        "the daemon grew"
    )
    assert last[2] < first[2] + LIMIT_MIB, "the client grew"
    assert last[1] < first[1] + 16, "the daemon leaks descriptors"
    assert last[3] < first[3] + 8, "the client leaks descriptors"
    print(
        f"{options.events} client events, {options.daemon_kills} daemon kills, "
        f"{checked} batches: none lost, repeated or altered"
    )


if __name__ == "__main__":
    main()
