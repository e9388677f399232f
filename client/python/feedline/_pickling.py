"""Pickles the user's code, including lambdas, closures and the classes of a notebook."""

from __future__ import annotations

import collections
import io
from multiprocessing import context, reduction
from typing import Any


def dumps(value: object) -> bytes:
    """For a process that is being started, shared tensors and locks stay shared, as usual."""
    import cloudpickle  # Forked workers, which are the default, do without it.

    shared: dict[type, Any] = {}
    if context.get_spawning_popen() is not None:
        shared = reduction.ForkingPickler._extra_reducers  # type: ignore[attr-defined]
    table = collections.ChainMap(shared, cloudpickle.Pickler.dispatch_table)
    pickler = type("Pickler", (cloudpickle.Pickler,), {"dispatch_table": table})
    with io.BytesIO() as file:
        pickler(file).dump(value)
        return file.getvalue()
