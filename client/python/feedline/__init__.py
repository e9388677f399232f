"""Feedline prepares training batches in a daemon. Its API is that of NVIDIA DALI."""

from feedline import fn, types
from feedline._graph import DataNode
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
    "fn",
    "pipeline_def",
    "types",
]
