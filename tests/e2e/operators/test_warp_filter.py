"""warp_affine, rotate, transforms.* and filter against numpy and Pillow, on both devices."""

import numpy as np
import pytest
from PIL import Image

import feedline
from feedline import fn, types
from harness import assert_same, difference, noise, picture, run, run_batch, sample

PHOTO = np.asarray(picture(37, 50))


def test_an_affine_warp_is_pillows(device):
    matrix = [0.5, 0.11, 3, -0.07, 0.6, 8]  # It stays inside.
    result = run(fn.warp_affine, PHOTO, matrix=matrix, size=[30, 60], device=device)
    expected = Image.fromarray(PHOTO).transform((60, 30), Image.AFFINE, matrix, Image.BILINEAR)
    assert difference(result, np.asarray(expected)).max() <= 1  # Pillow rounds down.


def test_what_lies_outside_is_the_fill_or_the_edge(device):
    def shifted(**options):
        move = {"matrix": [1, 0, 3, 0, 1, -2], "inverse_map": False}
        return run(fn.warp_affine, PHOTO, device=device, **move, **options)

    room = [(0, 2), (3, 0), (0, 0)]
    assert_same(shifted(), np.pad(PHOTO, room, "edge")[2:, :50])
    assert_same(shifted(fill_value=7), np.pad(PHOTO, room, constant_values=7)[2:, :50])
    assert shifted(fill_value=-1, dtype=types.FLOAT)[0, 0, 0] == -1


def test_each_sample_turns_by_its_own_angle(device):
    images = [PHOTO[: 9 + turns] for turns in range(4)]
    (results,) = run_batch(lambda x: fn.rotate(x, angle=(x.shape()[0] - 9) * 90), images, device)
    for turns, result in enumerate(results):
        assert_same(result, np.rot90(images[turns], turns))


def test_a_rotation_is_pillows(device):
    result = run(fn.rotate, PHOTO, angle=25, keep_size=True, device=device)
    expected = np.asarray(Image.fromarray(PHOTO).rotate(25, Image.BILINEAR))
    assert difference(result, expected)[10:-10, 10:-10].max() <= 1


@pytest.mark.parametrize(("angle", "shape"), [(45, (23, 22)), (135, (22, 23)), (10, (14, 23))])
def test_the_canvas_is_dalis(angle, shape):
    assert run(fn.rotate, noise(10, 21, 1), angle=angle).shape[:2] == shape


def test_a_volume_turns_about_an_axis(device):
    volume = noise(4, 5, 6, 2)
    result = run(fn.rotate, volume, angle=180, axis=[0, 1, 0], layout="DHWC", device=device)
    assert_same(result, volume[::-1, :, ::-1])


def test_transforms_compose_in_order():
    t = fn.transforms
    np.testing.assert_allclose(
        sample(lambda: t.translation(t.scale(scale=[2, 3], center=[1, 1]), offset=[10, 20])),
        [[2, 0, 9], [0, 3, 18]],
    )
    np.testing.assert_allclose(
        sample(lambda: t.combine(t.rotation(angle=90), t.shear(shear=[2, 0]), reverse_order=True)),
        [[0, -1, 0], [1, 2, 0]],
        atol=1e-6,
    )
    np.testing.assert_allclose(
        sample(lambda: t.crop(from_start=[1, 4], from_end=[3, 0])), [[0.5, 0, -0.5], [0, -0.25, 1]]
    )


BORDERS = {
    "reflect_101": "reflect",
    "reflect_1001": "symmetric",
    "wrap": "wrap",
    "clamp": "edge",
    "constant": "constant",
}


@pytest.mark.parametrize("border", BORDERS)
def test_a_filter_is_a_sum_of_shifts(device, border):
    kernel = noise(3, 5, dtype=np.float32) / 999
    images = [PHOTO, PHOTO[:2, :2], PHOTO[:1, :1]]

    def define(x):
        return fn.filter(x, kernel, border=border, anchor=[1, 4], dtype=types.FLOAT)

    for result, x in zip(*run_batch(define, images, device, "HWC"), images, strict=True):
        wide = np.pad(x, [(1, 1), (4, 0), (0, 0)], BORDERS[border])
        windows = np.lib.stride_tricks.sliding_window_view(wide, kernel.shape, (0, 1))
        np.testing.assert_allclose(result, (windows * kernel).sum((3, 4)), rtol=1e-5)


def test_a_filter_of_a_volume_may_leave_out_the_border(device):
    volume = noise(4, 5, 6, dtype=np.float32)
    result = run(fn.filter, volume, np.float32([[[-1]], [[1]]]), mode="valid", device=device)
    assert_same(result, np.diff(volume, axis=0))


@pytest.mark.parametrize(
    ("operator", "arguments", "message"),
    [
        (fn.warp_affine, {}, "needs a matrix"),
        (fn.warp_affine, {"matrix": [0] * 6, "inverse_map": False}, "no inverse"),
        (fn.warp_affine, {"matrix": [1] * 12}, "matrix"),
        (fn.rotate, {"angle": 1, "interp_type": types.INTERP_CUBIC}, "interp_type"),
        (fn.rotate, {"angle": 1, "axis": [1, 0, 0]}, "only a volume has one"),
        (lambda x: fn.filter(x, np.ones((40, 3)), mode="valid"), {}, "does not fit"),
    ],
)
def test_mistakes_are_explained(operator, arguments, message):
    with pytest.raises(feedline.Error, match=message):
        run(operator, PHOTO, layout="HWC", **arguments)
