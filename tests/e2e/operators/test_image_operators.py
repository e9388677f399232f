import numpy as np
import pytest
from PIL import Image

import feedline
from feedline import fn, types
from harness import build, difference, picture, public_data, sample

PHOTO = np.asarray(picture(75, 100))


def resized(image, **arguments):
    return sample(lambda: fn.resize(image, **arguments))


@pytest.mark.parametrize("size", [(30, 41), (160, 130), (20, 300)])
@pytest.mark.parametrize(
    ("ours", "pillows"),
    [
        (types.INTERP_LINEAR, Image.Resampling.BILINEAR),
        (types.INTERP_TRIANGULAR, Image.Resampling.BILINEAR),
        (types.INTERP_CUBIC, Image.Resampling.BICUBIC),
        (types.INTERP_LANCZOS3, Image.Resampling.LANCZOS),
    ],
)
def test_resize_matches_pillow_away_from_the_border(size, ours, pillows):
    image = PHOTO // 2 + 64  # Leaves room for overshoot, which each would clip at another step.
    expected = np.asarray(Image.fromarray(image).resize(size[::-1], pillows))
    # At the border, DALI and we repeat the edge pixel, and Pillow leaves out the missing ones.
    error = difference(resized(image, size=size, interp_type=ours), expected)[6:-6, 8:-8]
    assert error.max() <= 2
    assert error.mean() < 0.35


def test_nearest_takes_the_pixel_under_each_centre():
    rows, columns = (np.arange(30) + 0.5) * 2.5, (np.arange(200) + 0.5) / 2
    expected = PHOTO[rows.astype(int)][:, columns.astype(int)]
    np.testing.assert_array_equal(resized(PHOTO, size=[30, 200], interp_type="nearest"), expected)


# The expected values of the next two tests were observed in DALI 1.53.
@pytest.mark.parametrize(
    ("arguments", "shape"),
    [
        ({"resize_x": 100}, (75, 100)),
        ({"resize_x": 100, "mode": "stretch"}, (375, 100)),
        ({"size": [100, 0]}, (100, 133)),
        ({"size": 256, "mode": "not_smaller"}, (256, 341)),
        ({"size": 256, "mode": "not_larger"}, (192, 256)),
        ({"resize_longer": 256}, (192, 256)),
        ({"resize_shorter": 256, "max_size": 300}, (225, 300)),
        ({"resize_x": 400, "max_size": 200}, (200, 200)),
        ({"resize_x": 400, "resize_y": 100, "max_size": 200}, (100, 200)),
        ({"resize_y": 100, "mode": "not_larger"}, (100, 133)),
        ({"size": [100.5, 0.2]}, (101, 1)),
        ({"size": [0, 0]}, (375, 500)),
        ({"roi_start": [0, 0], "roi_end": [100, 50], "resize_x": 10}, (20, 10)),
    ],
)
def test_resize_sizes_are_dalis(arguments, shape):
    def define():
        return fn.resize(types.Constant(0, types.UINT8, shape=[375, 500]), **arguments)

    assert sample(define).shape == shape


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"resize_x": 7.4}, [1.408, 4.077, 6.834, 9.5, 12.166, 14.923, 17.592]),
        (
            {"resize_x": 7.4, "subpixel_scale": False},
            [1.061, 3.816, 6.658, 9.5, 12.342, 15.184, 17.939],
        ),
        ({"resize_x": -5}, [17.344, 13.5, 9.5, 5.5, 1.656]),
        ({"resize_x": 5, "roi_start": [0, 4], "roi_end": [4, 14]}, [4.5, 6.5, 8.5, 10.5, 12.5]),
    ],
)
def test_resize_values_are_dalis(arguments, expected):
    ramp = np.tile(np.arange(20, dtype=np.float32), (4, 1))
    np.testing.assert_allclose(resized(ramp, resize_y=4, **arguments)[0], expected, atol=2e-3)


def test_antialias_and_filters_can_differ_by_direction():
    stripes = np.tile(np.float32([0, 9, 0]), (2, 10))
    assert set(resized(stripes, size=[2, 10], antialias=False)[0]) == {9}
    np.testing.assert_allclose(resized(stripes, size=[2, 10]), 3, atol=1e-5)
    assert set(resized(stripes, size=[2, 10], min_filter="nearest")[0]) == {9}
    assert set(resized(stripes, size=[2, 60], mag_filter="nearest")[0]) == {0, 9}
    assert len(set(resized(stripes, size=[2, 60], min_filter="nearest")[0])) > 2


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
def test_resize_agrees_across_types_and_layouts(dtype):
    exact = resized(PHOTO, size=[40, 50], dtype=types.FLOAT)
    planar = types.Constant(PHOTO.transpose(2, 0, 1).astype(dtype), layout="CHW")
    result = resized(planar, size=[40, 50])
    assert result.dtype == dtype
    assert difference(result.transpose(1, 2, 0), exact).max() <= (0 if dtype == np.float32 else 1)


def test_validation_pipeline_is_close_to_pillows():
    root = public_data("imagenet200")

    def define():
        images = fn.decoders.image(fn.readers.file(file_root=root)[0])
        return fn.resize(images, resize_shorter=256, subpixel_scale=False)

    batch = build(define, 40).run()
    for path, image in zip(batch.paths, batch[0], strict=True):
        expected = Image.open(path).convert("RGB").resize(image.shape[1::-1], Image.BILINEAR)
        assert min(image.shape[:2]) == 256
        assert difference(image, np.asarray(expected)).mean() < 0.35


