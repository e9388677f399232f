"""The arguments and results of readers that are more in Python than lists and tuples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _graph
from feedline.errors import GraphError
from feedline.tfrecord import Feature


def call(
    kind: str,
    inputs: Sequence[object],
    arguments: dict[str, Any],
    device: str | None,
    name: str | None,
    outputs: int,
) -> Any:
    if isinstance(class_map := arguments.get("class_map"), Mapping):
        arguments |= {"class_map": list(class_map), "class_ids": list(class_map.values())}
    if isinstance(labels := arguments.get("labels"), list | tuple | np.ndarray) and len(labels):
        _flatten_labels(labels, arguments)
    if kind == "readers.tfrecord":
        return _call_tfrecord(inputs, arguments, device, name)
    if kind == "readers.numpy" and device == "gpu":
        return _graph.call(kind, inputs, arguments, "cpu", name).gpu()
    return _graph.call(kind, inputs, arguments, device, name, outputs)


def _flatten_labels(labels: Any, arguments: dict[str, Any]) -> None:
    if np.ndim(labels[0]) == 0:
        return
    if len({np.shape(row) for row in labels}) > 1:
        raise GraphError(
            "every file needs as many labels; for any number, use a file_list", "", "labels"
        )
    arguments["labels"] = np.asarray(labels)
    if arguments["num_labels"] is None:
        arguments["num_labels"] = np.size(labels[0])


def _call_tfrecord(
    inputs: Sequence[object], arguments: dict[str, Any], device: str | None, name: str | None
) -> Any:
    features = arguments["features"]
    is_dict = isinstance(features, Mapping) and len(features) > 0
    if not is_dict or not all(isinstance(feature, Feature) for feature in features.values()):
        raise GraphError(
            "features must be a dict of tfrecord.FixedLenFeature and VarLenFeature", "", "features"
        )
    texts = [feature.text for feature in features.values()]
    arguments |= {"feature_names": list(features), "features": texts}
    nodes = _graph.call("readers.tfrecord", inputs, arguments, device, name, len(features))
    return dict(zip(features, nodes if len(features) > 1 else [nodes], strict=True))
