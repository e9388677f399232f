"""The class that users build, run and checkpoint."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import functools
import inspect
import json
import operator
import os
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from feedline import _checkpoint, _settings, conditionals
from feedline._gpu_memory import Allocator
from feedline._inspection import _profile
from feedline._playback import Loop, Playback, Start
from feedline._stages import PythonStages
from feedline._tracing import _graph, _interception, _kinds, _output_names, _scope, _torch_arguments
from feedline._tracing._sources import Source
from feedline._transport import _connection, _picking
from feedline._transport._feeder import Feeder
from feedline._transport._link import Link
from feedline._transport._stream import StreamOptions
from feedline._transport._waiting import Guard
from feedline.data_node import DataNode
from feedline.errors import GraphError
from feedline.pipeline._serialized import FORMAT_VERSION, MARKER, parse
from feedline.tensors import Batch
from feedline.v1 import graph_pb2, service_pb2


class Pipeline:
    """A graph of operators, and this client's place in the batches that it makes.

    Use `pipeline_def`; or call operators inside `with pipeline:` and then `set_outputs`; or
    override `define_graph`. Threads that use one pipeline at the same time take turns.

    num_threads: Accepted, but the daemon's threads serve all pipelines.
    device_id: The GPU for mixed and GPU operators, in this process's numbering. By default 0.
    seed: By default 0. With -1 it is drawn afresh, and checkpoints keep it.
    prefetch_queue_depth: Batches prepared ahead. By default 2, or up to 8 on a GPU.
    last_batch: What ends an epoch whose samples do not fill a batch. By default "partial",
        or "fill" if a reader has `pad_last_batch`.
    on_error: What a sample that fails does to its batch. By default "raise".
    max_failure_share: Skipping and replacing stop once more has failed. By default 0.5.
    enable_conditionals: Lets `if` and its kin work on nodes, in the defining function.
    lockstep: Waits until so many clients with this setting share the pipeline, and stays in step.
    join_leaders: Starts where those who share the pipeline are, unless given a position first.
    shard_from_env: Gives the readers this process's rank and its job's number of ranks as shard_id
        and num_shards: from torch.distributed, torchrun, Lightning, MPI or Slurm.
    on_dataset_change: With "next_epoch", a checkpoint for other files goes on with the next epoch.
    output_dtype, output_ndim, output_layout: Checked at build: one for all outputs, or a list.
    reconnect_timeout: Seconds to wait for a daemon that is absent, lost or frozen. By default
        FEEDLINE_RECONNECT_TIMEOUT, or else 60.
    checkpoint: What `checkpoint()` returned, to continue from.
    address: "unix:PATH", or "HOST:PORT" with commas between replicas. By default FEEDLINE_ADDRESS,
        or else your own daemon, started if need be.
    py_num_workers: The processes that run Python functions, datasets and parallel sources. By
        default 1. With 0, they run on the thread that waits for a batch.
    py_start_method: How multiprocessing starts those. By default "fork".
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
        enable_conditionals: bool = False,
        lockstep: int | None = None,
        join_leaders: bool | None = None,
        shard_from_env: bool | None = None,
        max_failure_share: float | None = None,
        on_dataset_change: Literal["raise", "next_epoch"] | None = None,
        output_dtype: object = None,
        output_ndim: int | Sequence[int | None] | None = None,
        output_layout: str | Sequence[str | None] | None = None,
        reconnect_timeout: float | None = None,
        checkpoint: str | bytes | None = None,
        address: str | None = None,
        py_num_workers: int | None = None,
        py_start_method: Literal["fork", "spawn", "forkserver"] | None = None,
        **tuning: object,
    ) -> None:
        if unknown := tuning.keys() - _settings.WITHOUT_EFFECT:
            advice = _torch_arguments.advise(min(unknown), SETTINGS)
            raise GraphError(f"a pipeline has no argument {min(unknown)!r}{advice}")
        if isinstance(prefetch_queue_depth, Mapping):
            prefetch_queue_depth = max(prefetch_queue_depth.values())
        self.num_threads = num_threads
        self._message = graph_pb2.Pipeline(marker=MARKER, format_version=FORMAT_VERSION)
        self._set("batch_size", batch_size)
        self._set("device_id", device_id)
        self._set("seed", seed)
        self._set("prefetch_queue_depth", prefetch_queue_depth)
        self._set("last_batch", last_batch)
        self._set("on_error", on_error)
        self._set("lockstep", lockstep)
        self._set("join_leaders", join_leaders)
        self._set("shard_from_env", shard_from_env)
        self._set("max_failure_share", max_failure_share)
        self._set("on_dataset_change", on_dataset_change)
        _settings.expect_outputs(self._message, output_dtype, output_ndim, output_layout)
        self._reconnect_timeout = _connection.reconnect_timeout(reconnect_timeout)
        self._start = None if checkpoint is None else _checkpoint.from_text(checkpoint)
        self._guard = Guard()
        self._address = address
        self._folder = os.getcwd()
        self._attached_to = ""
        self._copied_from: Start | None = None
        label = f"the pipeline made at {_scope.callers_line()}"
        self._scope = self._new_scope(label, conditionals=enable_conditionals)
        self._entered: list[contextvars.Token[_scope.Scope]] = []
        self._lines: dict[str, str] = {}  # This has the source line that made each operator.
        self._sources: dict[str, Source] = {}
        self._stages = PythonStages(py_num_workers, py_start_method)
        self._picker: Link | None = None  # This serves `pipeline[index]`.
        self._feeder: Feeder | None = None
        self._playback: Playback | None = None
        self._allocator: Allocator | None = None

    def _new_scope(self, label: str, *, conditionals: bool) -> _scope.Scope:
        return _scope.Scope(
            label,
            conditionals=conditionals,
            address=self._address,
            reconnect_timeout=self._reconnect_timeout,
        )

    def _set(self, setting: str, value: Any) -> None:
        _settings.assign(self._message, setting, value)

    @property
    def batch_size(self) -> int:
        return self._message.batch_size

    max_batch_size = batch_size

    @property
    def device_id(self) -> int | None:
        return self._message.device_id if self._message.HasField("device_id") else None

    @property
    def seed(self) -> int:
        """The seed that the pipeline was given, or for -1 the one that has been drawn."""
        return self._built().cursor.seed if self._message.seed == -1 else self._message.seed

    def __getstate__(self) -> dict[str, Any]:
        """A copy has its own connection, and goes on from the same place by itself."""
        with self._guard.lock:
            start = self._copied_from
            if self._playback is not None:
                start = self._playback.start_of_a_copy()
            scope = (self._scope.label, self._scope.conditionals)
            return self.__dict__ | {
                "_message": self._message.SerializeToString(),
                "_start": self._start if self._playback is None else None,
                "_copied_from": start,
                "_feeder": self._feeder if self._playback is None else self._playback.place.feeder,
                "_scope": scope,
                "_entered": [],
                "_playback": None,
                "_picker": None,
                "_guard": None,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._message = graph_pb2.Pipeline.FromString(state["_message"])
        label, enabled = state["_scope"]
        self._scope = self._new_scope(label, conditionals=enabled)
        self._guard = Guard()
        if self._feeder is not None:
            self._feeder.iter_setup = self._bound_setup()

    def __copy__(self) -> Pipeline:
        """Two pipelines cannot share the progress of an external source."""
        other = object.__new__(type(self))
        state = self.__getstate__()
        other.__setstate__(
            state | copy.deepcopy({key: state[key] for key in ("_feeder", "_stages")})
        )
        return other

    def __enter__(self) -> Pipeline:
        self._entered.append(_scope.current.set(self._scope))
        _interception.begin()
        return self

    def __exit__(self, *_exception: object) -> None:
        _interception.end()
        _scope.current.reset(self._entered.pop())

    def set_outputs(self, *outputs: _graph.Input | Mapping[str, _graph.Input]) -> None:
        """Makes these nodes the outputs of each batch, in this order. One dict also names them."""
        if self._feeder is not None:
            raise GraphError("the outputs cannot change once the pipeline is built or fed")
        names, values = _output_names.split(outputs)
        with self:
            nodes = [
                _graph.enter(_graph.as_node(value, f"output {key!r}"), _scope.ROOT)
                for key, value in zip(names or range(len(values)), values, strict=True)
            ]
        operators = _graph.write_graph(nodes, self._scope.preserved, self._message)
        self._message.output_names[:] = names
        self._lines = {name: op.source for name, op in operators.items()}
        self._sources = {name: op.feeds_from for name, op in operators.items() if op.feeds_from}
        self._stages.collect(operators, self._message)

    def define_graph(self) -> Any:
        """A subclass overrides this to call operators and return the outputs."""
        raise GraphError("the pipeline has no outputs; call set_outputs or override define_graph")

    def iter_setup(self) -> None:
        """A subclass overrides this to feed one batch. StopIteration ends the epoch."""

    def _define(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        with self:
            outputs = conditionals.convert_if_enabled(function)(*args, **kwargs)
        if outputs is None:
            raise GraphError(f"{function.__name__} must return the pipeline's outputs")
        self.set_outputs(*(outputs if isinstance(outputs, tuple | list) else [outputs]))

    def _defined(self) -> graph_pb2.Pipeline:
        if not self._message.outputs:
            self._define(self.define_graph)
        return self._message

    def get_operator(self, name: str) -> graph_pb2.Operator:
        """Returns an operator's type, device, inputs and arguments, unless it was pruned."""
        for message in self._defined().operators:
            if message.name == name:
                return message
        raise GraphError(f"the pipeline has no operator named {name!r}", name)

    def serialize(self, *, filename: str | os.PathLike[str] | None = None) -> bytes:
        """Returns the graph and settings as protobuf bytes. This needs no daemon."""
        message = self._defined()
        for name in self._sources:
            raise GraphError(f"the source of {name!r} cannot be serialized; use feed_input")
        for name in self._stages.functions:
            raise GraphError(f"the Python code at {self._lines[name]} cannot be serialized", name)
        data = message.SerializeToString(deterministic=True)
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
        """Loads our format, or DALI's, which needs the daemon.

        `overrides` are arguments of Pipeline, and replace the stored settings.
        """
        if (serialized_pipeline is None) == (filename is None):
            raise GraphError("give either the serialized bytes or a filename")
        data = Path(filename).read_bytes() if filename is not None else serialized_pipeline
        return cls._around(
            parse(data, overrides.get("address"), overrides.get("reconnect_timeout")), overrides
        )

    def deserialize_and_build(self, serialized_pipeline: bytes) -> None:
        """Loads a serialized graph and builds it. This pipeline's settings replace the stored."""
        if self._message.operators:
            raise GraphError("the pipeline has a graph already")
        message = parse(serialized_pipeline, self._address, self._reconnect_timeout)
        _settings.override(message, self._message)
        self._message = message
        self.build()

    @classmethod
    def attach(cls, name: str, **overrides: Any) -> Pipeline:
        """Fetches the pipeline that `feedline submit` named. From then on it needs no name.

        `overrides` are arguments of Pipeline, and replace the stored settings.
        """
        request = service_pb2.GetNamedRequest(name=os.fsencode(name))
        named = _connection.call(
            overrides.get("address"),
            "GetNamed",
            request,
            service_pb2.GetNamedResponse,
            overrides.get("reconnect_timeout"),
        ).named
        pipeline = cls._around(named.pipeline, overrides)
        pipeline._folder = os.fsdecode(named.working_directory)
        pipeline._attached_to = name
        return pipeline

    @classmethod
    def _around(cls, message: graph_pb2.Pipeline, overrides: Mapping[str, Any]) -> Pipeline:
        pipeline = cls(**overrides)
        for setting, value in overrides.items():
            if value is not None and hasattr(message, setting):
                message.ClearField(setting)
        _settings.override(message, pipeline._message)
        pipeline._message = message
        return pipeline

    def submit(self, name: str) -> None:
        """Leaves the pipeline with the daemon, for others to `attach` to by that name."""
        request = service_pb2.SubmitRequest()
        request.named.name = os.fsencode(name)
        request.named.pipeline.ParseFromString(self.serialize())
        request.named.working_directory = os.fsencode(self._folder)
        _connection.call(
            self._address, "Submit", request, service_pb2.SubmitResponse, self._reconnect_timeout
        )

    def save_graph_to_dot_file(self, filename: str | os.PathLike[str], **_style: object) -> None:
        """Writes the graph in Graphviz's format."""
        request = service_pb2.ExportDotRequest(pipeline=self._defined())
        response = _connection.call(
            self._address,
            "ExportDot",
            request,
            service_pb2.ExportDotResponse,
            self._reconnect_timeout,
        )
        Path(filename).write_text(response.dot, encoding="utf-8")

    def feed_input(
        self, node: DataNode | str, data: object, layout: str | None = None, **_tuning: object
    ) -> None:
        """Copies a batch for an external source: a list of samples, or an array of them."""
        if isinstance(node, DataNode):
            op = node.operator
            node = (op.producers[0] if op.type == "to_gpu" else op).name
        with self._guard.lock:
            self._fed().add(node, data, layout)

    def _fed(self) -> Feeder:
        if self._feeder is not None:
            return self._feeder
        with self._guard.lock:
            if self._feeder is None:
                message = self._defined()
                self._feeder = Feeder(
                    message, self._sources.values(), self._bound_setup(), self._stages.parallel
                )
            return self._feeder

    def _bound_setup(self) -> Callable[[], None] | None:
        pipeline = weakref.proxy(self)
        has_setup = type(self).iter_setup is not Pipeline.iter_setup
        return (lambda: pipeline.iter_setup()) if has_setup else None

    def build(self) -> None:
        """Connects and verifies. Optional: whatever needs the daemon does it.

        If the type of an external source is not yet known, that waits until it has been fed.
        """
        with self._guard.lock:
            if self._learn_types():
                self._built()

    def _learn_types(self) -> bool:
        feeder = self._fed()
        if not feeder.knows_all_types():
            feeder.fill(1)
            if feeder.ready and (failure := feeder.ready[0].failure):
                feeder.ready.clear()
                raise failure
        return feeder.knows_all_types() and self._stages.learn_types(
            self._stream_options(), feeder, self._lines
        )

    def _stream_options(self) -> StreamOptions:
        """None of them refers to self, so dropping the pipeline closes its stream at once."""
        return StreamOptions(
            self._message,
            self._address,
            self._folder,
            self._attached_to,
            self._allocator,
            _connection.Patience(self._reconnect_timeout, self._guard),
            pool=self._stages.pool if self._stages.functions else None,
        )

    def _built(self, start: Start | None = None) -> Playback:
        """Builds the pipeline if need be. Then `start` replaces any other place to start from."""
        if self._playback is not None:
            return self._playback
        with self._guard.lock:
            if self._playback is None:
                if not self._learn_types() and self._stages.functions:
                    raise self._fed().starved()
                if start is None and self._start is not None:
                    start = Start(_checkpoint.from_state(self._start))
                self._playback = Playback(
                    self._stream_options(), self._lines, self._fed(), start or self._copied_from
                )
                for warning in self._playback.info.warnings:
                    warnings.warn(warning, stacklevel=3)
            return self._playback

    def _info(self) -> service_pb2.PipelineInfo:
        with self._guard.lock:
            playback = self._built()
            playback.notice_job()
            return playback.info

    def _use_allocator(self, allocator: Allocator) -> None:
        """For framework plugins: GPU batches that arrive from now on are copied into its memory."""
        self._allocator = allocator
        if self._playback is not None:
            self._playback.link.options.allocator = allocator

    def _has_reader(self) -> bool:
        operators = {op.type for op in self._defined().operators}
        return _kinds.has_source(operators, self._address, self._reconnect_timeout)

    def _adopt_last_batch(self, policy: str | None) -> str:
        """For iterators. Without a `policy`, the pipeline's own holds, or else DALI's "fill"."""
        with self._guard.lock:
            if self._has_reader():
                self._set(
                    "last_batch",
                    policy or (None if self._message.HasField("last_batch") else "fill"),
                )
            if self._playback is not None and self._message.last_batch != self._info().last_batch:
                self._playback.reopen()
            return _settings.CHOICES["last_batch"][self._message.last_batch]

    def close(self) -> None:
        """Frees the daemon's memory now. Batches stay valid, and a later call connects again.

        A call that is waiting for the daemon on another thread raises Error.
        """

        def disconnect() -> None:
            if self._playback is not None:
                self._playback.close()
            if self._picker is not None:
                self._picker.close()
            self._stages.stop()

        self._guard.close(disconnect)

    def run(self, /, **inputs: object) -> Batch:
        """Returns the next batch. After an epoch's last batch comes the first of the next.

        `inputs` are fed first, to the external sources of those names. Raises StopIteration, once,
        when an external source ends its epoch.
        """
        with self._guard.lock:
            for name, data in inputs.items():
                self.feed_input(name, data)
            playback = self._built()
            return playback.take(playback.place)

    def profile(
        self, batches: int = 20, *, trace: str | os.PathLike[str] | None = None
    ) -> _profile.Profile:
        """Runs some batches, and returns the time that each line of the definition took.

        It runs a copy, which shares no batches, so the pipeline stays where it is.

        trace: A JSON file to write for Perfetto, with a span for each sample at each operator.
        """
        if operator.index(batches) < 1:
            raise GraphError(f"batches must be at least 1, got {batches}")
        self._fed()  # From now on, a copy has external sources of its own.
        twin = copy.copy(self)
        _profile.set_apart(twin._message)
        with contextlib.closing(twin):
            run = functools.partial(_profile.run_batches, lambda: len(twin.run().indices), batches)
            return _profile.record(twin._built().link.options, self._lines, run, trace)

    def reset(self) -> None:
        """Does nothing, since the next epoch starts by itself. DALI's scripts call it."""

    def __iter__(self) -> Iterator[Batch]:
        """Iterates over one epoch. A loop after a finished or abandoned one starts the next.

        A loop inside another leaves that one, and the checkpoint, as they are.
        """
        return Loop(self._built())

    def __len__(self) -> int:
        """Returns the number of batches in an epoch."""
        info = self._info()
        if not info.HasField("batches_per_epoch"):
            raise GraphError("a pipeline with no reader has no length")
        return info.batches_per_epoch

    def __getitem__(self, index: int) -> Any:
        """Returns the outputs for one sample of the dataset, as numpy arrays, and moves nothing.

        Its random draws are those of the position `index` in the current epoch.
        """
        with self._guard.lock:
            if self._fed().inputs or not self._has_reader():
                raise GraphError(
                    "only a pipeline with a reader and no external source has an index"
                )
            cursor = self._built().cursor
            self._picker = self._picker or _picking.single_sample_link(self._stream_options())
            batch = _picking.pick_one(self._picker, cursor, operator.index(index))
            arrays = tuple(np.array(output.as_cpu().at(0)) for output in batch)
            names = self._message.output_names
            return dict(zip(names, arrays, strict=True)) if names else arrays

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop start this epoch. A state just loaded in it keeps its position."""
        with self._guard.lock:
            self._built().set_epoch(operator.index(epoch))

    def _has_fresh_seed(self) -> bool:
        """Whether the seed was drawn for this run, and no checkpoint has replaced it."""
        return self._built().has_fresh_seed

    def _skip(self, batches: int) -> None:
        """For frameworks that resume by counting. Past the epoch's end, the next loop is empty."""
        with self._guard.lock:
            self._built().skip(batches)

    def state_dict(self) -> dict[str, Any]:
        """Returns a checkpoint, fit for JSON. It counts batches handed over, not prefetched."""
        if self._fed().inputs:
            raise GraphError("a pipeline with an external source has no state that could resume it")
        return _checkpoint.to_state(self._built().cursor_to_save())

    def checkpoint(self) -> str:
        """Returns `state_dict()` as JSON text, since DALI's scripts store a string."""
        return json.dumps(self.state_dict())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continues from a state of any rank, at any batch size and number of ranks."""
        with self._guard.lock:
            cursor = _checkpoint.from_state(state)
            is_built = self._playback is not None
            playback = self._built(Start(cursor))
            if is_built:
                playback.notice_job()
                playback.load(cursor)

    @overload
    def epoch_size(self, name: str) -> int: ...
    @overload
    def epoch_size(self, name: None = None) -> dict[str, int]: ...
    def epoch_size(self, name: str | None = None) -> int | dict[str, int]:
        """Returns the number of samples in all shards, for one reader or for each by name."""
        sizes = {reader.name: reader.size for reader in self._info().readers}
        if name is not None and name not in sizes:
            raise GraphError(f"no reader is named {name!r}; the readers are {list(sizes)}")
        return sizes if name is None else sizes[name]

    def class_map(self, name: str | None = None) -> dict[str, int]:
        """Returns the label of each class of a reader, by default the first.

        Give it to another reader as `class_map`, so that both number the classes alike.
        """
        self.epoch_size(name)
        readers = [r for r in self._built().info.readers if name in (None, r.name)]
        return {os.fsdecode(c.name): c.label for reader in readers[:1] for c in reader.classes}

    def reader_meta(self, name: str | None = None) -> dict[str, Any]:
        """Returns a reader's size and shard under DALI's keys, or each reader's by name."""
        self.epoch_size(name)
        pads = self._info().last_batch == graph_pb2.LAST_BATCH_FILL
        meta = {
            reader.name: {
                "epoch_size": reader.size,
                "epoch_size_padded": reader.size
                + (-reader.size % reader.num_shards if pads else 0),
                "number_of_shards": reader.num_shards,
                "shard_id": reader.shard_id,
                "pad_last_batch": pads,
                "stick_to_shard": False,
            }
            for reader in self._built().info.readers
        }
        return meta if name is None else meta[name]


SETTINGS = _settings.WITHOUT_EFFECT | inspect.signature(Pipeline).parameters.keys() - {"tuning"}
