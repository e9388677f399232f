"""The main job on a GPU, in Feedline and its peers. See docs/developers/gpu-check.md."""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from runs import measure

H100_TARGET = 150_000  # Images/s, from the second epoch on.
PEER_TARGET = 3  # Times the best peer.
BACKENDS = {"feedline nvjpeg": "auto", "feedline indexed": "indexed"}
ENDLESS = 100_000  # Epochs. A run ends by the clock.


def peers() -> dict[str, tuple[str, dict[str, Any]]]:
    """Each one's function in loaders.py, and its settings."""
    cores = len(os.sched_getaffinity(0))
    return {
        "dataloader pillow": ("dataloader", {"workers": cores, "pillow": True}),
        "dataloader torchvision": ("dataloader", {"workers": cores, "pillow": False}),
        "torchvision cuda": ("torchvision_cuda", {"workers": min(4, cores)}),
    }


def print_row(label: str, results: list[dict[str, Any]]) -> float:
    """Returns the median rate from the second epoch on."""
    first, rate, cpu_us = (
        statistics.median(result[key] for result in results)
        for key in ("first_rate", "rate", "cpu_us")
    )
    rates = [result["rate"] for result in results]
    spread = f"{(max(rates) - min(rates)) / rate:.1%}" if len(rates) > 1 else "-"
    print(f"{label:24} {first:11.0f} {rate:9.0f} {spread:>7} {cpu_us:7.0f}", flush=True)
    return rate


def judge(ours: dict[str, float], theirs: dict[str, float], card: str) -> dict[str, bool | None]:
    """None stands for a target that this run cannot judge."""
    label, rate = max(ours.items(), key=lambda entry: entry[1])
    absolute = f"{H100_TARGET:,} images/s on an H100 ({label}: {rate:,.0f} on {card})"
    targets = {absolute: rate >= H100_TARGET if "H100" in card else None}
    if not theirs:
        return targets | {f"{PEER_TARGET} times the best peer (none ran)": None}
    peer, best = max(theirs.items(), key=lambda entry: entry[1])
    relative = f"{PEER_TARGET} times the best peer ({rate / best:.1f} times {peer})"
    return targets | {relative: rate >= PEER_TARGET * best}


def run(options: argparse.Namespace, work: str, root: Path, scratch: str) -> dict[str, bool | None]:
    common = {"root": str(root), "work": work, "batch_size": options.batch_size}
    common |= {"epochs": ENDLESS, "first_epoch": options.files, "seconds": options.seconds}
    print(f"\n{work + ', images/s':24} first epoch     later  spread  CPU us", flush=True)
    ours, theirs = {}, {}
    for label, backend in BACKENDS.items():
        arguments = common | {"gpu": True, "prefetch": None, "gpu_backend": backend}
        results = [
            measure("feedline", sys.executable, arguments, scratch, emulated=options.rehearse)
            for _ in range(options.rounds)
        ]
        ours[label] = print_row(label, results)
        status = results[-1]["status"]
        (gpu,) = status["gpus"]
        print(
            "  images by decoder:", {d["name"]: d["detail"] or d["images"] for d in gpu["decoders"]}
        )
    print("  index:", status["jpeg_index"], flush=True)

    for label, (name, settings) in peers().items() if options.torch else ():
        # PyTorch cannot use the emulator.
        arguments = common | settings | {"gpu": not options.rehearse}
        try:
            results = [
                measure(name, options.torch, arguments, scratch) for _ in range(options.rounds)
            ]
        except subprocess.CalledProcessError as error:
            print(f"not run: {label} ended with status {error.returncode}", flush=True)
        else:
            theirs[label] = print_row(label, results)
    return judge(ours, theirs, gpu["name"]) if work == "train" else {}
