"""feedline.auto_aug: augmentations against Pillow, and the schemes by what they draw."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import feedline
from feedline import fn, types
from feedline.auto_aug import augmentations as a
from feedline.auto_aug import auto_augment, rand_augment, trivial_augment
from feedline.auto_aug.core import Policy, augmentation, select, signed_bin
from harness import build, difference, picture, run_batch

PHOTO = np.asarray(picture(40, 50)) // 4 * 3 + 9


def moved(*matrix):
    return lambda x: x.transform(x.size, Image.AFFINE, matrix, Image.BILINEAR)


@pytest.mark.parametrize(
    ("op", "magnitude", "expected"),
    [
        (a.shear_x, 0.1, moved(1, -0.1, 0, 0, 1, 0)),
        (a.shear_y, -0.1, moved(1, 0, 0, 0.1, 1, 0)),
        (a.translate_x, 0.1, moved(1, 0, -5, 0, 1, 0)),
        (a.translate_y, 0.1, moved(1, 0, 0, 0, 1, -4)),
        (a.translate_y_no_shape, -3, moved(1, 0, 0, 0, 1, 3)),
        (a.rotate, 10, lambda x: x.rotate(10, Image.BILINEAR)),
        (a.brightness, 0.4, lambda x: ImageEnhance.Brightness(x).enhance(1.4)),
        (a.contrast, -0.4, lambda x: ImageEnhance.Contrast(x).enhance(0.6)),
        (a.color, 0.4, lambda x: ImageEnhance.Color(x).enhance(1.4)),
        (a.sharpness, 0.8, lambda x: ImageEnhance.Sharpness(x).enhance(1.8)),
        (a.posterize, 3, lambda x: ImageOps.posterize(x, 3)),
        (a.solarize, 99, lambda x: ImageOps.solarize(x, 99)),
        (a.solarize_add, 30, lambda x: x.point(lambda v: v + 30 * (v < 128))),
        (a.invert, 0, ImageOps.invert),
        (a.auto_contrast, 0, ImageOps.autocontrast),
        (a.identity, 0, lambda x: x),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_augmentations_are_pillows(device, op, magnitude, expected):
    def define(x):
        fixed = op.augmentation(np.float32([0, abs(magnitude)]))
        chosen = signed_bin(1, random_sign=types.Constant(int(magnitude < 0)))
        return fixed(x, magnitude_bin=chosen, shape=x.shape())

    ((result,),) = run_batch(define, [PHOTO], device, "HWC")
    assert result.dtype == np.uint8
    assert difference(result, np.asarray(expected(Image.fromarray(PHOTO))))[8:-8, 8:-8].max() <= 1


@pytest.mark.parametrize(
    "scheme",
    [
        *(
            lambda x, name=name: auto_augment.auto_augment(x, name, max_translate_abs=9)
            for name in ("image_net", "reduced_image_net", "reduced_cifar10", "svhn")
        ),
        lambda x: rand_augment.rand_augment(x, 2, 20, shape=x.shape(), excluded=["rotate"]),
        lambda x: rand_augment.rand_augment(x, 3, 9, monotonic_mag=False, seed=4),
        trivial_augment.trivial_augment_wide,
    ],
)
def test_schemes_give_the_same_on_the_gpu(gpu_daemon, scheme):
    images = [PHOTO[:20, :24]] * 64
    cpu, gpu = (
        np.array(run_batch(scheme, images, device, "HWC", address=gpu_daemon.address)[0])
        for device in ("cpu", "gpu")
    )
    assert cpu.shape == (64, 20, 24, 3)
    assert len({image.tobytes() for image in cpu}) > 15
    assert difference(cpu, gpu).mean() < 0.05


@augmentation(mag_range=(1, 5), randomly_negate=True)
def add(data, amount, unit=1):
    return data + amount * unit


@augmentation
def double(data, _):
    return data * 2


def shares(define, **settings):
    values = build(lambda: define(types.Constant(10.0)), 4000, **settings).run()[0].as_array()
    return {value: np.mean(values == value) for value in set(values.tolist())}


@pytest.mark.parametrize("seed", [None, 0, 7])
def test_each_scheme_draws_as_its_paper_says(seed):
    policy = Policy("own", 5, [[(add, 1, 2), (double, 0.5, None)], [(double, 0.2, None)]])
    assert shares(lambda x: auto_augment.apply_auto_augment(policy, x, seed)) == pytest.approx(
        dict.fromkeys([7, 13, 14, 26], 0.125) | {10: 0.4, 20: 0.1}, abs=0.025
    )
    assert shares(
        lambda x: rand_augment.apply_rand_augment([add, double], x, 2, 0, 5, seed, unit=3)
    ) == pytest.approx(
        dict.fromkeys([10, 14, 26, 17, 23], 0.125) | {4: 0.0625, 16: 0.0625, 40: 0.25}, abs=0.025
    )
    assert shares(
        lambda x: trivial_augment.apply_trivial_augment([add, double], x, 2, seed)
    ) == pytest.approx(dict.fromkeys([5, 9, 11, 15], 0.125) | {20: 0.5}, abs=0.025)


def test_a_users_augmentation_may_branch():
    @augmentation(mag_range=(0, 1), mag_to_param=lambda m: np.int32(m * 10))
    def some(data, parameter):
        if parameter > 4:
            return data + parameter
        return -data

    def define(x):
        row = fn.random.uniform(values=[0, 1, 2], dtype=types.INT32)
        return select([some, some, double], row, data=x, magnitude_bin=row, num_magnitude_bins=3)

    assert shares(define, enable_conditionals=True).keys() == {-10, 15, 20}


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda x: auto_augment.auto_augment(x, "cifar"), "reduced_cifar10"),
        (lambda x: auto_augment.auto_augment(x, max_translate_rel=0.3), "goes with a shape"),
        (lambda x: rand_augment.rand_augment(x, 2, 31), "m must be an integer from 0 to 30"),
        (lambda x: rand_augment.apply_rand_augment([add], x, 1, 1, units=2), "'units'"),
        (lambda x: trivial_augment.trivial_augment_wide(x, excluded=["rotat"]), "'rotate'"),
        (lambda x: trivial_augment.apply_trivial_augment([], x), "no augmentation"),
        (lambda x: trivial_augment.apply_trivial_augment([a.translate_x], x), "'shape'"),
        (lambda x: add(x, magnitude_bin=1), "num_magnitude_bins"),
        (lambda x: add(x, num_magnitude_bins=3), "magnitude_bin of add"),
        (lambda x: Policy("", 5, [[(add, 1.5, 0)]]), "probability of add"),
        (lambda x: Policy("", 5, [(add, 1, 0)]), "a step is"),
        (lambda x: augmentation(lambda data: data), "a parameter"),
    ],
)
def test_mistakes_are_explained(define, message):
    with pytest.raises(feedline.GraphError, match=message):
        shares(define)
