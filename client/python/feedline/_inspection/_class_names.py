"""Finds the outputs that hold a reader's labels, as client/cli/preview/captions.cc does."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TypeAlias

from feedline.v1 import graph_pb2, service_pb2

# This holds each label's class, for each output that is known to hold labels.
ClassNames: TypeAlias = Mapping[int, Mapping[int, str]]

# After any other operator, a number may no longer be the label that the reader gave.
_KEEP_LABELS = frozenset(["cast", "copy", "reshape", "squeeze", "to_cpu", "to_gpu"])


def class_names(pipeline: graph_pb2.Pipeline, info: service_pb2.PipelineInfo) -> ClassNames:
    """`info` is what the daemon said of the pipeline, so its graph is known to be sound."""
    operators = {op.name: op for op in pipeline.operators}
    classes = {reader.name: reader.classes for reader in info.readers}
    found = {}
    for index, output in enumerate(pipeline.outputs):
        edge = output
        while (op := operators[edge.producer]).type in _KEEP_LABELS:
            edge = op.inputs[0]
        if classes.get(op.name) and edge.output == (2 if op.type == "readers.coco" else 1):
            # Of several classes with one label, the first by name stands for them.
            entries = sorted(classes[op.name], key=lambda entry: entry.name, reverse=True)
            found[index] = {entry.label: os.fsdecode(entry.name) for entry in entries}
    return found
