"""One client of the chaos run. It appends each batch's step, digest and checkpoint to its log.

It starts from the log's last line, as a trainer does from its checkpoint. Each line of standard
input starts one, forked before any pipeline exists, so that a start costs no imports.
"""

import json
import logging
import os
import random
import signal
import sys
import time
import zlib
from pathlib import Path

from pipelines import decode, train

KINDS = 4


def define(root, kind, **settings):
    """The first two differ only in prefetching. The last has batches of many sizes."""
    if kind == 3:
        return decode(sorted(Path(root).glob("*/*")), batch_size=5, **settings)
    return train(root, size=128, seed=1 + kind // 2, prefetch_queue_depth=1 + kind, **settings)


def digest(batch):
    value = zlib.crc32(batch.indices.tobytes())
    for output in batch:
        for sample in output:
            value = zlib.crc32(sample.tobytes(), value)
    return value


def run(root, address, kind, log, seed):
    lines = Path(log).read_text().splitlines()
    step, _, checkpoint = json.loads(lines[-1]) if lines else (-1, 0, None)
    pipe = define(root, kind, address=address, checkpoint=checkpoint)
    pipe.build()
    generator = random.Random(seed)
    held = []
    with open(log, "ab", buffering=0) as out:
        while True:
            batch = pipe.run()
            step += 1
            out.write(
                json.dumps([step, value := digest(batch), pipe.checkpoint()]).encode().ljust(255)
                + b"\n"
            )
            held.append((batch, value))
            while len(held) > generator.randrange(7):
                old, value = held.pop(generator.randrange(len(held)))
                assert digest(old) == value, "a batch changed while it was held"
            time.sleep(generator.choice([0.002, 0.01, 0.03]))


def main():
    logging.getLogger("feedline").setLevel(logging.ERROR)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            run(*json.loads(line))
        print(child, flush=True)


if __name__ == "__main__":
    main()
