"""A cursor as the dict that users store. docs/formats.md describes it."""

from __future__ import annotations

import json
import operator
from collections.abc import Mapping
from typing import Any

from feedline.errors import Error
from feedline.v1 import service_pb2

VERSION = 2
# By their numbers in service.proto. A state that began in version 1 may not know its order.
_ORDERS = (None, "sequential", "shuffled", "shuffled for shards")
_INTEGERS = (
    "dataset_size",
    "order_seed",
    "epoch",
    "position",
    "seed",
    "listing_version",
    "class_count",
)
# What a state of version 1 leaves out.
_VERSION_1 = {
    "order": None,
    "seed": 0,
    "listing_version": 1,
    "class_count": 0,
    "class_fingerprint": "",
}


def to_state(cursor: service_pb2.Cursor) -> dict[str, Any]:
    return {
        "version": VERSION,
        "dataset_fingerprint": cursor.dataset_fingerprint,
        **{key: getattr(cursor, key) for key in _INTEGERS},
        "class_fingerprint": cursor.class_fingerprint,
        "order": _ORDERS[cursor.order],
    }


def from_text(text: str | bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError) as error:
        raise Error(f"not a Feedline checkpoint: {error}") from None


def from_state(state: Mapping[str, Any]) -> service_pb2.Cursor:
    try:
        if state["version"] == 1:
            state = {**state, **_VERSION_1}
        elif state["version"] != VERSION:
            raise Error(
                f"the checkpoint has format version {state['version']!r}, "
                f"but this client reads versions 1 to {VERSION}"
            )
        if state["order"] not in _ORDERS:
            raise Error(f"not a Feedline checkpoint: there is no order {state['order']!r}")
        return service_pb2.Cursor(
            order=service_pb2.Cursor.Order.Name(_ORDERS.index(state["order"])),
            class_fingerprint=state["class_fingerprint"],
            dataset_fingerprint=state["dataset_fingerprint"],
            **{key: operator.index(state[key]) for key in _INTEGERS},
        )
    except KeyError as error:
        raise Error(f"not a Feedline checkpoint: {error} is missing") from None
    except (TypeError, ValueError) as error:
        raise Error(f"not a Feedline checkpoint: {error}") from None
