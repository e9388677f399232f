"""The batches that a pipeline returns.

A batch stays valid for as long as anything refers to it, even after the daemon is gone.
"""

from __future__ import annotations

import functools
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import Any, NoReturn, SupportsIndex, TypeAlias, overload

import numpy as np
import numpy.typing as npt

from feedline import _dlpack, types
from feedline._gpu_memory import FrameworkMemory, PooledMemory
from feedline._host_memory import SharedOutput
from feedline._inspection import _grid
from feedline._inspection._class_names import ClassNames
from feedline.errors import Error
from feedline.v1 import service_pb2

Shape: TypeAlias = tuple[int, ...]

_ALIGNMENT = 64  # PyTorch and JAX align their own host memory to this many bytes.


class _ForeignMemory:
    def __init__(self, interface: dict[str, object], owner: object) -> None:
        self.__array_interface__ = interface
        self.owner = owner


def array_at(
    address: int, shape: Shape, dtype: np.dtype[Any], owner: object, *, writable: bool
) -> npt.NDArray[Any]:
    """Returns an array over memory that `owner` holds. Every view of it keeps `owner` alive."""
    interface = {
        "version": 3,
        "data": (address, not writable),
        "shape": shape,
        "typestr": dtype.str,
    }
    return np.asarray(_ForeignMemory(interface, owner))


