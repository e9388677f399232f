"""Defining and running pipelines."""

from __future__ import annotations

import contextvars
import functools
import inspect
import operator
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, overload

from google.protobuf.message import DecodeError

from feedline import _checkpoint, _graph
from feedline._connection import Connection, to_exception
from feedline._playback import Playback
from feedline._stream import Stream
from feedline.errors import Error, GraphError
from feedline.tensors import Batch
from feedline.v1 import graph_pb2, service_pb2

_MARKER = "feedline"
_FORMAT_VERSION = 1
_CHOICES = {"last_batch": ("partial", "fill", "drop"), "on_error": ("raise", "skip", "replace")}
# DALI's settings for its own threads, streams and workers. None of them changes a result.
_WITHOUT_EFFECT = frozenset(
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
        "py_num_workers",
        "py_start_method",
        "set_affinity",
        "stream_policy",
    ]
)


class Pipeline:
    """A graph of operators, and this client's place in the batches that it makes.

    Use `pipeline_def`, or call operators inside `with pipeline:` and then `set_outputs`. Threads
    may not use one pipeline at the same time.

    num_threads: Accepted, but the daemon's threads serve all pipelines.
    device_id: The GPU for mixed and GPU operators, in this process's numbering. By default 0.
    seed: By default 0.
    prefetch_queue_depth: Batches prepared ahead. By default 2.
    last_batch: What ends an epoch whose samples do not fill a batch. By default "partial".
    on_error: What a sample that fails does to its batch. By default "raise".
    address: "unix:PATH". By default FEEDLINE_ADDRESS, or else your own daemon, started if need be.
    """

    def __init__(
        self,
        batch_size: int | None = None,
        num_threads: int | None = None,
        device_id: int | None = None,
        seed: int | None = None,
        *,
        prefetch_queue_depth: int | Mapping[str, int] | None = None,
        last_batch: Literal["partial", "fill", "drop"] | None = None,
        on_error: Literal["raise", "skip", "replace"] | None = None,
        address: str | None = None,
        **tuning: object,
    ) -> None:
        if unknown := tuning.keys() - _WITHOUT_EFFECT:
            raise GraphError(f"a pipeline has no argument {min(unknown)!r}")
        if isinstance(prefetch_queue_depth, Mapping):
            prefetch_queue_depth = max(prefetch_queue_depth.values())
        self.num_threads = num_threads
        self._message = graph_pb2.Pipeline(marker=_MARKER, format_version=_FORMAT_VERSION)
        self._set("batch_size", batch_size)
        self._set("device_id", device_id)
        self._set("seed", seed)
        self._set("prefetch_queue_depth", prefetch_queue_depth)
        self._set("last_batch", last_batch)
        self._set("on_error", on_error)
        self._address = address
        self._folder = os.getcwd()
        self._scope = _graph.Scope()
        self._entered: list[contextvars.Token[_graph.Scope | None]] = []
        self._sources: dict[str, str] = {}
        self._playback: Playback | None = None

    def _set(self, setting: str, value: Any) -> None:
        if value is None:
            return
        choices = _CHOICES.get(setting)
        try:
            setattr(
                self._message, setting, choices.index(value) if choices else operator.index(value)
            )
        except (TypeError, ValueError):
            expected = f"one of {choices}" if choices else "an integer in range"
            raise GraphError(f"{setting} must be {expected}, got {value!r}", "", setting) from None

    @property
    def batch_size(self) -> int:
        return self._message.batch_size

    max_batch_size = batch_size

    @property
    def device_id(self) -> int | None:
        return self._message.device_id if self._message.HasField("device_id") else None

    @property
    def seed(self) -> int:
        return self._message.seed

    def __enter__(self) -> Pipeline:
        self._entered.append(_graph.current_scope.set(self._scope))
        return self

    def __exit__(self, *_exception: object) -> None:
        _graph.current_scope.reset(self._entered.pop())

    def set_outputs(self, *outputs: _graph.Input) -> None:
        if self._playback is not None:
            raise GraphError("the outputs cannot change once the pipeline is built")
        with self:
            nodes = [_graph.as_node(value, f"output {i}") for i, value in enumerate(outputs)]
        self._sources = _graph.write_graph(nodes, self._scope.preserved, self._message)

    def serialize(self, *, filename: str | os.PathLike[str] | None = None) -> bytes:
        """The graph and settings as protobuf bytes. This needs no daemon."""
        data = self._message.SerializeToString(deterministic=True)
        if filename is not None:
            Path(filename).write_bytes(data)
        return data

    @classmethod
    def deserialize(
        cls,
        serialized_pipeline: bytes | None = None,
        filename: str | os.PathLike[str] | None = None,
        **overrides: Any,
    ) -> Pipeline:
        """`overrides` are arguments of Pipeline, and replace the stored settings."""
        if (serialized_pipeline is None) == (filename is None):
            raise GraphError("give either the serialized bytes or a filename")
        try:
            data = Path(filename).read_bytes() if filename is not None else serialized_pipeline
            message = graph_pb2.Pipeline.FromString(data or b"")
        except (DecodeError, TypeError):
            message = graph_pb2.Pipeline()
        if message.marker != _MARKER:
            raise GraphError("not a serialized Feedline pipeline, or a damaged one")
        pipeline = cls(**overrides)
        for setting, value in overrides.items():
            if value is not None and hasattr(message, setting):
                setattr(message, setting, getattr(pipeline._message, setting))
        pipeline._message = message
        return pipeline

    def save_graph_to_dot_file(self, filename: str | os.PathLike[str], **_style: object) -> None:
        connection = Connection(self._address)
        try:
            request = service_pb2.ExportDotRequest(pipeline=self._message)
            response = connection.call("ExportDot", request, service_pb2.ExportDotResponse)
        finally:
            connection.close()
        if response.HasField("error"):
            raise _locate(self._sources, to_exception(response.error, Error))
        Path(filename).write_text(response.dot, encoding="utf-8")

    def build(self) -> None:
        """Connects and verifies. Optional: whatever needs the daemon does it."""
        self._built()

    def _built(self) -> Playback:
        if self._playback is None:
            # Neither refers to self, so that dropping the pipeline closes its stream at once.
            self._playback = Playback(
                functools.partial(Stream, self._address, self._message, self._folder),
                functools.partial(_locate, self._sources),
            )
            for warning in self._playback.info.warnings:
                warnings.warn(warning, stacklevel=3)
        return self._playback

    def close(self) -> None:
        """Frees the daemon's memory now. Batches stay valid, and a later call connects again."""
        if self._playback is not None:
            self._playback.close()

    def run(self) -> Batch:
        """The next batch, moving into the next epoch by itself."""
        return self._built().next(in_loop=False)

    def __iter__(self) -> Iterator[Batch]:
        """One epoch. A loop after a finished or abandoned one starts the next epoch."""
        return self._built().begin_loop()

    def __len__(self) -> int:
        """The batches in an epoch."""
        info = self._built().info
        if not info.HasField("batches_per_epoch"):
            raise GraphError("a pipeline with no reader has no length")
        return info.batches_per_epoch

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """The next loop is this epoch, from its start; but a state just loaded in it stays."""
        self._built().set_epoch(operator.index(epoch))

    def state_dict(self) -> dict[str, Any]:
        """The cursor, fit for JSON. It counts the batches handed over, not those prefetched."""
        return _checkpoint.to_state(self._built().cursor)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continues from a state of any rank, at any batch size and number of ranks."""
        self._built().load(_checkpoint.from_state(state))

    @overload
    def epoch_size(self, name: str) -> int: ...
    @overload
    def epoch_size(self, name: None = None) -> dict[str, int]: ...
    def epoch_size(self, name: str | None = None) -> int | dict[str, int]:
        """The samples of all shards together, for one reader or for each by name."""
        sizes = {reader.name: reader.size for reader in self._built().info.readers}
        if name is not None and name not in sizes:
            raise GraphError(f"no reader is named {name!r}; the readers are {list(sizes)}")
        return sizes if name is None else sizes[name]


def _locate(sources: Mapping[str, str], error: Error) -> Error:
    """Adds the line that made the operator at fault."""
    if error.operator in sources:
        error.args = (f"{error} (defined at {sources[error.operator]})",)
    return error


_SETTINGS = _WITHOUT_EFFECT | inspect.signature(Pipeline).parameters.keys() - {"tuning"}
_Definition = Callable[..., Any]
_Factory = Callable[..., Pipeline]


@overload
def pipeline_def(function: _Definition, /, **defaults: Any) -> _Factory: ...
@overload
def pipeline_def(**defaults: Any) -> Callable[[_Definition], _Factory]: ...
def pipeline_def(
    function: _Definition | None = None, /, **defaults: Any
) -> _Factory | Callable[[_Definition], _Factory]:
    """Turns a function that calls operators and returns outputs into one that makes a Pipeline.

    Arguments of Pipeline may be given here or in the call. The function receives one of them only
    if it has a parameter of that name.
    """
    if function is None:
        return functools.partial(pipeline_def, **defaults)
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def make_pipeline(*args: Any, **kwargs: Any) -> Pipeline:
        pipeline = Pipeline(**defaults | {k: v for k, v in kwargs.items() if k in _SETTINGS})
        own = {k: v for k, v in kwargs.items() if k in parameters or k not in _SETTINGS}
        with pipeline:
            outputs = function(*args, **own)
        if outputs is None:
            raise GraphError(f"{function.__name__} must return the pipeline's outputs")
        pipeline.set_outputs(*(outputs if isinstance(outputs, tuple | list) else [outputs]))
        return pipeline

    return make_pipeline
