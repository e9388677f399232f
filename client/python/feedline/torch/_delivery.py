"""Puts a finished batch where the user wants it: in pinned memory, or on a device."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils import _pytree
from torch.utils.data._utils.pin_memory import pin_memory

from feedline.plugin import _torch_memory
from feedline.tensors import TensorList


class Delivery:
    """It notes the current GPU when it is made, since other threads have another."""

    def __init__(self, pins: bool, device: torch.device | None) -> None:
        self._device = device
        self._gpu = None
        is_for_gpu = device is not None and device.type == "cuda"
        if is_for_gpu or (pins and torch.cuda.is_available()):
            index = device.index if device is not None and is_for_gpu else None
            self._gpu = torch.device(
                "cuda", torch.cuda.current_device() if index is None else index
            )
        if is_for_gpu:
            self._device = self._gpu

    def tensor_of(self, output: TensorList) -> torch.Tensor:
        """Stacks an output of the daemon's. It goes to a GPU straight from the shared memory."""
        if self._gpu is not None and self._device == self._gpu:
            return _torch_memory.dense(output, device=self._gpu)
        return _torch_memory.dense(output, pin_memory=self._gpu is not None)

    def prepare(self, batch: Any) -> Any:
        """Does what can be done ahead, on any thread."""
        if self._gpu is None:
            return batch
        with torch.cuda.device(self._gpu):
            return pin_memory(batch)  # type: ignore[no-untyped-call]

    def finish(self, batch: Any) -> Any:
        """Moves all tensors to the device, on the current stream."""

        def move(part: Any) -> Any:
            if isinstance(part, torch.Tensor):
                return part.to(self._device, non_blocking=True)
            return part.to(self._device) if callable(getattr(part, "to", None)) else part

        return batch if self._device is None else _pytree.tree_map(move, batch)
