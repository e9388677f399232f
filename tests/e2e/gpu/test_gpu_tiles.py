"""The cooperative kernels for colour, blur, warp and expressions give the CPU's very bytes.

The images span several tiles, and their odd sizes leave the next sample at any alignment.
"""

import numpy as np
import pytest

import feedline
from feedline import fn, math, types
from harness import assert_devices_agree, noise, picture, run_batch

TYPES = [
    (np.uint8, types.UINT8),
    (np.uint8, types.FLOAT),
    (np.float32, types.FLOAT),
    (np.int16, types.INT16),  # This pair takes the per-item kernels.
]


@pytest.fixture(autouse=True)
def _use_gpu_daemon(gpu_daemon, monkeypatch):
    monkeypatch.setenv("FEEDLINE_ADDRESS", gpu_daemon.address)


def images(channels=3, dtype=np.uint8):
    sizes = [(1, 1), (3, 2), (35, 189), (9, 7)]
    return [noise(*size, channels, dtype=dtype, seed=index) for index, size in enumerate(sizes)]


@pytest.mark.parametrize(("source", "dtype"), TYPES)
def test_colour(source, dtype):
    samples = images(3, source)
    assert_devices_agree(lambda x: fn.color_twist(x, hue=40, contrast=1.7, dtype=dtype), samples)
    assert_devices_agree(lambda x: fn.brightness(x, brightness=1.3, dtype=dtype), samples)


@pytest.mark.parametrize(
    ("channels", "source", "result"), [(3, types.RGB, types.GRAY), (1, types.GRAY, types.YCbCr)]
)
def test_colour_spaces_with_other_numbers_of_channels(channels, source, result):
    assert_devices_agree(
        lambda x: fn.color_space_conversion(x, image_type=source, output_type=result),
        images(channels),
    )


@pytest.mark.parametrize(("channels", "layout"), [(3, "HWC"), (4, "HWC"), (5, "HWC"), (3, "CHW")])
def test_equalize(channels, layout):
    large = np.resize(np.asarray(picture(97, 201)) // 2 + 9, (97, 201, channels))
    samples = [*images(channels), large, np.full((4, 4, channels), 7, np.uint8)]
    if layout == "CHW":
        samples = [np.ascontiguousarray(image.transpose(2, 0, 1)) for image in samples]
    assert_devices_agree(fn.experimental.equalize, samples, layout)


@pytest.mark.parametrize(("source", "dtype"), TYPES)
@pytest.mark.parametrize("window", [[1, 3], [17, 1], [19, 23]])
def test_blur(source, dtype, window):
    assert_devices_agree(
        lambda x: fn.gaussian_blur(x, window_size=window, sigma=4, dtype=dtype), images(3, source)
    )


@pytest.mark.parametrize("window", [[249, 85], [251, 3], [3, 87]])
def test_blur_at_the_limits_of_a_tile_and_beyond(window):
    samples = [noise(2, 10, 100, 3)]
    assert_devices_agree(lambda x: fn.gaussian_blur(x, window_size=window), samples, "FHWC")


@pytest.mark.parametrize(("source", "dtype"), TYPES)
@pytest.mark.parametrize("interp_type", [types.INTERP_NN, types.INTERP_LINEAR])
@pytest.mark.parametrize(
    ("channels", "border"), [(3, {}), (3, {"fill_value": 77}), (2, {"fill_value": 0})]
)
def test_warp(source, dtype, interp_type, channels, border):
    assert_devices_agree(
        lambda x: fn.rotate(x, angle=17, interp_type=interp_type, dtype=dtype, **border),
        images(channels, source),
    )


def test_warp_of_a_sequence():
    assert_devices_agree(lambda x: fn.rotate(x, angle=-100), [noise(3, 40, 35, 3)], "FHWC")


def many_values_at_once(x):
    terms = [x * float(k) for k in range(1, 9)]
    return sum(terms[1:], terms[0]) * math.max(terms[0], terms[7])


@pytest.mark.parametrize(
    "expression",
    [
        lambda x: (x - types.Constant(np.float32([120, 110, 100]))) / 58.4,
        lambda x: x * x[:, 0:1, 0:1] - x[0:1, :, 0:1] + x[0, 0, 0],
        lambda x: (x > 128) * (255 - x) + (x <= 128) * x,
        lambda x: fn.cast(math.clamp(x * 1.5 - 20, 0, 300), dtype=types.UINT8),
        lambda x: fn.cast(x * 0.37, dtype=types.BFLOAT16) * fn.cast(x, dtype=types.BFLOAT16),
        lambda x: (fn.cast(x, dtype=types.INT8) - 100) // (x + 1.0) + ((x ^ 85) & 240) % 7,
        many_values_at_once,
        lambda x: math.floor(math.sin(x * 0.0) + math.cos(x * 0.0) + math.sqrt(x * 1.0)),
    ],
)
def test_expressions(expression):
    assert_devices_agree(expression, images())


def test_a_division_by_zero_in_the_last_tile_blames_its_sample():
    samples = [np.ones(9000, np.uint8), np.uint8([1] * 8999 + [0])]
    with pytest.raises(feedline.Error, match=r"sample 1: .*integer division by zero"):
        run_batch(lambda x: x // x, samples, "gpu")
