"""Describes the object that a chain of transforms would hold in Python."""

from __future__ import annotations

import dataclasses
import enum
import importlib
from typing import Any

import numpy.typing as npt


class Holder(enum.Enum):
    """The class of the object. The values are written for error messages."""

    PILLOW = "a Pillow image"
    TENSOR = "a tensor"
    TV_IMAGE = "a tv_tensors.Image"
    NUMPY = "a numpy array"


@dataclasses.dataclass(frozen=True)
class Form:
    """A Pillow image comes from the daemon in the layout HWC, and all else in CHW.

    `mode` is that of a Pillow image, "RGB" or "L", and is empty for other holders.
    """

    holder: Holder
    mode: str = ""

    @property
    def is_plain_tensor(self) -> bool:
        """Whether PyTorch's `default_collate` just stacks such samples into a `torch.Tensor`."""
        return self.holder is not Holder.PILLOW

    def restore(self, array: npt.NDArray[Any]) -> object:
        """Turns one sample's writable array into the object. The two may share their memory."""
        if self.holder is Holder.NUMPY:
            return array
        if self.holder is Holder.PILLOW:
            pixels = array[..., 0] if self.mode == "L" else array
            return importlib.import_module("PIL.Image").fromarray(pixels)
        tensor = importlib.import_module("torch").from_numpy(array)
        if self.holder is Holder.TV_IMAGE:
            return importlib.import_module("torchvision.tv_tensors").Image(tensor)
        return tensor
