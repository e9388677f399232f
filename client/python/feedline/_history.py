"""What this process's earlier pipelines have done, so that a later one does not undo it.

client/cpp/src/history.cc keeps the same for C++ programs.
"""

from __future__ import annotations

import collections
import hashlib
import os
import threading
from collections.abc import Iterable

from feedline.errors import Error
from feedline.v1 import graph_pb2, service_pb2

# Two datasets are taken for splits of one if this share of the smaller's classes is in the larger.
_SHARED_CLASSES = 0.5
_EXPLICIT_LABELS = ("class_map", "avoid_class_remapping")

_lock = threading.Lock()
_finished_epochs: dict[bytes, int] = {}
_class_maps: dict[bytes, dict[str, int]] = {}  # By the paths that their reader was given.
_started: collections.Counter[str] = collections.Counter()


def forget() -> None:
    with _lock:
        for record in (_finished_epochs, _class_maps, _started):
            record.clear()


def _digest(parts: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()


def identity(
    pipeline: graph_pb2.Pipeline, info: service_pb2.PipelineInfo, context: Iterable[str]
) -> bytes:
    """Equal for a pipeline that is built again, even with another size or strength of augmentation.

    `context` is what else tells pipelines apart, such as the lines that define them.
    """
    shards = {reader.name: f"{reader.shard_id}/{reader.num_shards}" for reader in info.readers}
    parts = [os.fsencode(text) for text in (*context, *shards.values())]
    for op in pipeline.operators:
        parts.append(f"{op.type} {op.device}".encode())
        if op.name in shards:
            parts.extend(argument.SerializeToString() for argument in op.arguments)
    return _digest(parts)


def finished_epochs(pipeline: bytes) -> int:
    return _finished_epochs.get(pipeline, 0)


def note_finished(pipeline: bytes, epoch: int) -> None:
    with _lock:
        _finished_epochs[pipeline] = max(finished_epochs(pipeline), epoch + 1)


def number(kind: str) -> int:
    """Counts the calls for each kind, from 1. Ranks that run one program count alike."""
    with _lock:
        _started[kind] += 1
        return _started[kind]


def check_classes(
    pipeline: graph_pb2.Pipeline, info: service_pb2.PipelineInfo, folder: str
) -> None:
    """Refuses a reader that numbers the classes of an earlier one differently, and records it."""
    edges = [*pipeline.outputs]
    for op in pipeline.operators:
        edges += [*op.inputs, *(argument.input for argument in op.arguments)]
    with_labels = {edge.producer for edge in edges if edge.output > 0}
    for reader in info.readers:
        if not reader.classes or reader.name not in with_labels:
            continue
        (op,) = (op for op in pipeline.operators if op.name == reader.name)
        classes = {os.fsdecode(entry.name): entry.label for entry in reader.classes}
        paths = [
            (
                argument.value.strings.SerializeToString()
                + argument.value.untyped.SerializeToString()
            )
            for argument in op.arguments
            if argument.name not in _EXPLICIT_LABELS
        ]
        place = _digest([os.fsencode(folder), *filter(None, paths)])
        is_explicit = any(argument.name in _EXPLICIT_LABELS for argument in op.arguments)
        with _lock:
            for other, earlier in _class_maps.items():
                if pipeline.format_version > 1 and not is_explicit and other != place:
                    _compare(classes, earlier, op)
            _class_maps[place] = classes


def _compare(classes: dict[str, int], earlier: dict[str, int], reader: graph_pb2.Operator) -> None:
    shared = classes.keys() & earlier.keys()
    renumbered = [name for name in shared if classes[name] != earlier[name]]
    if renumbered and len(shared) >= _SHARED_CLASSES * min(len(classes), len(earlier)):
        name = min(renumbered)
        raise Error(
            f"{reader.type} {reader.name!r}: class {name!r} has label {classes[name]} among its "
            f"{len(classes)} classes, but {earlier[name]} among the {len(earlier)} of an earlier "
            "reader in this process. Give both the same class_map, such as the training "
            "pipeline's class_map(); or if the datasets are unrelated, give this reader its own",
            reader.name,
            "class_map",
        )
