"""Reductions, normalize and equalize against numpy and Pillow, on both devices."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline
from feedline import fn, types
from harness import assert_same, difference, noise, picture, run, run_batch

SHAPES = [(5, 7, 3), (1, 1, 1), (130, 3, 450), (2, 900, 3)]
AXES = [None, [0], [1], [2], [0, 1], [0, 2], [1, 2]]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("axes", AXES, ids=str)
def test_reductions_are_numpys(device, dtype, axes):
    samples = [noise(*shape, dtype=dtype) - dtype(9) for shape in SHAPES]
    r, over = fn.reductions, {"axes": axes, "keep_dims": True}

    def define(x):
        spread = [f(x, r.mean(x, **over), **over) for f in (r.variance, r.std_dev)]
        return *(f(x, **over) for f in (r.min, r.max, r.sum, r.mean, r.mean_square, r.rms)), *spread

    for x, *results in zip(samples, *run_batch(define, samples, device), strict=True):
        same = {"axis": axes and tuple(axes), "keepdims": True}
        for result, exact in zip(results, (x.min, x.max, x.sum), strict=False):
            assert_same(result, exact(**same))
        x = x.astype(float)
        squares = (x * x).mean(**same)
        expected = [x.mean(**same), squares, squares**0.5, x.var(**same), x.std(**same)]
        np.testing.assert_allclose(results[3:], expected, rtol=1e-5, atol=1e-6)


def test_sums_are_exact_and_nan_spreads(device):
    r = fn.reductions
    assert run(r.sum, np.int64([2**53, 1, 1, 1]), device=device) == 2**53 + 3
    assert run(r.sum, np.float32([2**24] + [1] * 1000), device=device) == 2**24 + 1000
    for place in (0, 500, 999):
        values = np.ones(1000, np.float32)
        values[place] = np.nan
        assert np.isnan([run(f, values, device=device) for f in (r.min, r.max, r.mean)]).all()


def test_nothing_has_a_sum_but_no_greatest(device):
    nothing = np.zeros((0, 2), np.float32)
    assert run(fn.reductions.sum, nothing, axes=[0], device=device).tolist() == [0, 0]
    assert np.isnan(run(fn.reductions.mean, nothing, device=device))
    with pytest.raises(feedline.BatchError, match="has no max"):
        run(fn.reductions.max, nothing, device=device)


@pytest.mark.parametrize("axes", AXES, ids=str)
def test_normalize_uses_each_samples_own_statistics(device, axes):
    samples = [noise(*shape) for shape in SHAPES]
    (results,) = run_batch(
        lambda x: fn.normalize(x, axes=axes, epsilon=0.5, scale=2, shift=1), samples, device
    )
    for result, x in zip(results, samples, strict=True):
        same = {"axis": axes and tuple(axes), "keepdims": True}
        expected = 2 * (x - x.mean(**same)) / (x.var(**same) + 0.5) ** 0.5 + 1
        np.testing.assert_allclose(result, expected, atol=1e-4)


def test_normalize_takes_given_statistics(device):
    x, mean = noise(4, 5, 3), np.float32([1, 2, 3])
    result = run(lambda x: fn.normalize(x, mean=types.Constant(mean), stddev=2), x, device=device)
    np.testing.assert_allclose(result, (x - mean) / 2)
    flat = run(fn.normalize, x * 0, shift=7, dtype=types.UINT8, device=device)
    assert_same(flat, x * 0 + 7)


def test_equalize_spreads_each_channel_as_pillow_nearly_does(device):
    photo = np.asarray(picture(300, 400)) // 3 + 20
    flat = np.full((3, 4, 3), 9, np.uint8)
    ((result, same),) = run_batch(fn.equalize, [photo, flat], device, "HWC")
    assert (result.min((0, 1)).tolist(), result.max((0, 1)).tolist()) == ([0] * 3, [255] * 3)
    assert difference(result, np.asarray(ImageOps.equalize(Image.fromarray(photo)))).mean() < 3
    assert_same(result, run(fn.equalize, photo, layout="HWC"))
    assert_same(same, flat)
