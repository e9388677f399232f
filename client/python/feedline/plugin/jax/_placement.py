"""Joins the outputs of several pipelines into one JAX array, and puts its parts on their devices.

Each pipeline makes one *shard* of the batch, which is a block of its rows.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding

from feedline import types
from feedline.errors import Error
from feedline.tensors import TensorList, TensorListGPU

Device: TypeAlias = Any  # JAX's own class has no type annotations.
# A shard from the host stays a numpy array until its device is known.
Shard: TypeAlias = jax.Array | npt.NDArray[Any]


def to_shard(output: TensorList, name: str) -> Shard:
    """Returns the output as one array, in memory that nothing else reads or writes."""
    shape = output._dense_shape()
    if isinstance(output, TensorListGPU):
        on_gpu: jax.Array = jax.dlpack.from_dlpack(output)
        return on_gpu
    # JAX may use this memory in place, and writes to it if the array is donated.
    array = output._private_elements().view(types.to_numpy_type(output.dtype)).reshape(shape)
    narrow = jax.dtypes.canonicalize_dtype(array.dtype)
    if array.dtype.kind in "iu" and narrow != array.dtype and (array.astype(narrow) != array).any():
        raise Error(
            f"the output {name!r} has {array.dtype} values that do not fit JAX's {narrow}; "
            'call jax.config.update("jax_enable_x64", True)'
        )
    return array


def put(shard: Shard, device: Device | None = None) -> jax.Array:
    """Without a device, a GPU's shard stays there, and the host's goes to the default device."""
    placed: jax.Array = jax.device_put(shard, device)
    if isinstance(shard, jax.Array) and placed.devices() != shard.devices():
        # The client can tell when JAX's computations have read a batch, but not its transfers.
        placed.block_until_ready()
    return placed


def stack(shards: Sequence[Shard], devices: Sequence[Device] | None) -> jax.Array:
    """Returns an array with a leading axis of shards, as `jax.pmap` takes it.

    Each shard goes to its device. Without `devices`, the shards stay where they are.
    """
    if devices is None:
        devices = [shard.device for shard in shards if isinstance(shard, jax.Array)]
        if not devices:
            return put(np.stack(shards))
        if len(set(devices)) == 1:
            return jnp.stack(shards)
        if len(set(devices)) < len(shards):
            raise Error("the pipelines must all use one GPU, or each a GPU of its own")
    spec = PartitionSpec("device")  # type: ignore[no-untyped-call]
    sharding = NamedSharding(Mesh(np.array(devices), ("device",)), spec)
    parts = [put(shard[None], device) for shard, device in zip(shards, devices, strict=True)]
    shape = (len(shards), *shards[0].shape)
    return jax.make_array_from_single_device_arrays(shape, sharding, parts)


@dataclasses.dataclass(frozen=True)
class LocalShard:
    """A shard that this process makes, and the devices of this process that hold it."""

    shard_id: int
    devices: list[Device]


class ShardLayout:
    """The shards into which a sharding divides a batch, numbered by the ids of their devices.

    Devices that hold the same rows, as along a mesh's axis for the model, share one shard.
    """

    def __init__(self, sharding: Sharding) -> None:
        if not isinstance(sharding, Sharding):
            raise Error(f"sharding must be a jax.sharding.Sharding, got {sharding!r}")
        self._sharding = sharding
        # Any sharding divides a shape whose extents are all the number of its devices.
        axes = max(len(getattr(sharding, "spec", ())), 1)
        indices = sharding.devices_indices_map((len(sharding.device_set),) * axes)
        by_first_row: dict[int, list[Device]] = {}
        for device in sorted(indices, key=operator.attrgetter("id")):
            by_first_row.setdefault(indices[device][0].start or 0, []).append(device)
        self.count = len(by_first_row)
        self.local = [
            LocalShard(shard_id, own)
            for shard_id, devices in enumerate(by_first_row.values())
            if (own := [device for device in devices if device in sharding.addressable_devices])
        ]

    def join(self, shards: Sequence[Shard]) -> jax.Array:
        """Returns the array of all processes' rows. `shards` has an item for each of `local`."""
        rows, *sample_shape = shards[0].shape
        shape = (self.count * rows, *sample_shape)
        indices = self._sharding.devices_indices_map(shape)
        is_whole = self._sharding.shard_shape(shape) == shards[0].shape
        parts = [
            put(shard if is_whole else shard[(slice(None), *indices[device][1:])], device)
            for shard, place in zip(shards, self.local, strict=True)
            for device in place.devices
        ]
        return jax.make_array_from_single_device_arrays(shape, self._sharding, parts)
