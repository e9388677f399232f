"""Records where a pipeline's time goes, and charges it to the lines of the user's source."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import json
import linecache
import os
import secrets
import time
from collections.abc import Callable, Mapping
from typing import TextIO

from feedline._inspection._text import printable
from feedline._transport._recording import Recording
from feedline._transport._stream import StreamOptions
from feedline.v1 import graph_pb2, service_pb2

_MARK = "__profile_mark"
_MAX_SOURCE_CHARACTERS = 70
_NUMBERS_IN_A_SPAN = 5


@dataclasses.dataclass(frozen=True)
class ProfileRow:
    """The time of all the operators that one line of source made.

    line: The line, as "FILE:LINE". A pipeline that was deserialized has no lines, so it has a row
        for each operator, with the operator's name here.
    source: The text of the line, or an empty string if it cannot be read.
    operators: The types of the line's operators, in the order in which they run.
    seconds: Their CPU time over all threads, or for a GPU operator the time until it had finished.
    """

    line: str
    source: str
    operators: tuple[str, ...]
    seconds: float


@dataclasses.dataclass(frozen=True, repr=False)
class Profile:
    """What `Pipeline.profile` measured. Print it to get a table.

    rows: A row for each line of source, with the slowest first.
    samples: The number of samples that were computed, including those that were prefetched.
    samples_per_second: The rate at which samples arrived.
    limit: What holds the pipeline back: "CPU", "GPU", "storage" or "consumer".
    seconds: For each of those four, the time for which it was what the pipeline waited for.
    """

    rows: list[ProfileRow]
    samples: int
    samples_per_second: float
    limit: str
    seconds: dict[str, float]

    def _table(self) -> str:
        total = sum(row.seconds for row in self.rows)
        if total == 0:
            return "Nothing was computed: every batch came from the cache."
        places = [printable(os.path.basename(r.line) if r.source else r.line) for r in self.rows]
        width = max(map(len, [*places, "line"]))
        lines = [f"  share  us/sample  {'line':{width}}  source"]
        for row, place in zip(self.rows, places, strict=True):
            source = printable(row.source)
            if len(source) > _MAX_SOURCE_CHARACTERS:
                source = source[: _MAX_SOURCE_CHARACTERS - 3] + "..."
            lines.append(
                f"{row.seconds / total:7.1%} {1e6 * row.seconds / self.samples:10.1f}  "
                f"{place:{width}}  {source or ', '.join(dict.fromkeys(row.operators))}"
            )
        share = {state: part / sum(self.seconds.values()) for state, part in self.seconds.items()}
        return "\n".join(lines) + (
            f"\n\nThe CPU had work {share['CPU']:.0%} of the time. It waited {share['GPU']:.0%} "
            f"for the GPU, {share['storage']:.0%} for storage and {share['consumer']:.0%} for the "
            f"consumer.\nlimit: {self.limit}"
        )

    def __repr__(self) -> str:
        return f"{self.samples_per_second:.0f} samples/s\n\n{self._table()}"


def set_apart(pipeline: graph_pb2.Pipeline) -> None:
    """Makes the pipeline equal to no other, without changing its batches.

    It then takes no batch from a cache, and neither waits for other clients nor leads them.
    """
    mark = pipeline.operators.add(name=_MARK, type="constant")
    mark.arguments.add(name="idata").value.ints.values.append(secrets.randbits(31))
    mark.arguments.add(name="preserve").value.ints.values.append(1)
    pipeline.ClearField("lockstep")
    pipeline.ClearField("join_leaders")


def _rows(message: service_pb2.PipelineProfile, lines: Mapping[str, str]) -> list[ProfileRow]:
    groups = collections.defaultdict(list)
    for op in message.operators:
        if op.samples > 0 and op.name != _MARK:
            # The daemon names an operator that it adds after the one that needs it, with a slash.
            groups[lines.get(op.name) or lines.get(op.name.rpartition("/")[0], op.name)].append(op)
    known = set(lines.values())
    rows = []
    for line, operators in groups.items():
        path, _, number = line.rpartition(":")
        source = linecache.getline(path, int(number)).strip() if line in known else ""
        seconds = sum(op.seconds for op in operators)
        rows.append(ProfileRow(line, source, tuple(op.type for op in operators), seconds))
    return sorted(rows, key=lambda row: -row.seconds)


def _write_trace(
    message: service_pb2.PipelineProfile, lines: Mapping[str, str], file: TextIO
) -> None:
    """Writes the Trace Event Format, one event at a time, since there may be half a million."""
    process = {"ph": "M", "name": "process_name", "args": {"name": "feedlined"}}
    file.truncate(0)
    file.write('{"traceEvents":[\n' + json.dumps(process | {"pid": message.pipeline}))
    for at in range(0, len(message.spans), _NUMBERS_IN_A_SPAN):
        index, thread, position, start, length = message.spans[at : at + _NUMBERS_IN_A_SPAN]
        op = message.operators[index]
        if op.name != _MARK:
            event = {
                "ph": "X",
                "name": op.name,
                "cat": op.type,
                "pid": message.pipeline,
                "tid": thread,
                "args": {"position": position, "line": lines.get(op.name, "")},
                "ts": start / 1000,
                "dur": length / 1000,
            }
            file.write(",\n" + json.dumps(event))
    file.write(f'\n],"otherData":{{"dropped_spans":{message.dropped_spans}}}}}\n')


def record(
    options: StreamOptions,
    lines: Mapping[str, str],
    run: Callable[[], int],
    trace: str | os.PathLike[str] | None,
) -> Profile:
    """Profiles the open stream of `options` during `run`, which returns the samples that it took.

    `lines` has the source line that made each operator.
    """
    with contextlib.ExitStack() as stack:
        # A path that cannot be written fails now, but an old trace stays until the new one is made.
        file = None if trace is None else stack.enter_context(open(trace, "a", encoding="ascii"))
        recording = Recording(options, keeps_spans=file is not None)
        stack.callback(recording.close)
        start = time.perf_counter()
        rate = run() / (time.perf_counter() - start)
        message = recording.finish()
        if file is not None:
            _write_trace(message, lines, file)
    seconds = {
        "CPU": message.cpu_seconds,
        "GPU": message.gpu_seconds,
        "storage": message.storage_seconds,
        "consumer": message.consumer_seconds,
    }
    samples = max(op.samples for op in message.operators)
    return Profile(_rows(message, lines), samples, rate, message.limit, seconds)


def run_batches(take: Callable[[], int], count: int) -> int:
    """Calls `take` so many times, or until a source ends, and returns the sum of its results."""
    samples = 0
    with contextlib.suppress(StopIteration):
        for _ in range(count):
            samples += take()
    return samples
