"""The standard augmentations, for uint8 RGB images with layout HWC or FHWC."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from feedline import fn, types
from feedline.auto_aug.core import augmentation
from feedline.data_node import DataNode
from feedline.errors import GraphError

_Interp = types.DALIInterpType | None
_WHITE = np.uint8(255)


def warp_x_param(magnitude: float) -> list[float]:
    return [magnitude, 0]


def warp_y_param(magnitude: float) -> list[float]:
    return [0, magnitude]


def shift_enhance_range(magnitude: float) -> float:
    """A magnitude of 0 becomes the factor 1, which changes nothing."""
    return magnitude + 1


def sharpness_kernel_shifted(magnitude: float) -> npt.NDArray[np.float32]:
    """0 gives Pillow's SMOOTH filter, 1 the image itself, and more sharpens."""
    kernel = np.full((3, 3), (1 - magnitude) / 13, np.float32)
    kernel[1, 1] = 1 - 8 * kernel[0, 0]
    return kernel


def sharpness_kernel(magnitude: float) -> npt.NDArray[np.float32]:
    return sharpness_kernel_shifted(shift_enhance_range(magnitude))


def poster_mask_uint8(magnitude: float) -> np.uint8:
    """Keeps so many high bits, and at least one."""
    return np.uint8(256 - 2 ** (8 - min(max(round(magnitude), 1), 8)))


def solarize_add_shift(shift: float) -> np.uint8:
    if not 0 <= shift < 128:
        raise GraphError(f"solarize_add adds 0 to 127, got {shift}")
    return np.uint8(shift)


def _move(data: DataNode, matrix: DataNode, fill: float | None, interp: _Interp) -> DataNode:
    return fn.warp_affine(data, matrix, inverse_map=False, fill_value=fill, interp_type=interp)


def _shear(
    data: DataNode, shear: DataNode, fill_value: float | None = 128, interp_type: _Interp = None
) -> DataNode:
    return _move(data, fn.transforms.shear(shear=shear), fill_value, interp_type)


def _translate(
    data: DataNode, offset: DataNode, fill_value: float | None = 128, interp_type: _Interp = None
) -> DataNode:
    return _move(data, fn.transforms.translation(offset=offset), fill_value, interp_type)


def _translate_by_share(
    data: DataNode,
    rel_offset: DataNode,
    shape: DataNode | Sequence[int],
    fill_value: float | None = 128,
    interp_type: _Interp = None,
) -> DataNode:
    width_first: Any = shape[1::-1]
    return _translate(data, rel_offset * width_first, fill_value, interp_type)


_ALONG_X: dict[str, Any] = {"randomly_negate": True, "mag_to_param": warp_x_param}
_ALONG_Y: dict[str, Any] = {"randomly_negate": True, "mag_to_param": warp_y_param}
shear_x = augmentation(_shear, mag_range=(0, 0.3), name="shear_x", **_ALONG_X)
shear_y = augmentation(_shear, mag_range=(0, 0.3), name="shear_y", **_ALONG_Y)
translate_x = augmentation(_translate_by_share, mag_range=(0, 1), name="translate_x", **_ALONG_X)
translate_y = augmentation(_translate_by_share, mag_range=(0, 1), name="translate_y", **_ALONG_Y)
translate_x_no_shape = augmentation(_translate, mag_range=(0, 250), name="translate_x", **_ALONG_X)
translate_y_no_shape = augmentation(_translate, mag_range=(0, 250), name="translate_y", **_ALONG_Y)


@augmentation(mag_range=(0, 30), randomly_negate=True)
def rotate(
    data: DataNode,
    angle: DataNode,
    fill_value: float | None = 128,
    interp_type: _Interp = None,
    rotate_keep_size: bool = True,
) -> DataNode:
    return fn.rotate(
        data,
        angle=angle,
        keep_size=rotate_keep_size,
        fill_value=fill_value,
        interp_type=interp_type,
    )


_enhancement = augmentation(
    mag_range=(0, 0.9), randomly_negate=True, mag_to_param=shift_enhance_range
)


@_enhancement
def brightness(data: DataNode, parameter: DataNode) -> DataNode:
    return fn.brightness(data, brightness=parameter)


@_enhancement
def color(data: DataNode, parameter: DataNode) -> DataNode:
    return fn.saturation(data, saturation=parameter)


@_enhancement
def contrast(data: DataNode, parameter: DataNode) -> DataNode:
    """About the mean grey of each frame, as in Pillow."""
    luma = fn.reductions.mean(data, axis_names="HW", keep_dims=True) * [0.299, 0.587, 0.114]
    grey = fn.reductions.sum(luma, axis_names="C", keep_dims=True)
    return fn.cast_like((data - grey) * parameter + grey, data)


@augmentation(mag_range=(0, 0.9), randomly_negate=True, mag_to_param=sharpness_kernel)
def sharpness(data: DataNode, kernel: DataNode) -> DataNode:
    return fn.filter(data, kernel)


@augmentation(mag_range=(0, 4), mag_to_param=poster_mask_uint8)
def posterize(data: DataNode, mask: DataNode) -> DataNode:
    return data & mask


@augmentation(mag_range=(256, 0))
def solarize(data: DataNode, threshold: DataNode) -> DataNode:
    """Inverts the values from the threshold up."""
    return data ^ ((data >= threshold) * _WHITE)


@augmentation(mag_range=(0, 110), mag_to_param=solarize_add_shift)
def solarize_add(data: DataNode, shift: DataNode) -> DataNode:
    """Raises the values below 128."""
    return data + (data < np.uint8(128)) * shift


@augmentation
def invert(data: DataNode, _: None) -> DataNode:
    return data ^ _WHITE


@augmentation
def equalize(data: DataNode, _: None) -> DataNode:
    return fn.equalize(data)


@augmentation
def auto_contrast(data: DataNode, _: None) -> DataNode:
    """Stretches each channel to run from 0 to 255, unless it is flat."""
    darkest = fn.reductions.min(data, axis_names="HW", keep_dims=True)
    span = fn.reductions.max(data, axis_names="HW", keep_dims=True) - darkest
    gain = 255 / (span + (span == 0) * _WHITE)
    return fn.cast_like((data - darkest * (span != 0)) * gain, data)


@augmentation
def identity(data: DataNode, _: None) -> DataNode:
    return data
