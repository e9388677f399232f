"""Resizing, cropping, flipping and normalising on the GPU give the CPU's very bytes."""

import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import assert_devices_agree, assert_same, noise, run_batch

FILTERS = ["nearest", "linear", "cubic", "lanczos3", "triangular", "gaussian"]
FLOATS = [types.FLOAT, types.FLOAT16, types.BFLOAT16]


@pytest.fixture(autouse=True)
def _use_gpu_daemon(gpu_daemon, monkeypatch):
    monkeypatch.setenv("FEEDLINE_ADDRESS", gpu_daemon.address)


def ragged(random, channels, count=3, most=70):
    """Images whose odd sizes leave the next one at any alignment."""
    sizes = random.integers(1, most, (count, 2))
    return [noise(*size, channels, seed=index) for index, size in enumerate(sizes)]


@pytest.mark.parametrize("seed", range(48))
def test_a_resize_and_the_normalisation_after_it(seed):
    random = np.random.default_rng(seed)
    channels = int(random.choice([3, 3, 1, 2]))
    height, width = int(random.integers(1, 30)), int(random.choice([16, 48, 37, 5]))
    resizing = {
        "size": [(height + 3) * random.choice([1, -1]), (width + 5) * random.choice([1, -1])],
        "interp_type": FILTERS[seed % 6],
        "antialias": bool(random.integers(4)),
    }
    normalising = {
        "crop": [height, width],
        "crop_pos_x": random.random(),
        "crop_pos_y": random.random(),
        "mean": [123.675, 116.28, 103.53][:channels],
        "std": [58.395, 57.12, 57.375][:channels],
        "shift": 0.3,
        "dtype": FLOATS[random.integers(3)],
        "output_layout": str(random.choice(["CHW", "HWC"])),
        "pad_output": not random.integers(4),
        "fill_values": 2,
    }

    def operator(x):
        mirror = fn.random.coin_flip(seed=seed)
        return fn.crop_mirror_normalize(fn.resize(x, **resizing), mirror=mirror, **normalising)

    assert_devices_agree(operator, ragged(random, channels))


@pytest.mark.parametrize(
    ("source", "size"),
    [
        ((9, 1500), [3, 224]),  # The input that a tile may draw on sets the tiles' width.
        ((9, 1501), [9, -333]),
        ((3, 100), [10, 600]),  # The number of threads sets it.
        ((2, 4000), [2, 40]),  # Tiles are narrower than 16 pixels.
        ((2, 4000), [2, 20]),  # The filter is too wide for the tuned kernel.
        ((2, 4000), [2, 3]),  # It is too wide for integers.
        ((700, 5), [4, 5]),
        ((1, 1), [9, 9]),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_way_to_divide_an_image_into_tiles(source, size, channels):
    images = [noise(*source, channels, seed=seed) for seed in range(2)]
    assert_devices_agree(lambda x: fn.resize(x, size=size), images)
    assert_devices_agree(
        lambda x: fn.crop_mirror_normalize(fn.resize(x, size=size), mirror=1, pad_output=True),
        images,
    )


@pytest.mark.parametrize("interp_type", ["linear", "lanczos3"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.float32])
@pytest.mark.parametrize("layout", ["HWC", "CHW", "FHWC", "CFHW", "DHWC"])
def test_every_type_and_layout(layout, dtype, interp_type):
    extents = {"F": 2, "D": 5, "H": 19, "W": 33, "C": 3}
    samples = [noise(*(extents[axis] for axis in layout), dtype=dtype)]
    size = [4, 11, 40][-2 - ("D" in layout) :]
    assert_devices_agree(
        lambda x: fn.flip(fn.resize(x, size=size, interp_type=interp_type), vertical=1),
        samples,
        layout,
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_normalising_alone(dtype):
    def operator(x):
        return fn.crop_mirror_normalize(x, mirror=1, mean=[9, 8, 7], std=58.4, dtype=dtype)

    assert_devices_agree(operator, ragged(np.random.default_rng(1), 3, most=300))


def test_a_window_that_reaches_outside_the_resized_image():
    def operator(x):
        resized = fn.resize(x, size=[10, 12])
        return fn.crop_mirror_normalize(resized, crop=14, out_of_bounds_policy="pad", fill_values=3)

    assert_devices_agree(operator, ragged(np.random.default_rng(2), 3))


def test_a_resized_image_that_is_used_twice():
    def operator(x):
        resized = fn.resize(x, size=[10, 12])
        return fn.cat(fn.flip(resized), resized)

    assert_devices_agree(operator, ragged(np.random.default_rng(3), 3))


def test_bfloat16_is_the_nearest_to_float32(device):
    def define(x):
        normalized = fn.crop_mirror_normalize(x, mean=116.28, std=57.12, dtype=types.BFLOAT16)
        return fn.cast(normalized, dtype=types.FLOAT)

    image = noise(16, 64, 3)
    exact = (image.transpose(2, 0, 1) - np.float32(116.28)) * np.float32(1 / np.float32(57.12))
    fraction, exponent = np.frexp(exact)
    nearest = np.ldexp(np.rint(fraction * 256) / 256, exponent)  # It has eight significant bits.
    assert_same(run_batch(define, [image], device, "HWC")[0][0], nearest)


@pytest.mark.parametrize(
    ("images", "crop", "culprit"), [([noise(0, 4, 3)], 2, "shrink"), ([noise(4, 4, 3)], 9, "cut")]
)
def test_a_fused_operators_error_names_the_part_that_has_it(images, crop, culprit):
    def define(x):
        return fn.crop_mirror_normalize(fn.resize(x, size=5, name="shrink"), crop=crop, name="cut")

    with pytest.raises(feedline.Error, match=f'"{culprit}"') as raised:
        run_batch(define, images, "gpu", "HWC")
    assert ('"shrink"' in str(raised.value)) != ('"cut"' in str(raised.value))