class _Samples:
    """One output's samples, packed one after another."""

    def __init__(self, dtype: types.DALIDataType, shapes: Sequence[Shape], layout: str) -> None:
        self._dtype = dtype
        self._shapes = shapes
        self._layout = layout

    def __len__(self) -> int:
        """Returns the number of samples."""
        return len(self._shapes)

    @property
    def dtype(self) -> types.DALIDataType:
        """The type of the elements, which is the same in all samples."""
        return self._dtype

    def shape(self) -> list[Shape]:
        """Returns a list with the shape of each sample."""
        return list(self._shapes)

    def layout(self) -> str:
        """Returns a letter for each axis of a sample, such as "HWC". It may be empty."""
        return self._layout

    def is_dense_tensor(self) -> bool:
        """Returns whether all samples have the same shape, and so form one array."""
        return self._shapes.count(self._shapes[0]) == len(self)

    @functools.cached_property
    def _starts(self) -> list[int]:
        """The offset of each sample in elements, followed by the total number of elements."""
        return list(itertools.accumulate(map(math.prod, self._shapes), initial=0))

    def _start_of(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(f"sample {index} is out of range for a batch of {len(self)}")
        return self._starts[index % len(self)]

    def _dense_shape(self) -> Shape:
        if not self.is_dense_tensor():
            other = next(shape for shape in self._shapes if shape != self._shapes[0])
            raise Error(
                f"the samples differ in shape ({self._shapes[0]} and {other}), so they do not "
                "form one array; take them one by one, or resize or crop them"
            )
        return (len(self), *self._shapes[0])

    def __repr__(self) -> str:
        shape = self._shapes[0] if self.is_dense_tensor() else "varies"
        dtype = "float32" if self._dtype == types.FLOAT else self._dtype.name.lower()
        return f"{type(self).__name__}(samples={len(self)}, shape={shape}, dtype={dtype})"


class TensorListCPU(_Samples):
    """The samples of one output of a batch, in host memory.

    Take them as one numpy array with `as_array`, or one by one with an index or a loop. These
    arrays are read-only views, so copy one before you change it.
    """

    def __init__(
        self,
        flat: npt.NDArray[Any],
        dtype: types.DALIDataType,
        shapes: Sequence[Shape],
        layout: str,
        shared: SharedOutput | None = None,
    ) -> None:
        """Pipelines make these objects. `flat` holds the elements of all samples in turn."""
        super().__init__(dtype, shapes, layout)
        flat.flags.writeable = False
        self._flat = flat
        self._shared = shared  # This is set if `flat` is a view of a slot.

    def _private_elements(self) -> npt.NDArray[Any]:
        """Returns all elements as a writable, aligned array whose changes nothing else sees.

        It is a copy-on-write view of the slot if that is possible and pays, and otherwise a copy.
        """
        flat = self._flat
        if self._shared is not None and (loan := self._shared.borrow(flat.nbytes)):
            return array_at(loan.address, flat.shape, flat.dtype, loan, writable=True)
        memory = np.empty(flat.nbytes + _ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % _ALIGNMENT
        copy = memory[start : start + flat.nbytes].view(flat.dtype)
        np.copyto(copy, flat)
        return copy

    @property
    def _typed(self) -> npt.NDArray[Any]:
        if self._dtype != types.BFLOAT16:
            return self._flat
        return self._flat.view(types.to_numpy_type(self._dtype))

    def as_array(self) -> npt.NDArray[Any]:
        """Returns one array, whose first axis is the samples. They must have the same shape."""
        return self._typed.reshape(self._dense_shape())

    def at(self, index: int) -> npt.NDArray[Any]:
        """Returns one sample as an array. A negative index counts from the end."""
        start = self._start_of(index)
        shape = self._shapes[index]
        return self._typed[start : start + math.prod(shape)].reshape(shape)

    as_tensor = as_array
    __getitem__ = at

    def __iter__(self) -> Iterator[npt.NDArray[Any]]:
        """Yields each sample as an array."""
        return map(self.at, range(len(self)))

    def as_cpu(self) -> TensorListCPU:
        """Returns this object, so that the same code can handle outputs on either device."""
        return self

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        array = self.as_array()
        wanted = array.dtype if dtype is None else np.dtype(dtype)
        if copy is False and wanted != array.dtype:
            raise ValueError(f"cannot convert {array.dtype} to {wanted} without a copy")
        return array.astype(wanted, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports a writable copy, unless `copy` is False.

        Frameworks ignore the read-only flag, and a write to shared memory would crash the process.
        """
        is_copy = copy is not False
        array = (self._flat.copy() if is_copy else self._flat).reshape(self._dense_shape())
        device = self.__dlpack_device__()
        return _dlpack.export(array, self._dtype, device, max_version, dl_device, is_copy=is_copy)


class TensorGPU:
    """A dense array in GPU memory, which this process owns and may write to.

    `TensorListGPU` gives these. Hand one to a framework with that framework's `from_dlpack`.
    """

    def __init__(
        self, memory: PooledMemory, start: int, shape: Shape, dtype: types.DALIDataType
    ) -> None:
        self._memory = memory
        self._storage_type = types._storage_type(dtype)
        self._offset = start * self._storage_type.itemsize
        self._shape = shape
        self._dtype = dtype

    def shape(self) -> Shape:
        """Returns the extent of each axis."""
        return self._shape

    def data_ptr(self) -> int:
        """Returns the GPU address of the first element. It is valid while this object lives."""
        return self._memory.address + self._offset

    def as_cpu(self) -> npt.NDArray[Any]:
        """Copies the data into a new numpy array."""
        return self._download().view(types.to_numpy_type(self._dtype))

    def _download(self) -> npt.NDArray[Any]:
        array = np.empty(self._shape, self._storage_type)
        self._memory.download(array.ctypes.data, self._offset, array.nbytes)
        return array

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CUDA, self._memory.gpu.device_id)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports the data without a copy. A framework's `from_dlpack` calls this.

        The data is ready on every stream. Its memory is not reused until `stream`'s work is done.
        """
        if copy:
            raise BufferError("GPU batches are exported without a copy; clone the tensor instead")
        self._memory.note_dlpack_export(stream)
        return _dlpack.export(
            array_at(self.data_ptr(), self._shape, self._storage_type, self._memory, writable=True),
            self._dtype,
            self.__dlpack_device__(),
            max_version,
            dl_device,
        )


class TensorListGPU(_Samples):
    """The samples of one output of a batch, in GPU memory.

    Hand it to a framework with that framework's `from_dlpack`, or copy it to the host with
    `as_cpu`.
    """

    def __init__(
        self,
        source: PooledMemory | FrameworkMemory,
        dtype: types.DALIDataType,
        shapes: Sequence[Shape],
        layout: str,
    ) -> None:
        super().__init__(dtype, shapes, layout)
        self._source = source

    @functools.cached_property
    def _memory(self) -> PooledMemory:
        source = self._source
        return source if isinstance(source, PooledMemory) else source.copy_to_pool()

    def as_tensor(self) -> TensorGPU:
        """Returns one tensor, whose first axis is the samples. They must have the same shape."""
        return TensorGPU(self._memory, 0, self._dense_shape(), self._dtype)

    def at(self, index: int) -> TensorGPU:
        """Returns one sample, without a copy. A negative index counts from the end."""
        return TensorGPU(self._memory, self._start_of(index), self._shapes[index], self._dtype)

    __getitem__ = at

    def __iter__(self) -> Iterator[TensorGPU]:
        """Yields each sample as a `TensorGPU`."""
        return map(self.at, range(len(self)))

    def as_cpu(self) -> TensorListCPU:
        """Copies all samples to host memory."""
        return TensorListCPU(self._elements()._download(), self._dtype, self._shapes, self._layout)

    def _elements(self) -> TensorGPU:
        return TensorGPU(self._memory, 0, (self._starts[-1],), self._dtype)

    def as_array(self, *_args: object, **_kwargs: object) -> NoReturn:
        """Raises `Error`, because numpy cannot read GPU memory. Call `as_cpu` first."""
        raise Error("this output is on the GPU; call as_cpu() first, or use DLPack")

    __array__ = as_array

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CUDA, self._memory.gpu.device_id)

    def __dlpack__(self, **options: Any) -> Any:
        """Exports `as_tensor()` without a copy. A framework's `from_dlpack` calls this."""
        return self.as_tensor().__dlpack__(**options)


TensorList: TypeAlias = TensorListCPU | TensorListGPU


class Batch(tuple[TensorList, ...]):
    """A tuple with a `TensorListCPU` or `TensorListGPU` for each output of the pipeline.

    Its attributes say which samples it holds, and `epoch` is the number of their epoch.

    If the definition returned a dict, `names` has its keys. Then `batch["images"]` and
    `dict(batch)` work too, but a loop over the batch still gives the outputs.

    A notebook shows a batch of images as a grid, with labels and file names.
    """

    epoch: int
    names: tuple[str, ...] = ()
    _class_names: ClassNames = MappingProxyType({})
    _message: service_pb2.Batch

    @functools.cached_property
    def indices(self) -> npt.NDArray[np.int64]:
        """The index of each sample in the dataset."""
        return np.array(self._message.indices[:], np.int64)

    @functools.cached_property
    def is_padding(self) -> npt.NDArray[np.bool_]:
        """For each sample, whether it is a repeat that was added to fill the batch."""
        return np.array(self._message.is_padding[:], np.bool_)

    @functools.cached_property
    def paths(self) -> list[str]:
        """The file that each sample came from. The list is empty if the pipeline has no reader."""
        return [os.fsdecode(path) for path in self._message.paths]

    @overload
    def __getitem__(self, key: SupportsIndex | str, /) -> TensorList: ...
    @overload
    def __getitem__(self, key: slice, /) -> tuple[TensorList, ...]: ...
    def __getitem__(self, key: Any, /) -> Any:
        """Returns an output by its number or its name."""
        if isinstance(key, str):
            if key not in self.keys():
                raise KeyError(f"no output is named {key!r}; the names are {list(self.names)}")
            key = self.names.index(key)
        return super().__getitem__(key)

    def __contains__(self, item: object, /) -> bool:
        """For a string, returns whether an output has that name."""
        return item in self.names if isinstance(item, str) else super().__contains__(item)

    def keys(self) -> tuple[str, ...]:
        """Returns `names`. Raises TypeError if the outputs have none."""
        if not self.names:
            raise TypeError("the outputs have no names; to name them, return a dict of them")
        return self.names

    def items(self) -> list[tuple[str, TensorList]]:
        """Returns each output with its name, as a dict does."""
        return list(zip(self.keys(), self, strict=True))

    def _repr_html_(self) -> str | None:
        outputs = _grid.outputs_of(self, self.names, self._class_names)
        return _grid.to_html(outputs, self.paths, self.epoch)
