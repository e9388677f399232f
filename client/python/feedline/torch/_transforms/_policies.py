"""Writes tables of steps for `fn.pillow.augment`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from feedline import fn
from feedline.torch._transforms._image import Image, Unsupported

MAX_DRAWS = 32
MAX_VALUE = 1e6
_MAX_STEPS = 2**14


@dataclasses.dataclass(frozen=True)
class Row:
    """One step of a table. The operator's reference explains the fields."""

    operation: str
    magnitude: float = 0
    max_magnitude: float | None = None
    probability: float = 1
    deviation: float = 0
    limit: float = MAX_VALUE
    sign: int = 1
    offset: float = 0
    floor: float = -MAX_VALUE

    @property
    def is_warp(self) -> bool:
        return self.operation.startswith(("rotate", "shear", "translate"))


def augment(image: Image, groups: Sequence[Sequence[Row]], **arguments: Any) -> Image:
    """Applies groups of steps that are drawn as `arguments` say."""
    image.require(image.dtype == "uint8")
    size = max([1, *map(len, groups)])
    rows = [row for group in groups for row in [*group, *[Row("identity")] * (size - len(group))]]
    if not 0 < len(rows) <= _MAX_STEPS or size > MAX_DRAWS:
        raise Unsupported(f"its policy has {len(rows)} steps")
    columns = {
        "probabilities": [row.probability for row in rows],
        "magnitudes": [row.magnitude for row in rows],
        "max_magnitudes": [
            row.magnitude if row.max_magnitude is None else row.max_magnitude for row in rows
        ],
        "deviations": [row.deviation for row in rows],
        "limits": [row.limit for row in rows],
        "signs": [row.sign for row in rows],
        "offsets": [row.offset for row in rows],
        "floors": [row.floor for row in rows],
    }
    if not all(abs(value) <= MAX_VALUE for column in columns.values() for value in column):
        raise Unsupported("a magnitude of its policy is too large")
    # A flip may wait until after the colours have changed. Pillow's blur is symmetric too.
    if any(row.is_warp for row in rows):
        image = image.unmirrored()
    arguments |= {
        name: column[:1] if len(set(column)) == 1 else column for name, column in columns.items()
    }
    arguments |= {"group_size": size, "as_tensor": image.is_tensor}
    operations = [row.operation for row in rows]
    return image.but(node=fn.pillow.augment(image.node, operations=operations, **arguments))
