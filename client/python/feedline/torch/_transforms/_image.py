"""What the compiler knows of the value between two transforms."""

from __future__ import annotations

import dataclasses
from typing import Any

from feedline import fn, types
from feedline.data_node import DataNode
from feedline.torch._transforms._form import Form, Holder

_DTYPES = {"uint8": types.UINT8, "float16": types.FLOAT16, "float32": types.FLOAT}


class Unsupported(Exception):
    """A step cannot be compiled. The message is a part of a sentence that says why."""


@dataclasses.dataclass(frozen=True, eq=False)
class Image:
    """Stands for `node * scale + shift`, mirrored where `mirror` is 1, and converted to `dtype`.

    Flips, conversions and normalisations only change these fields, so that one operator can do them
    all at the end. Until then `node` is uint8 in the layout HWC, even if it stands for a tensor of
    floats. Once a step has needed the floats themselves, it is CHW and `is_converted` is set.
    """

    node: DataNode
    channels: int | None  # This is None if only the daemon knows.
    holder: Holder = Holder.PILLOW
    dtype: str = "uint8"
    scale: tuple[float, ...] = (1.0,)  # These two have one value, or both one for each channel.
    shift: tuple[float, ...] = (0.0,)
    mirror: DataNode | int = 0
    is_converted: bool = False

    @property
    def is_tensor(self) -> bool:
        return self.holder in (Holder.TENSOR, Holder.TV_IMAGE)

    @property
    def form(self) -> Form:
        mode = "" if self.holder is not Holder.PILLOW else "L" if self.channels == 1 else "RGB"
        return Form(self.holder, mode)

    def but(self, **changes: Any) -> Image:
        return dataclasses.replace(self, **changes)

    def refuse(self) -> Unsupported:
        """Returns the error for a step that cannot take this kind of value."""
        dtype = f" of {self.dtype}" if self.is_tensor else ""
        return Unsupported(f"it is not compiled for {self.holder.value}{dtype}")

    def require(self, is_supported: bool) -> None:
        if not is_supported:
            raise self.refuse()

    def unmirrored(self) -> Image:
        """Returns the same value with no flip left to do."""
        if isinstance(self.mirror, int) and not self.mirror:
            return self
        return self.but(node=fn.flip(self.node, horizontal=self.mirror), mirror=0)

    def pixels(self) -> DataNode:
        """Returns the uint8 image, for a step that only moves or averages its pixels."""
        if self.is_converted:
            raise Unsupported("it follows the erasing of floats")
        self.require(self.dtype != "float16")
        return self.unmirrored().node

    def moved(self, pixels: DataNode) -> Image:
        """Returns the value after such a step."""
        return self.but(node=pixels, mirror=0)

    def output(self) -> DataNode:
        """Returns the value itself, in the layout of its form."""
        is_unscaled = set(self.scale) == {1} and set(self.shift) == {0}
        if self.holder is Holder.PILLOW or (self.is_converted and is_unscaled):
            return self.unmirrored().node
        return fn.crop_mirror_normalize(
            self.node,
            mean=[-shift / scale for shift, scale in zip(self.shift, self.scale, strict=True)],
            std=[1 / scale for scale in self.scale],
            mirror=self.mirror,
            dtype=_DTYPES[self.dtype],
        )

    def converted(self) -> Image:
        """Returns the same tensor with nothing left to do."""
        return Image(self.output(), self.channels, self.holder, self.dtype, is_converted=True)
