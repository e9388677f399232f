"""Feedline prepares training batches in a daemon. Its API is that of NVIDIA DALI."""

from feedline import (
    _transform_calls,  # noqa: F401 (Importing it lets transforms be called on nodes.)
    auto_aug,
    fn,
    math,
    ops,
    recipes,
    tfrecord,
    types,
)
from feedline._inspection._profile import Profile, ProfileRow
from feedline.conditionals import cond, do_not_convert
from feedline.data_node import DataNode, newaxis
from feedline.errors import BatchError, DaemonUnavailable, Error, GraphError, SampleWarning
from feedline.pipeline import Pipeline, pipeline_def
from feedline.tensors import Batch, TensorGPU, TensorListCPU, TensorListGPU
from feedline.v1 import RELEASE as __version__  # noqa: N811

__all__ = [
    "Batch",
    "BatchError",
    "DaemonUnavailable",
    "DataNode",
    "Error",
    "GraphError",
    "Pipeline",
    "Profile",
    "ProfileRow",
    "SampleWarning",
    "TensorGPU",
    "TensorListCPU",
    "TensorListGPU",
    "__version__",
    "auto_aug",
    "cond",
    "do_not_convert",
    "fn",
    "math",
    "newaxis",
    "ops",
    "pipeline_def",
    "recipes",
    "tfrecord",
    "types",
]
