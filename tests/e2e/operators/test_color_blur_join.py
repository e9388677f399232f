"""The colour operators, gaussian_blur, cat and stack against numpy, on both devices."""

import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import build, difference, picture, run

PHOTO = np.asarray(picture(37, 50))
YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])


def turned(image, hue, saturation):
    cos, sin = saturation * np.cos(np.radians(hue)), saturation * np.sin(np.radians(hue))
    return image @ (np.linalg.inv(YIQ) @ [[1, 0, 0], [0, cos, sin], [0, -sin, cos]] @ YIQ).T


@pytest.mark.parametrize(
    ("operator", "arguments", "formula"),
    [
        (fn.brightness, {"brightness": 1.3, "brightness_shift": -0.1}, lambda x: 1.3 * x - 25.5),
        (fn.contrast, {"contrast": 2}, lambda x: 2 * x - 128),
        (
            fn.brightness_contrast,
            {"brightness": 0.5, "contrast": 3, "contrast_center": 10},
            lambda x: 0.5 * (10 + 3 * (x - 10)),
        ),
        (fn.hue, {"hue": 70}, lambda x: turned(x, 70, 1)),
        (fn.saturation, {"saturation": 0}, lambda x: turned(x, 0, 0)),
        (fn.hsv, {"hue": -20, "saturation": 2, "value": 0.7}, lambda x: 0.7 * turned(x, -20, 2)),
        (
            fn.color_twist,
            {"hue": 200, "saturation": 0.6, "brightness": 1.2, "contrast": 0.5},
            lambda x: 1.2 * (64 + 0.5 * turned(x, 200, 0.6)),
        ),
    ],
)
def test_colours_follow_their_formulas(device, operator, arguments, formula):
    result = run(operator, PHOTO, device=device, **arguments)
    assert result.dtype == np.uint8
    assert difference(result, formula(PHOTO.astype(float)).clip(0, 255)).max() <= 0.501
    np.testing.assert_array_equal(run(operator, PHOTO, device=device), PHOTO)
    for part in (PHOTO[:1, :1], PHOTO[:0]):
        own = run(operator, part, device=device, **arguments)
        np.testing.assert_array_equal(own, result[: len(part), : part.shape[1]])


def test_shift_and_centre_go_by_the_types(device):
    def result(array, **arguments):
        return run(fn.brightness_contrast, array, device=device, contrast=0, **arguments).item()

    assert result(np.float32([9]), brightness_shift=0.25) == 0.75
    assert result(np.int16([9])) == 16384
    assert result(np.uint8([9]), brightness_shift=1, dtype=types.INT16, brightness=-1) == 32639


def test_colour_spaces(device):
    def convert(pixels, source, target):
        spaces = {"image_type": source, "output_type": target}
        return run(fn.color_space_conversion, np.uint8(pixels), device=device, **spaces).tolist()

    rgb = [[0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 0, 255]]
    ycbcr = [[16, 128, 128], [235, 128, 128], [81, 90, 240], [41, 240, 110]]
    assert convert(rgb, "RGB", "YCbCr") == ycbcr
    assert difference(np.array(convert(ycbcr, "YCbCr", "RGB")), np.array(rgb)).max() <= 1
    assert convert(rgb, "BGR", "GRAY") == [[0], [255], [29], [76]]
    assert convert([[1, 2, 3]], "RGB", "BGR") == [[3, 2, 1]]
    assert convert([[255]], "GRAY", "YCbCr") == [ycbcr[1]]


def blurred(array, sigmas_and_radii):
    array = array.astype(float)
    for axis, (sigma, radius) in sigmas_and_radii.items():
        weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
        places = np.pad(np.arange(array.shape[axis]), radius, "reflect")
        windows = np.lib.stride_tricks.sliding_window_view(
            array.take(places, axis), len(weights), axis
        )
        array = windows @ weights / weights.sum()
    return array


