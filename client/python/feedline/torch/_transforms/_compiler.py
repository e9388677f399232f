"""Compiles a whole transform, for a loader or inside a pipeline's definition."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from feedline import fn
from feedline.data_node import DataNode
from feedline.errors import GraphError
from feedline.torch._transforms import (  # noqa: F401 (Importing them registers their rules.)
    _choices,
    _colors,
    _conversions,
    _crops,
    _erasing,
    _resizes,
    _timm_policies,
    _torchvision_policies,
    _warps,
)
from feedline.torch._transforms._form import Form
from feedline.torch._transforms._image import Image, Unsupported
from feedline.torch._transforms._rules import compile_step, flatten, name_of


@dataclasses.dataclass(frozen=True)
class Step:
    """Says where one step of a transform runs. `reason` says why it runs in Python, if it does."""

    name: str
    is_native: bool
    reason: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Compiled:
    """A transform that has been split into operators and a rest for Python.

    For each sample of `node`, Python calls `form.restore`, and then each of `rest` in turn.
    """

    node: DataNode
    form: Form
    rest: list[Callable[[Any], Any]]
    steps: list[Step]


def compile_transform(transform: object | None, images: DataNode) -> Compiled:
    """Compiles a transform up to its first step that is not known exactly.

    `images` is the result of `decode`, which stands for an RGB image of Pillow's.
    """
    image = Image(images, channels=3)
    rest: list[Callable[[Any], Any]] = []
    steps = []
    for part in [] if transform is None else flatten(transform):
        reason = "it follows a step that runs in Python" if rest else ""
        try:
            image = image if rest else compile_step(part, image)
        except Unsupported as refusal:
            reason = str(refusal)
        if reason:
            rest.append(part)
        steps.append(Step(name_of(part), not reason, reason))
    return Compiled(image.output(), image.form, rest, steps)


class _Transformed(DataNode):
    """The result of `apply`. It remembers what it stands for, so that a further call can go on."""

    def __init__(self, image: Image) -> None:
        node = image.output()
        super().__init__(node.operator, node.output, node.branch)
        self.image = image


def apply(transform: object, images: DataNode) -> DataNode:
    """Applies a transform of torchvision or timm to each sample, inside a pipeline's definition.

    transform: One transform, or a `Compose` of them. docs/torch/transforms.md lists those that
        work. Any other raises `GraphError`.
    images: Images of uint8 in the layout HWC, on either device, which stand for Pillow images. Or
        the result of an earlier transform.

    The result has the layout CHW if the transform makes a tensor, and otherwise HWC.
    """
    if isinstance(images, _Transformed):
        image = images.image
    elif isinstance(images, DataNode):
        # Padding by nothing copies nothing, but has the daemon check that these are such images.
        image = Image(fn.pillow.pad(images), channels=None)
    else:
        raise GraphError(f"a transform in a pipeline takes one data node, got {images!r:.200}")
    for step in flatten(transform):
        try:
            image = compile_step(step, image)
        except Unsupported as refusal:
            raise GraphError(
                f"{name_of(step)} cannot run as an operator, because {refusal}; "
                "call it in fn.python_function"
            ) from None
    return _Transformed(image)
