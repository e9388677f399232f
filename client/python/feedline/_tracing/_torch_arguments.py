"""Tells those who give a pipeline the arguments of PyTorch's DataLoader what to give instead."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

_NO_WORKERS = "the daemon's threads do the work, so leave it out"
_ORDER = (
    "the reader chooses the samples, by random_shuffle and weights, and shard_from_env=True "
    "splits them among ranks"
)
_PINNING = "give pin_memory=True to the feedline.plugin.pytorch.Loader around the pipeline"

ADVICE = {
    "batch_sampler": _ORDER,
    "collate_fn": "the daemon stacks the samples; use fn.pad, or the Loader's ragged=, for those "
    "that differ in shape, and return a dict to name the outputs",
    "dataset": "a pipeline takes its samples from a reader, such as fn.readers.file",
    "drop_last": 'give the pipeline last_batch="drop"',
    "generator": "give the pipeline a seed",
    "in_order": "batches always come in order, so leave it out",
    "multiprocessing_context": _NO_WORKERS,
    "num_workers": _NO_WORKERS + "; feedlined --threads sets their number",
    "persistent_workers": _NO_WORKERS,
    "pin_memory": _PINNING,
    "pin_memory_device": _PINNING,
    "prefetch_factor": "give the pipeline prefetch_queue_depth, which counts batches",
    "sampler": _ORDER,
    "shuffle": "give the reader random_shuffle=True",
    "timeout": "the pipeline's reconnect_timeout limits the wait for a lost or frozen daemon",
    "worker_init_fn": "each sample is seeded from the pipeline's seed, so leave it out",
}


def advise(name: str, known: Iterable[str] = ()) -> str:
    """Returns the end of a message that refuses the argument `name`. It may be empty."""
    if name in ADVICE:
        return (
            f". In place of the DataLoader's {name}, {ADVICE[name]}. To keep your Dataset and "
            "PyTorch's arguments, use feedline.torch.DataLoader"
        )
    close = difflib.get_close_matches(name, sorted(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