def test_crop_positions_round_as_dalis():
    def cropped(**arguments):
        return sample(lambda: fn.crop(PHOTO, **arguments))

    np.testing.assert_array_equal(cropped(crop=[10, 11]), PHOTO[33:43, 45:56])
    np.testing.assert_array_equal(cropped(crop=[10, 11], rounding="truncate"), PHOTO[32:42, 44:55])
    np.testing.assert_array_equal(cropped(crop_w=4, crop_pos_x=1), PHOTO[:, 96:])
    np.testing.assert_array_equal(
        cropped(crop=[90, 4], crop_pos_x=0, out_of_bounds_policy="trim_to_shape"), PHOTO[:, :4]
    )
    padded = cropped(crop_w=103, out_of_bounds_policy="pad", fill_values=[1, 2, 3])
    np.testing.assert_array_equal(padded[:, 2:-1], PHOTO)
    assert padded[0, [0, 1, -1]].tolist() == [[1, 2, 3]] * 3


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("mirror", [0, 1])
def test_crop_mirror_normalize_follows_its_formula(dtype, layout, mirror):
    mean, std = np.array([123.7, 116.3, 103.5]), np.array([58.4, 57.1, 57.4])
    result = sample(
        lambda: fn.crop_mirror_normalize(
            PHOTO,
            crop=[41, 52],
            mean=mean,
            std=std,
            scale=2,
            shift=0.5,
            mirror=mirror,
            dtype=dtype,
            output_layout=layout,
        )
    )
    expected = (PHOTO[17:58, 24:76][:, :: -1 if mirror else 1] - mean) / std * 2 + 0.5
    expected = expected.transpose(2, 0, 1) if layout == "CHW" else expected
    assert result.dtype == dtype
    np.testing.assert_allclose(result, expected, rtol=np.finfo(dtype).eps, atol=1e-6)


def test_padding_is_not_normalised_but_is_mirrored():
    result = sample(
        lambda: fn.crop_mirror_normalize(
            np.arange(12, dtype=np.uint8).reshape(1, 4, 3),
            crop=[1, 6],
            crop_pos_x=0,
            out_of_bounds_policy="pad",
            fill_values=7,
            mean=1,
            mirror=True,
            pad_output=True,
        )
    )
    assert result[[0, 3], 0].tolist() == [[7, 7, 8, 5, 2, -1], [7] * 6]


def test_flip_takes_each_samples_own_arguments():
    image = np.arange(24).reshape(2, 4, 3) + 2**60

    def define():
        x, y = fn.random.coin_flip(), fn.random.coin_flip(dtype=types.BOOL)
        return fn.flip(image, horizontal=x, vertical=y), x, y

    flipped, xs, ys = build(define, 32).run()
    assert len({(int(x), int(y)) for x, y in zip(xs, ys, strict=True)}) == 4
    for result, x, y in zip(flipped, xs, ys, strict=True):
        np.testing.assert_array_equal(result, image[:: -1 if y else 1, :: -1 if x else 1])


@pytest.mark.parametrize("dtype", list(types.DALIDataType))
def test_cast_saturates_and_rounds_away_from_zero(dtype):
    values = [-60000, -200, -2.5, -0.25, 0, 0.5, 2.5, 200, 60000]
    kind = types.to_numpy_type(dtype)
    expected = np.array(values)
    if kind.kind in "iu":
        rounded = np.trunc(expected + np.copysign(0.5, expected))
        expected = rounded.clip(np.iinfo(kind).min, np.iinfo(kind).max)
    result = sample(lambda: fn.cast(values, dtype=dtype))
    np.testing.assert_array_equal(result, expected.astype(kind), strict=True)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: fn.resize(PHOTO), "needs one of size"),
        (lambda: fn.resize(PHOTO, size=5, resize_x=5), '"size": cannot be combined'),
        (lambda: fn.resize(PHOTO, size=[1, 2, 3]), "only a volume has one"),
        (lambda: fn.resize(PHOTO, size=1e9), "must be from"),
        (lambda: fn.resize(PHOTO, size=float("nan")), "expected a number, got nan"),
        (lambda: fn.resize(PHOTO, size=100_000), "--memory-limit"),
        (lambda: fn.resize(PHOTO, resize_x=500_000), "too large"),
        (lambda: fn.resize(PHOTO, size=5, mode="fit"), "one of default, stretch"),
        (lambda: fn.resize(PHOTO, size=5, roi_start=[0, 0], roi_end=[1e30, 5]), "far outside"),
        (lambda: fn.resize(PHOTO[:0], size=5), "empty image"),
        (lambda: fn.resize(PHOTO.astype(np.int32), size=5), "got int32"),
        (lambda: fn.resize([1.0, 2.0], size=5), "expected an image"),
        (lambda: fn.resize(PHOTO, size=fn.random.uniform(values=[1e12])), '"size": must be from'),
        (lambda: fn.flip(PHOTO, vertical=fn.random.uniform()), "expected an integer"),
        (lambda: fn.flip(PHOTO, vertical=fn.random.coin_flip(shape=[0])), "got 0 values"),
        (lambda: fn.crop(PHOTO, crop=[76, 5]), "does not fit"),
        (lambda: fn.crop_mirror_normalize(PHOTO, mean=[1, 2]), "2 values for 3 channels"),
        (lambda: fn.crop_mirror_normalize(PHOTO, std=[1, 0, 1]), "must not be zero"),
        (lambda: fn.crop_mirror_normalize(PHOTO, output_layout="WHC"), "output_layout"),
        (lambda: fn.random_resized_crop(PHOTO, size=5, random_area=[1, 0.5]), "lower bound"),
        (lambda: fn.decoders.image(PHOTO), "expected a file's bytes"),
        (lambda: fn.cast(PHOTO, dtype=fn.random.coin_flip()), "must be a constant"),
    ],
)
def test_a_bad_argument_is_explained(define, message):
    with pytest.raises(feedline.Error, match=message):
        sample(define)
