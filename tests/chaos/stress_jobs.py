"""The jobs of the stress test. Each prints a line of JSON for every batch that it gets.

A job's batches depend only on its kind and its variant, so the same job can be run alone later.
"""

import concurrent.futures
import itertools
import json
import sys
import time
import zlib
from pathlib import Path

import numpy as np

import feedline
from feedline import fn
from harness import build
from pipelines import train

RANKS = 16
# A job goes back to its start after so many batches, which bounds the work of checking them.
CYCLE = 6


def decoded(folder):
    return fn.decoders.image(fn.readers.file(file_root=folder / "images", random_shuffle=True)[0])


def detection(folder):
    sizes = fn.random.uniform(range=[480, 800])
    images = fn.resize(decoded(folder), resize_shorter=sizes, max_size=1333)
    return fn.pad(fn.crop_mirror_normalize(images), align=[1, 32, 32])


def volumes(folder):
    volume = fn.readers.numpy(file_root=folder / "volumes", random_shuffle=True)
    place = fn.random.uniform(range=[0, 1])
    return fn.crop(fn.reshape(volume, layout="DHWC"), crop=[64, 64, 64], crop_pos_x=place)


def rank(folder, index):
    files = fn.readers.file(
        file_list=folder / "list.txt",
        random_shuffle=True,
        shuffle_seed=1,
        shard_id=index,
        num_shards=RANKS,
    )
    return fn.resize(fn.decoders.image_random_crop(files[0]), size=[64, 64])


def pipelines(kind, folder, **settings):
    """Returns the job's pipelines, of which only the ranks have more than one."""
    images = folder / "images"
    makers = {
        "small": lambda: train(images, size=224, batch_size=32, **settings),
        "large": lambda: train(images, size=500, batch_size=96, **settings),
        "hung": lambda: train(folder / "mount", size=224, batch_size=256, **settings),
        "ragged": lambda: build(lambda: detection(folder), 16, **settings),
        "volumes": lambda: build(lambda: volumes(folder), 7, **settings),
        # Each sample fits the limit, but no batch does.
        "oversized": lambda: build(
            lambda: fn.resize(decoded(folder), resize_longer=12000), 8, **settings
        ),
    }
    if kind != "ranks":
        return [makers[kind]()]
    return [build(lambda i=i: rank(folder, i), 8, **settings) for i in range(RANKS)]


def digest(batch):
    checksum = zlib.crc32(batch.indices.tobytes())
    for sample in itertools.chain.from_iterable(batch):
        checksum = zlib.crc32(np.ascontiguousarray(sample), checksum)
    return checksum


def records(kind, variant, folder, address):
    """Yields the outcome of one step of all the job's pipelines after another."""
    pipes = pipelines(kind, folder, seed=variant, address=address, reconnect_timeout=0)
    with concurrent.futures.ThreadPoolExecutor(len(pipes)) as threads:
        for step in itertools.cycle(range(CYCLE)):
            start = time.monotonic()
            try:
                if step == 0:
                    list(threads.map(lambda pipe: pipe.set_epoch(0), pipes))
                batches = list(threads.map(feedline.Pipeline.run, pipes))
                waited = time.monotonic() - start
                yield {"step": step, "waited": waited, "digests": list(map(digest, batches))}
            except feedline.Error as error:
                yield {"step": step, "error": str(error)}


if __name__ == "__main__":
    kind, variant, folder, address = sys.argv[1:]
    for record in records(kind, int(variant), Path(folder), address):
        print(json.dumps(record), flush=True)
        if kind == "small":
            time.sleep(0.05)  # This stands for its training step.
