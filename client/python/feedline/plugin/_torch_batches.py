"""The loader's batches: a tuple or a dict of outputs, which also says which samples they hold.

To move or cast a batch, Lightning, Accelerate, the Trainer and DistributedDataParallel read its
items and call its type with the new ones. That would lose any attribute. So reading a batch saves
its attributes, and the next batch that the same thread constructs takes them. Making a class for
each batch would work too, but torch.compile would then compile each step again.
"""

from __future__ import annotations

import contextvars
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import torch


@dataclasses.dataclass
class Samples:
    epoch: int
    indices: torch.Tensor
    is_padding: torch.Tensor
    paths: list[str]


_last_read: contextvars.ContextVar[Samples | None] = contextvars.ContextVar("batch", default=None)


class _OfSamples:
    epoch: int
    indices: torch.Tensor
    is_padding: torch.Tensor
    paths: list[str]
    _samples: Samples

    def _describe(self, samples: Samples) -> None:
        vars(self).update(vars(samples), _samples=samples)

    def _note_read(self) -> None:
        if not torch.compiler.is_compiling():
            _last_read.set(getattr(self, "_samples", None))

    def _inherit(self, outputs: Iterable[Any]) -> None:
        """Takes the attributes of the batch last read, and moves them to the outputs' device."""
        samples = _last_read.get()
        _last_read.set(None)
        if samples is None:
            return
        first = next(iter(outputs), None)
        first = first[0] if isinstance(first, list) and first else first
        if isinstance(first, torch.Tensor):
            samples = dataclasses.replace(
                samples,
                indices=samples.indices.to(first.device, non_blocking=not first.is_cpu),
                is_padding=samples.is_padding.to(first.device, non_blocking=not first.is_cpu),
            )
        self._describe(samples)


class Tensors(_OfSamples, tuple[Any, ...]):
    """A batch from a `Loader`: a tuple with a tensor for each output of the pipeline.

    Its attributes say which samples it holds.

    indices: A tensor with the index of each sample in the dataset.
    is_padding: A tensor that is true for each sample that was repeated to fill the batch.
    paths: The file that each sample came from.
    epoch: The number of the epoch.
    """

    # `_fields` and `_asdict` make this look like a named tuple. PyTorch turns any other tuple into
    # a plain one.
    _fields = ()

    def _asdict(self) -> dict[str, Any]:
        return {str(number): output for number, output in enumerate(self)}

    def __new__(cls, *outputs: Any) -> Tensors:
        batch = super().__new__(cls, outputs)
        batch._inherit(outputs)
        return batch

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self[:]

    def __iter__(self) -> Iterator[Any]:
        """Yields the outputs in order."""
        self._note_read()
        return iter(self[:])


class NamedTensors(_OfSamples, dict[str, Any]):
    """A batch from a `Loader` that has `names`: a dict from each name to its output.

    It has the attributes of `Tensors`. They are not keys, so `model(**batch)` works.
    """

    def __init__(self, outputs: Any = ()) -> None:
        super().__init__(outputs.items() if isinstance(outputs, NamedTensors) else outputs)
        self._inherit(super().values())

    def items(self) -> Any:
        """Returns the names and the outputs, as a dict does."""
        self._note_read()
        return super().items()

    def values(self) -> Any:
        """Returns the outputs, as a dict does."""
        self._note_read()
        return super().values()


def assemble(outputs: list[Any], names: tuple[str, ...] | None, samples: Samples) -> Any:
    _last_read.set(None)
    batch = Tensors(*outputs) if names is None else NamedTensors(zip(names, outputs, strict=True))
    batch._describe(samples)
    return batch
