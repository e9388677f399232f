"""Recognises a serialized pipeline, which may be ours or DALI's."""

from __future__ import annotations

import contextlib

from google.protobuf.message import DecodeError

from feedline._transport import _connection
from feedline.errors import GraphError
from feedline.v1 import graph_pb2, service_pb2

MARKER = "feedline"
FORMAT_VERSION = 2


def parse(data: object, address: str | None, timeout: float | None) -> graph_pb2.Pipeline:
    if isinstance(data, bytes | bytearray | memoryview):
        data = bytes(data)
        # DALI's have no marker, but start with their field 1 or 2.
        if data.startswith((b"\x08", b"\x10")):
            request = service_pb2.ImportDaliRequest(serialized=data)
            return _connection.call(
                address, "ImportDali", request, service_pb2.ImportDaliResponse, timeout
            ).pipeline
        with contextlib.suppress(DecodeError):
            if (message := graph_pb2.Pipeline.FromString(data)).marker == MARKER:
                return message
    raise GraphError("not a serialized Feedline or DALI pipeline, or a damaged one")
