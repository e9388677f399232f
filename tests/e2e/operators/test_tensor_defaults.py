"""Defaults and edge cases of the tensor, colour and random operators, and of exported batches."""

import ctypes

import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import as_version_1, assert_same, build, difference, noise, run, run_batch

IMAGE = noise(6, 8, 3)


@pytest.mark.parametrize("axes", [{"axes": []}, {"axis_names": ""}])
def test_a_slice_with_no_axes_has_all_of_them(device, axes):
    window = {"rel_start": [0.5, 0.25, 0], "rel_shape": [0.5, 0.5, 1]}
    assert_same(run(fn.slice, IMAGE, device=device, **window, **axes), IMAGE[3:, 2:6])


def test_so_has_one_that_is_fed_no_axes():
    def cut(image):
        none = types.Constant(np.zeros(0, np.int32))
        return fn.slice(image, axes=none, start=[1, 2, 0], shape=[2, 3, 1])

    assert_same(run(cut, IMAGE), IMAGE[1:3, 2:5, :1])


def test_adding_no_axes_keeps_the_layout():
    pipe = build(lambda: fn.expand_dims(types.Constant(IMAGE, layout="HWC"), axes=[]))
    assert pipe.run()[0].layout() == "HWC"


def test_equal_means_serve_one_channel(device):
    grey, options = IMAGE[..., :1], {"mean": [8.0] * 3, "std": [4.0] * 3, "output_layout": "HWC"}
    ((result,),) = run_batch(lambda x: fn.crop_mirror_normalize(x, **options), [grey], device)
    assert_same(result, (np.float32(grey) - 8) / 4)
    with pytest.raises(feedline.Error, match="has 3 values for 1 channels"):
        run(fn.crop_mirror_normalize, grey, mean=[1, 1, 2])
    with pytest.raises(feedline.Error, match="has 3 values for 4 channels"):
        run(fn.crop_mirror_normalize, noise(6, 8, 4), mean=[1, 1, 1])


def test_no_channels_are_padded_to_none(device):
    padded = run(fn.crop_mirror_normalize, IMAGE[..., :0], device=device, pad_output=True)
    assert padded.shape == (0, 6, 8)


def test_a_cubic_resize_in_floats_is_not_clipped_between_its_passes():
    image = np.uint8(noise(9, 9, 1) > 127) * np.uint8(255)
    cubic = {"interp_type": types.INTERP_CUBIC}

    def in_two_passes(first_type):
        tall = run(fn.resize, image, size=[27, 9], dtype=first_type, **cubic)
        return run(fn.resize, tall, size=[27, 27], dtype=types.FLOAT, **cubic).clip(0, 255)

    in_bytes = run(fn.resize, image, size=27, **cubic)
    in_floats = run(fn.resize, image, size=27, dtype=types.FLOAT, **cubic).clip(0, 255)
    assert difference(in_bytes, in_two_passes(types.UINT8)).max() <= 1
    assert difference(in_floats, in_two_passes(types.FLOAT)).max() < 1e-3
    assert difference(in_bytes, in_floats).max() > 2


def shares(pipe):
    values, counts = np.unique(pipe.run()[0].at(0), return_counts=True)
    return values.tolist(), counts / counts.sum()


def uniform(**arguments):
    return build(lambda: fn.random.uniform(shape=[20000], seed=1, **arguments))


@pytest.mark.parametrize(
    ("bounds", "dtype", "integers"),
    [
        ([0, 3], types.INT32, [0, 1, 2]),
        ([-2, 2], types.INT8, [-2, -1, 0, 1]),
        ([-0.5, 2.5], types.INT64, [0, 1, 2]),
        ([253, 256], types.UINT8, [253, 254, 255]),
        ([4, 4], types.INT32, [4]),
    ],
)
def test_the_integers_of_a_range_are_equally_likely(bounds, dtype, integers):
    values, weights = shares(uniform(range=bounds, dtype=dtype))
    assert values == integers
    np.testing.assert_allclose(weights, 1 / len(integers), atol=0.02)


def test_version_1_rounds_a_real_number():
    values, weights = shares(as_version_1(uniform(range=[0, 3], dtype=types.INT32)))
    assert values == [0, 1, 2, 3]
    np.testing.assert_allclose(weights, np.array([1, 2, 2, 1]) / 6, atol=0.02)


@pytest.mark.parametrize(
    ("bounds", "dtype", "message"),
    [
        ([0.2, 0.8], types.INT32, "no integer from 0.2 up to 0.8"),
        ([0, 300], types.UINT8, "includes 299, which does not fit uint8"),
        ([0, 1], types.BOOL, "coin_flip"),
    ],
)
def test_a_range_that_the_type_cannot_hold_is_refused(bounds, dtype, message):
    with pytest.raises(feedline.Error, match=message):
        uniform(range=bounds, dtype=dtype).run()


@pytest.mark.parametrize("name", ["hsv", "hue", "saturation", "color_twist", "brightness_contrast"])
def test_colour_operators_keep_the_type(device, name):
    for pixel in (np.float32([[[0.2, 0.4, 0.6]]]), np.int16([[[300, 400, 5000]]])):
        result = run(getattr(fn, name), pixel, device=device)
        np.testing.assert_allclose(result, pixel, atol=1e-6, strict=True)


def test_hsv_of_version_1_gives_bytes():
    pipe = as_version_1(build(lambda: fn.hsv(types.Constant(np.float32([[[2, 40.2, 300]]])))))
    assert_same(pipe.run()[0].at(0), np.uint8([[[2, 40, 255]]]))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="its capsules lack flags")
@pytest.mark.parametrize(("copy", "flags"), [(None, 2), (True, 2), (False, 1)])
def test_a_dlpack_capsule_says_whether_it_is_a_copy_or_read_only(copy, flags):
    (batch,) = build(lambda: types.Constant(IMAGE)).run()
    capsule = batch.__dlpack__(max_version=(1, 0), copy=copy)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    # The flags follow a version, a context and a deleter.
    assert (
        ctypes.c_uint64.from_address(pointer_of(capsule, b"dltensor_versioned") + 24).value == flags
    )


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="asarray lacks `copy`")
def test_a_conversion_without_a_copy_is_refused():
    (batch,) = build(lambda: types.Constant(IMAGE)).run()
    with pytest.raises(ValueError, match="uint8 to float32 without a copy"):
        np.asarray(batch, dtype=np.float32, copy=False)
    assert np.shares_memory(np.asarray(batch, dtype=np.uint8, copy=False), batch.as_array())
    assert_same(np.asarray(batch, dtype=np.float32)[0], np.float32(IMAGE))
