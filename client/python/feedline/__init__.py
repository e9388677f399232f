"""Feedline prepares training batches in a daemon. Its API is that of NVIDIA DALI."""

from feedline import fn, math, ops, tfrecord, types
from feedline.conditionals import cond, do_not_convert
from feedline.data_node import DataNode, newaxis
from feedline.errors import BatchError, DaemonUnavailable, Error, GraphError, SampleWarning
from feedline.pipeline import Pipeline, pipeline_def
from feedline.tensors import Batch, TensorGPU, TensorListCPU, TensorListGPU

__all__ = [
    "Batch",
    "BatchError",
    "DaemonUnavailable",
    "DataNode",
    "Error",
    "GraphError",
    "Pipeline",
    "SampleWarning",
    "TensorGPU",
    "TensorListCPU",
    "TensorListGPU",
    "cond",
    "do_not_convert",
    "fn",
    "math",
    "newaxis",
    "ops",
    "pipeline_def",
    "tfrecord",
    "types",
]
