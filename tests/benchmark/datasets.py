"""Each container against DALI's reader, slow storage, and long lists. See docs/performance.md."""

import json
import os
import shutil
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from runs import against_dali, grid, measure, mebibytes

import containers
from feedline import fn
from harness import FAULTY_STORAGE, Daemon, build

LISTED = 1_300_000
READERS = ("file", "webdataset", "tfrecord", "numpy", "coco")


def write_containers(root, folder):
    """The same bytes in each, with the indexes that DALI needs."""
    paths = sorted(root.glob("*/*"))
    (folder / "arrays").mkdir(parents=True)
    for index, path in enumerate(paths):
        np.save(folder / f"arrays/{index:07}.npy", np.fromfile(path, np.uint8))
    for shard in range(4):
        own = list(enumerate(paths))[shard::4]
        members = (
            (f"{i}.{e}", path.read_bytes() if e == "jpg" else b"7")
            for i, path in own
            for e in ("jpg", "cls")
        )
        containers.write_tar_index(
            folder / f"{shard}.tar.idx", containers.write_tar(folder / f"{shard}.tar", members), 2
        )
        examples = ({"image": (path.read_bytes(), "byte"), "label": (i, "int")} for i, path in own)
        containers.write_record_index(
            folder / f"{shard}.tfrecord.idx",
            containers.write_records(folder / f"{shard}.tfrecord", examples),
        )
    box = {"category_id": 1, "bbox": [1, 2, 30, 40], "iscrowd": 0}
    content = {
        "images": [
            {"id": i, "file_name": str(path.relative_to(root)), "width": 500, "height": 375}
            for i, path in enumerate(paths)
        ],
        "annotations": [box | {"id": i, "image_id": i // 7} for i in range(7 * len(paths))],
        "categories": [{"id": 1, "name": "thing"}],
    }
    (folder / "coco.json").write_text(json.dumps(content))


def readers(options, root, scratch):
    folder = Path(scratch, "containers")
    write_containers(root, folder)
    os.sync()
    choices = grid(threads=(1, 2), dynamic=(True, False), mmap=(True, False), prefetch=(2, 8))
    print("\nreader     samples/s  CPU us      DALI  CPU us  Feedline is  DALI's best")
    targets = {}
    for reader in READERS:
        common = {"root": str(root), "work": reader, "batch_size": options.batch_size, "gpu": False}
        # Runs this short would otherwise time the first touch of memory, and numpy's import.
        common |= {"epochs": 72, "first_epoch": 24 * options.files}
        trial = {"epochs": 6, "first_epoch": None}
        ours, dali = against_dali(options, common, {"prefetch": 16}, choices, scratch, trial)
        line = f"{reader:10} {ours['rate']:9.0f} {ours['cpu_us']:7.0f}"
        if dali:
            ratio = ours["rate"] / dali["rate"]
            line += f" {dali['rate']:9.0f} {dali['cpu_us']:7.0f} {ratio:11.2f}x  {dali['settings']}"
            targets[f"readers.{reader} as fast as DALI's"] = ratio >= 1
        print(line)
    return targets


def slow_storage(options, root, scratch):
    arguments = {"root": str(root), "work": "train", "batch_size": options.batch_size, "gpu": False}
    slow = FAULTY_STORAGE | {"FEEDLINE_SLOW_MICROSECONDS": "5000"}
    runs = [
        [
            measure("feedline", sys.executable, arguments, scratch, env)["rate"]
            for env in (None, slow)
        ]
        for _ in range(options.rounds)
    ]
    cached, delayed = map(statistics.median, zip(*runs, strict=True))
    print(f"\ntraining: {cached:.0f} images/s cached, {delayed:.0f} with 5 ms added to every read")
    return {f"within 20% of the cached rate ({delayed / cached:.2f})": delayed >= 0.8 * cached}


def first_batch(count, image, scratch):
    """Seconds, and the daemon's peak MiB, for a list whose names are as long as ImageNet's."""
    folder = Path(scratch, "listed")
    folder.mkdir(exist_ok=True)
    listing = folder / "list.txt"

    def name(index):
        return f"n{index // 1300:08}/n{index // 1300:08}_{index:08}.JPEG"

    with listing.open("w") as file:
        file.writelines(f"{name(index)} {index // 1300}\n" for index in range(count))
    (folder / name(0)).parent.mkdir(exist_ok=True)
    for index in range(256):  # Only the first batches' files need exist.
        shutil.copyfile(image, folder / name(index))
    daemon = Daemon(scratch)
    try:
        start = time.perf_counter()
        pipe = build(lambda: fn.readers.file(file_list=listing), 64, address=daemon.address)
        pipe.run()
        return time.perf_counter() - start, mebibytes(daemon.process.pid, "status", "VmHWM")
    finally:
        daemon.stop()


def long_lists(options, root, scratch):
    image = next(root.glob("*/*"))
    (seconds, memory), (more_seconds, more_memory) = (
        first_batch(n, image, scratch) for n in (LISTED, 10 * LISTED)
    )
    print(f"\n{'files listed':>12} {'first batch, s':>15} {'peak MiB':>9}")
    print(f"{LISTED:12} {seconds:15.2f} {memory:9.0f}")
    print(f"{10 * LISTED:12} {more_seconds:15.2f} {more_memory:9.0f}")
    return {
        "first batch in under 3 s": seconds < 3,
        "under 200 MiB": memory < 200,
        "ten times the files cost about ten times as much": more_seconds < 12 * seconds
        and more_memory < 12 * memory,
    }
