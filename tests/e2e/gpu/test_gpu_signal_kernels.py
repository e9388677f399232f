"""Each way in which the GPU splits up a Fourier transform or a reduction, against numpy."""

import itertools

import numpy as np
import pytest

from feedline import fn, types
from harness import assert_same, noise, run, run_batch

pytestmark = pytest.mark.parametrize("device", ["gpu"], indirect=True)


@pytest.mark.parametrize(
    ("length", "nfft"),
    [
        (1, 1),
        (2, 2),
        (400, 400),  # Passes of 4, 2 and 5.
        (320, 512),
        (2916, 2916),  # The most passes.
        (4096, 4096),  # The longest that is packed.
        (441, 441),  # Odd, with passes of 3 and 7.
        (1102, 1102),  # Passes of 19 and 29.
        (101, 101),  # A prime.
        (30, 2053),  # A prime that does not fit in shared memory.
        (257, 257),  # A prime that takes Bluestein's algorithm, with two tiles.
        (1000, 1103),  # The same with a last pass of 2.
        (4099, 4099),  # The same beyond shared memory.
        (10, 2 * 1021),  # A window that is summed directly.
        (6000, 6075),  # An odd number of units.
        (50000, 65536),
    ],
)
def test_a_transform_of_any_size_is_numpys(device, length, nfft):
    step = length // 3 + 1
    frames = 25 if nfft < 2000 else 1  # Enough for a tile that touches neither end of the sound.
    sizes = (frames * step, step // 2 + 1)
    sounds = [np.random.default_rng(size).standard_normal(size, np.float32) for size in sizes]

    def define(x):
        options = {"window_length": length, "nfft": nfft, "window_step": step}
        return fn.spectrogram(x, **options), fn.spectrogram(x, layout="tf", power=1, **options)

    for power, amplitude, x in zip(*run_batch(define, sounds, device), sounds, strict=True):
        wide = np.pad(x, (length // 2, length - length // 2), "reflect")
        windows = np.lib.stride_tricks.sliding_window_view(wide, length)[::step]
        hann = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
        expected = np.abs(np.fft.rfft(windows * hann, nfft))
        np.testing.assert_allclose(amplitude, expected, rtol=0, atol=2e-6 * expected.max())
        np.testing.assert_allclose(power**0.5, expected.T, rtol=0, atol=2e-6 * expected.max())


def test_a_loud_frame_leaves_its_silent_neighbours_silent(device):
    sound = np.zeros(64 * 6, np.float32)
    sound[64:128], sound[200] = 1e6, np.nan
    options = {"window_length": 64, "window_step": 64, "center_windows": False}
    power = run(fn.spectrogram, sound, device=device, **options).T
    assert power[1].any()
    assert np.isnan(power[3]).all()
    assert not power[[0, 2, 4, 5]].any()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int32, np.uint64])
def test_lines_of_any_length_and_spacing_are_reduced(device, dtype):
    shapes = [
        (3, extent, inner)
        for extent, inner in itertools.product((2, 9, 40, 130, 1100), (1, 2, 3, 31, 33))
    ]
    samples = [noise(*shape, dtype=dtype) for shape in [*shapes, (1, 40000, 1), (2, 17, 300)]]

    def define(x):
        r = fn.reductions
        return *(f(x, axes=[1]) for f in (r.min, r.max, r.sum)), fn.normalize(
            x, axes=[1], epsilon=1
        )

    for x, *results, normalized in zip(samples, *run_batch(define, samples, device), strict=True):
        np.testing.assert_array_equal(results, [x.min(1), x.max(1), x.sum(1)])
        x = x.astype(float)
        expected = (x - x.mean(1, keepdims=True)) / (x.var(1, keepdims=True) + 1) ** 0.5
        np.testing.assert_allclose(normalized, expected, atol=1e-5)


@pytest.mark.parametrize("axes", [(0, 2, 4), (1, 3)])
def test_axes_that_lie_apart_take_a_pass_each(device, axes):
    x = noise(3, 4, 70, 5, 2, dtype=np.int16) - np.int16(200)

    def define(x):
        mean = fn.reductions.mean(x, axes=axes)
        return fn.reductions.sum(x, axes=axes), fn.reductions.std_dev(x, mean, axes=axes)

    (total,), (deviation,) = run_batch(define, [x], device)
    assert_same(total, x.sum(axes))
    np.testing.assert_allclose(deviation, x.std(axes), rtol=1e-6)


@pytest.mark.parametrize("dtype", [types.FLOAT, types.FLOAT16, types.INT8])
def test_given_statistics_give_the_cpus_bytes(device, dtype):
    def normalize(x):
        mean, stddev = types.Constant(noise(50, 1, 1) / 3), types.Constant(noise(3) / 7)
        return fn.normalize(x, mean=mean, stddev=stddev, scale=3, shift=0.1, dtype=dtype)

    x = noise(50, 70, 3)
    assert_same(run(normalize, x, device=device), run(normalize, x))