@pytest.mark.parametrize(
    ("shape", "layout", "arguments", "axes"),
    [
        ((70, 99, 3), "HWC", {"sigma": 0.3, "window_size": 23}, {0: (0.3, 11), 1: (0.3, 11)}),
        ((2, 9, 300), "CHW", {"sigma": [1, 2.5]}, {1: (1, 3), 2: (2.5, 8)}),
        ((2, 5, 6, 7), "CDHW", {"window_size": 5}, dict.fromkeys((1, 2, 3), (1.1, 2))),
        ((2, 1, 3, 1), "FHWC", {"sigma": 4}, {1: (4, 12), 2: (4, 12)}),
        ((40_000,), None, {"sigma": 9}, {0: (9, 27)}),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_gaussian_blur(device, shape, layout, arguments, axes, dtype):
    array = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    result = run(fn.gaussian_blur, array, device=device, layout=layout, **arguments)
    assert result.dtype == dtype
    assert difference(result, blurred(array, axes)).max() < (1e-3 if dtype == np.float32 else 0.501)


def test_an_empty_image_blurs_to_an_empty_one(device):
    assert run(fn.gaussian_blur, PHOTO[:0], device=device, layout="HWC", sigma=1).shape == (
        0,
        50,
        3,
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int64])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_joins_equal_numpys(device, dtype, axis):
    whole = PHOTO.astype(dtype)
    parts = np.split(whole, [1, 1], axis)  # The second is empty.
    np.testing.assert_array_equal(run(fn.cat, *parts, device=device, axis=axis), whole)
    arrays = [whole, whole[::-1], whole // 2]
    stacked = run(fn.stack, *arrays, device=device, axis=axis)
    np.testing.assert_array_equal(stacked, np.stack(arrays, axis))


def test_joins_keep_layouts():
    def define():
        image = types.Constant(PHOTO, layout="HWC")
        named = fn.stack(image, image, axis=2, axis_name="F")
        return fn.cat(image, PHOTO, axis_name="W"), named, fn.stack(image)

    batch = build(define).run()
    assert [output.layout() for output in batch] == ["HWC", "HWFC", ""]
    assert batch[0].shape() == [(37, 100, 3)]


def test_each_samples_own_arguments_give_the_same_on_both_devices(files, gpu_daemon):
    def define():
        image = fn.decoders.image(fn.readers.file(files=files[::4])[0])
        amount = fn.random.uniform(range=[0.2, 2])

        def augment(x):
            x = fn.color_twist(x, hue=90 * amount, contrast=amount)
            return fn.cat(fn.gaussian_blur(x, sigma=amount), x, axis=1)

        return augment(image.gpu()), augment(image)

    for on_gpu, on_cpu in build(define, 4, address=gpu_daemon.address):
        for a, b in zip(on_gpu.as_cpu(), on_cpu, strict=True):
            np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize(
    ("operator", "arrays", "arguments", "message"),
    [
        (fn.hsv, [PHOTO[..., :2]], {}, "expected 3 channels on the last axis"),
        (fn.hue, [PHOTO[:3, :, :3]], {"layout": "CHW"}, "with layout CHW"),
        (fn.brightness, [PHOTO], {"brightness": 1e30}, "brightness"),
        (fn.gaussian_blur, [PHOTO], {}, "needs sigma or window_size"),
        (fn.gaussian_blur, [PHOTO], {"window_size": 4}, "must be odd"),
        (fn.gaussian_blur, [PHOTO], {"sigma": [1, 1]}, "2 values for 3 axes"),
        (fn.gaussian_blur, [PHOTO], {"sigma": 1, "layout": "HCW"}, "expected 1 to 3 axes"),
        (fn.cat, [PHOTO, PHOTO[:, 1:]], {}, "may differ only on axis 0"),
        (fn.cat, [PHOTO, PHOTO.astype(np.int8)], {}, "uint8 and int8"),
        (fn.cat, [PHOTO], {"axis": 3}, "the result has 3 axes"),
        (fn.stack, [PHOTO, PHOTO[0]], {}, "all must be equal"),
    ],
)
def test_mistakes_are_named(operator, arrays, arguments, message):
    with pytest.raises(feedline.Error, match=message):
        run(operator, *arrays, **arguments)
