"""The Python side of `feedline run FILE.py:FUNCTION`, and of the other commands that take a spec.

The command line starts an interpreter that calls `main`, so the user's code runs in a process of
the user's own, and never in the daemon. client/cli/python_script.h describes the events that this
module sends back.
"""

from __future__ import annotations

import argparse
import base64
import contextlib
import copy
import itertools
import json
import os
import signal
import sys
import traceback
import warnings
from typing import Any

from feedline._inspection import _definitions, _grid, _profile
from feedline._inspection._text import printable
from feedline.errors import Error
from feedline.pipeline import Pipeline
from feedline.tensors import Batch
from feedline.v1 import service_pb2

_EVENT_DESCRIPTOR = 3
_PREVIEW_SAMPLES = 64
_PREVIEW_SIDE = 256
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _send(kind: str, **fields: object) -> None:
    def encode(value: bytes) -> str:
        return base64.b64encode(value).decode()

    with open(_EVENT_DESCRIPTOR, "w", encoding="ascii", closefd=False) as events:
        events.write(json.dumps({"kind": kind, **fields}, default=encode) + "\n")


def _send_preview(batch: Batch) -> None:
    outputs = _grid.outputs_of(batch, batch.names, batch._class_names)
    cells = [
        {
            "height": cell.pixels.shape[0],
            "width": cell.pixels.shape[1],
            "pixels": cell.pixels.tobytes(),
            "labels": [printable(label) for label in cell.labels],
            "path": printable(cell.path),
        }
        for cell in _grid.cells_of(outputs, batch.paths, _PREVIEW_SAMPLES, _PREVIEW_SIDE)
    ]
    _send("preview", cells=cells)


def _run_epochs(pipeline: Pipeline, flags: argparse.Namespace, length: int) -> int:
    """Takes at most `length` batches of each epoch, and returns the number of samples."""
    samples = 0
    for epoch in range(flags.epochs):
        _send("begin", epoch=epoch, batches=length)
        first = None
        for batch in itertools.islice(pipeline, length):
            if flags.preview and samples == 0:
                first = batch
            samples += len(batch.indices)
            _send("batch", samples=len(batch.indices))
        _send("end")
        if first is not None:
            _send_preview(first)
    return samples


def _describe(pipeline: Pipeline) -> service_pb2.PipelineInfo:
    with warnings.catch_warnings():
        # The command line prints the pipeline's warnings from its info.
        warnings.simplefilter("ignore", UserWarning)
        info = pipeline._info()
    _send("info", info=info.SerializeToString(), names=list(pipeline._defined().output_names))
    return info


def _run(pipeline: Pipeline, flags: argparse.Namespace) -> None:
    info = _describe(pipeline)
    length = min(filter(None, [info.batches_per_epoch, flags.batches]), default=0)
    if length == 0:
        raise Error("this pipeline has no reader, so it may never end; give --batches")
    if not (flags.profile or flags.trace):
        _run_epochs(pipeline, flags, length)
        return
    profile = _profile.record(
        pipeline._built().link.options,
        pipeline._lines,
        lambda: _run_epochs(pipeline, flags, length),
        flags.trace or None,
    )
    _send("profile", table=profile._table())


def _export(pipeline: Pipeline, flags: argparse.Namespace) -> None:
    message = pipeline._defined()
    _send(
        "pipeline",
        # `serialize` refuses a graph that needs Python to run, but such a graph can be drawn.
        serialized=pipeline.serialize()
        if flags.command == "submit"
        else message.SerializeToString(),
        folder=os.fsencode(pipeline._folder),
        address=os.fsencode(pipeline._address or ""),
        lines={name: printable(line) for name, line in pipeline._lines.items()},
    )


def _show_warning(message: Warning | str, *_place: Any, **_where: Any) -> None:
    _send("warning", message=printable(str(message)))


def _report(error: Exception) -> None:
    """Sends our own errors as a message. For others, the user needs the traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    is_ours = [frame.filename.startswith((_PACKAGE, "<frozen importlib")) for frame in frames]
    users = [frame for frame, ours in zip(frames, is_ours, strict=True) if not ours]
    if isinstance(error, Error):
        place = f"{users[-1].filename}:{users[-1].lineno}: " if users else ""
        _send("error", message=printable(f"{place}{error}"))
        return
    start = error.__traceback__
    for _ in itertools.takewhile(bool, is_ours):
        start = start and start.tb_next
    traceback.print_exception(type(error), error, start)
    _send("error", message=f"the script raised {type(error).__name__}")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for name in ("command", "file", "function", "address", "trace"):
        parser.add_argument(f"--{name}", default="")
    for name in ("batch-size", "epochs", "batches"):
        parser.add_argument(f"--{name}", type=int, default=0)
    for name in ("preview", "profile"):
        parser.add_argument(f"--{name}", action="store_true")
    parser.add_argument("--set", action="append", default=[])
    return parser.parse_args()


def main() -> None:
    # Programs that the script starts must not keep the command line waiting for more events.
    os.set_inheritable(_EVENT_DESCRIPTOR, False)
    flags = _parse()
    warnings.showwarning = _show_warning
    if flags.address:
        os.environ["FEEDLINE_ADDRESS"] = flags.address
    if flags.trace:
        flags.trace = os.path.abspath(flags.trace)  # The script may change the directory.
    try:
        settings = dict(setting.split("=", 1) for setting in flags.set)
        pipeline = _definitions.load(flags.file, flags.function, settings, flags.batch_size)
        if flags.address and pipeline._address not in (None, flags.address):
            pipeline = copy.copy(pipeline)
            pipeline._address = flags.address
        with contextlib.closing(pipeline):
            if flags.command == "run":
                _run(pipeline, flags)
            elif flags.command == "validate" and (
                pipeline._fed().inputs or pipeline._stages.functions
            ):
                _describe(pipeline)  # Only building it shows the types that Python code gives.
            else:
                _export(pipeline, flags)
        _send("done")
    except (KeyboardInterrupt, BrokenPipeError):  # The command line has been interrupted or ended.
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        _report(error)
        sys.exit(1)
