"""Checks a pipeline's settings, and writes them into its message."""

from __future__ import annotations

import enum
import operator
import secrets
from typing import Any

from feedline._tracing import _values
from feedline.errors import GraphError
from feedline.v1 import graph_pb2

# Each setting's choices are in the order of their numbers in graph.proto.
CHOICES = {
    "last_batch": ("partial", "fill", "drop"),
    "on_error": ("raise", "skip", "replace"),
    "on_dataset_change": ("raise", "next_epoch"),
}
# These settings tune DALI's own threads, streams and workers. None of them changes a result.
WITHOUT_EFFECT = frozenset(
    [
        "bytes_per_sample",
        "concurrency",
        "default_cuda_stream_priority",
        "enable_checkpointing",
        "enable_memory_stats",
        "exec_async",
        "exec_dynamic",
        "exec_pipelined",
        "experimental_exec_dynamic",
        "max_streams",
        "py_callback_pickler",
        "set_affinity",
        "stream_policy",
    ]
)


def assign(message: graph_pb2.Pipeline, setting: str, value: Any) -> None:
    """Stores one setting, unless it is None. Raises GraphError if the value does not fit."""
    if value is None:
        return
    choices = CHOICES.get(setting)
    is_share = setting == "max_failure_share"
    try:
        number = choices.index(value) if choices else value if is_share else operator.index(value)
        setattr(message, setting, number)
    except (TypeError, ValueError):
        kind = "a number" if is_share else "an integer in range"
        expected = f"one of {choices}" if choices else kind
        raise GraphError(f"{setting} must be {expected}, got {value!r}", "", setting) from None


def override(stored: graph_pb2.Pipeline, given: graph_pb2.Pipeline) -> None:
    """Replaces the stored settings by those that were given. The format version stays."""
    version = stored.format_version
    if given.output_types:
        del stored.output_types[:]
    stored.MergeFrom(given)
    stored.format_version = version
    if given.seed == -1 and version == 1:  # Version 1 of the format would read -1 as 0.
        stored.seed = secrets.randbits(52)


def expect_outputs(
    message: graph_pb2.Pipeline, dtype: object, ndim: object, layout: object
) -> None:
    """Stores the types that the outputs must have.

    Each of `dtype`, `ndim` and `layout` is None, one value for all outputs, or a list that has a
    value or None for each output.
    """
    given = {"dtype": dtype, "ndim": ndim, "layout": layout}
    counts = {len(value) for value in given.values() if isinstance(value, list | tuple)}
    if len(counts) > 1:
        raise GraphError("output_dtype, output_ndim and output_layout differ in length")
    if all(value is None for value in given.values()):
        return
    for index in range(counts.pop() if counts else 1):
        expected = message.output_types.add()
        for field, values in given.items():
            value = values[index] if isinstance(values, list | tuple) else values
            try:
                # As in DALI, an empty layout accepts any layout.
                if value is not None and value != "":
                    setattr(expected, field, _dtype_name(value) if field == "dtype" else value)
            except (TypeError, ValueError, IndexError):
                setting = f"output_{field}"
                raise GraphError(f"{setting} cannot be {value!r}", "", setting) from None


def _dtype_name(dtype: object) -> str:
    if isinstance(dtype, enum.Enum):
        return "float32" if dtype.name == "FLOAT" else dtype.name.lower()
    return _values.encode(dtype).strings.values[0].decode()
