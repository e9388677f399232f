"""A cursor as the dict that users store. docs/formats.md describes it."""

from __future__ import annotations

import json
import operator
from collections.abc import Mapping
from typing import Any

from feedline.errors import Error
from feedline.v1 import service_pb2

VERSION = 1
_INTEGERS = ("dataset_size", "order_seed", "epoch", "position")


def to_state(cursor: service_pb2.Cursor) -> dict[str, Any]:
    return {
        "version": VERSION,
        "dataset_fingerprint": cursor.dataset_fingerprint,
        **{key: getattr(cursor, key) for key in _INTEGERS},
    }


def from_text(text: str | bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError) as error:
        raise Error(f"not a Feedline checkpoint: {error}") from None


def from_state(state: Mapping[str, Any]) -> service_pb2.Cursor:
    try:
        if state["version"] != VERSION:
            raise Error(
                f"the checkpoint has format version {state['version']!r}, "
                f"but this client reads version {VERSION}"
            )
        return service_pb2.Cursor(
            dataset_fingerprint=state["dataset_fingerprint"],
            **{key: operator.index(state[key]) for key in _INTEGERS},
        )
    except KeyError as error:
        raise Error(f"not a Feedline checkpoint: {error} is missing") from None
    except (TypeError, ValueError) as error:
        raise Error(f"not a Feedline checkpoint: {error}") from None
