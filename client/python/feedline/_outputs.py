"""How many outputs an operator has, where its schema leaves that to the arguments."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any


def count(kind: str, inputs: Sequence[object], arguments: Mapping[str, Any]) -> int:
    def extras(**counts: int) -> int:
        return sum(count for name, count in counts.items() if arguments[name])

    if kind == "readers.webdataset":
        ext = arguments["ext"]
        return 1 if isinstance(ext, str | bytes | os.PathLike) else max(len(ext), 1)
    if kind == "readers.coco":
        has_ids = bool(extras(image_ids=1, save_img_ids=1))
        return 3 + extras(polygon_masks=2, pixelwise_masks=1) + has_ids
    if kind == "random_bbox_crop":
        return 2 + len(inputs) + extras(output_bbox_indices=1)
    assert kind == "segmentation.random_object_bbox", kind
    return (1 if arguments["format"] == "box" else 2) + extras(output_class=1)
