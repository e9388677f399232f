"""What this process's earlier pipelines have done, so that a later one does not undo it.

The daemon makes and checks the entries.
"""

from __future__ import annotations

import collections
import threading
from collections.abc import Hashable

from feedline.v1 import service_pb2

_lock = threading.Lock()
_finished_epochs: dict[Hashable, int] = {}
_numberings: dict[int, service_pb2.Numbering] = {}
_started: collections.Counter[str] = collections.Counter()


def forget() -> None:
    with _lock:
        for record in (_finished_epochs, _numberings, _started):
            record.clear()


def finished_epochs(identity: Hashable) -> int:
    return _finished_epochs.get(identity, 0)


def note_finished(identity: Hashable, epoch: int) -> None:
    with _lock:
        _finished_epochs[identity] = max(finished_epochs(identity), epoch + 1)


def numberings() -> list[service_pb2.Numbering]:
    with _lock:
        return list(_numberings.values())


def note_numberings(opened: service_pb2.Opened) -> None:
    with _lock:
        _numberings.update({numbering.dataset: numbering for numbering in opened.numberings})


def number(kind: str) -> int:
    """Counts the calls for each kind, from 1. Ranks that run one program count alike."""
    with _lock:
        _started[kind] += 1
        return _started[kind]
