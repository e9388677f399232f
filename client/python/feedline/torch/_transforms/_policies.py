"""Writes tables of steps for `fn.pillow.augment`, and draws what AugMix adds to them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from feedline import fn
from feedline.data_node import DataNode
from feedline.torch._transforms import _arguments as read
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
    columns: dict[str, list[float]] = {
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


def chain_length(depth: Any) -> list[int]:
    """Returns the least and the greatest number of steps in one of AugMix's chains."""
    steps = read.whole("depth", depth, -MAX_DRAWS, MAX_DRAWS)
    return [steps, steps] if steps > 0 else [1, 3]


def mixing_weights(concentration: Any, width: Any) -> tuple[DataNode, list[DataNode | float]]:
    """Draws the share of AugMix's chains in its result, and their weights, which sum to 1."""
    alpha = read.number("alpha", concentration, 1e-3, 1e4)
    weights: list[DataNode | float] = []
    left: DataNode | float = 1.0
    # These follow a Dirichlet distribution. Each takes a part of what those before it have left.
    for later in range(read.whole("width", width, 1, MAX_DRAWS) - 1, 0, -1):
        weights.append(left * fn.random.beta(alpha=alpha, beta=alpha * later))
        left = left - weights[-1]
    return fn.random.beta(alpha=alpha, beta=alpha), [*weights, left]
