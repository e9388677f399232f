"""Tensors without a layout, and tensors that come as bytes."""

import numpy as np
from cases import case, inputs, photos, read


def clip(lib):
    """Four axes without a layout."""
    image = photos(lib)[0][:40, :50]
    return lib.fn.stack(image, lib.fn.flip(image), image // np.uint8(3))


@case(0.5)
def assumed_layouts(lib):
    fn, frames = lib.fn, clip(lib)
    outputs = [
        fn.resize(frames, resize_shorter=20),
        fn.flip(frames, vertical=1),
        fn.rotate(frames, angle=30),
        fn.warp_affine(frames, matrix=[1, 0.2, 3, 0, 1, -2]),
        fn.equalize(frames),
        fn.hsv(frames, hue=30),
        fn.brightness_contrast(frames, contrast=0.5),
        fn.color_space_conversion(frames, image_type=lib.types.RGB, output_type=lib.types.BGR),
        fn.crop(frames, crop=[2, 20, 30]),
        fn.crop_mirror_normalize(frames, output_layout="CDHW", dtype=lib.types.UINT8),
    ]
    # A blur shows the layout that each output carries: it mixes slices, but not frames.
    return *outputs, *(fn.gaussian_blur(x, sigma=1.0) for x in outputs)


@case()
def empty_axes(lib):
    fn, image = lib.fn, inputs(lib)[0]
    return (
        fn.slice(image, axes=[], rel_start=[0.1, 0.2, 0], rel_shape=[0.5, 0.5, 1]),
        fn.slice(fn.expand_dims(image, axes=[]), axis_names="W", start=[1], shape=[3]),
    )


@case()
def reinterpreting(lib):
    fn, types = lib.fn, lib.types
    rows = photos(lib)[0][:6, :16, 0]
    return (
        fn.reinterpret(rows, dtype=types.INT32),
        fn.reinterpret(rows, dtype=types.UINT16, shape=[-1, 3]),
        fn.reinterpret(rows, dtype=types.UINT16, rel_shape=[1, 0.5]),
        fn.reinterpret(rows, dtype=types.UINT16, src_dims=[1, 0]),
        fn.reinterpret(rows * 0.5, dtype=types.UINT8),
    )


@case()
def numpy_decoder(lib):
    encoded, _ = read(lib, [f"{i}.npy" for i in range(6)])
    return lib.fn.decoders.numpy(encoded), lib.fn.decoders.numpy(encoded, dtype=lib.types.INT8)


@case()
def hsv_of_floats(lib):
    return lib.fn.hsv(inputs(lib)[0] / 255)


@case(draws=600)
def uniform_integers(lib):
    return lib.fn.random.uniform(range=[0, 2], dtype=lib.types.INT32)


@case()
def depth_of_a_sequence(lib):
    return lib.fn.flip(clip(lib), depthwise=1)
