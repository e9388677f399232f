"""Compiled transforms draw from the distributions that torchvision and timm draw from."""

import collections

import numpy as np
import pytest
from PIL import Image

from harness import assert_same, picture, run_batch
from torch_transforms import (
    MEAN,
    PICTURES,
    STD,
    compiled_node,
    label,
    native_draws,
    python_draws,
    timm,
    torch,
    v1,
    v2,
)

Mode = v1.InterpolationMode
policies = timm.auto_augment
SMALL = picture(18, 26, 4)
# Red tells a pixel's column and green its row, so the colours of a result tell where it came from.
_rows, _columns = np.mgrid[:20, :30]
MAP = Image.fromarray(np.uint8(np.dstack([8 * _columns + 9, 12 * _rows + 9, 0 * _rows + 200])))
DRAWS = 400


def features(array):
    """Returns numbers that tell the shape, colours and geometry of a result."""
    planes = np.moveaxis(array, -1, 0) if array.shape[-1] <= 3 else array
    planes = planes.astype(np.float64)
    _, height, width = planes.shape
    spots = planes[:, [0, -1, height // 2, height // 4], [0, -1, width // 2, -width // 4]]
    edges = [np.abs(np.diff(planes, axis=axis)).mean() for axis in (1, 2)]
    return [height, width, *planes.mean((1, 2)), *planes.std((1, 2)), *spots.flat, *edges]


def largest_gap(ours, theirs):
    """Returns Kolmogorov and Smirnov's statistic, but forgives the rounding of a value."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    slack = 0.002 * max(np.ptp(theirs), 0.01)
    return max(
        (np.arange(1, len(a) + 1) / len(a) - np.searchsorted(b, a + slack, "right") / len(b)).max()
        for a, b in ((ours, theirs), (theirs, ours))
    )


def gap_between(compiled, reference, image):
    ours = np.array([features(x) for x in native_draws(compiled, image, 2 * DRAWS)])
    theirs = np.array([features(x) for x in python_draws(reference, image, DRAWS)])
    return max(map(largest_gap, ours.T, theirs.T))


# Equal distributions exceed this for a feature about once in 30,000 times.
MOST_BY_CHANCE = 2.35 * (1.5 / DRAWS) ** 0.5


def geometric(tv):
    return [
        tv.RandomResizedCrop((8, 9)),
        tv.RandomResizedCrop(8, scale=(0.7, 1), ratio=(0.5, 1.2)),
        tv.RandomCrop((10, 12), padding=(1, 5, 9, 0), fill=99),
        tv.RandomCrop((33, 25), padding=2, pad_if_needed=True, padding_mode="reflect"),
        tv.RandomRotation((-10, 50), expand=True),
        tv.RandomAffine((0, 30), (0.3, 0.1), (0.6, 1.1), (-5, 20, 0, 30), Mode.BILINEAR),
        tv.RandomPerspective(0.6, 0.7),
    ]


def timm_recipe(**settings):
    return timm.create_transform(12, is_training=True, **settings)


@pytest.mark.parametrize(
    "transform",
    [
        *geometric(v1),
        *geometric(v2),
        v1.Compose([v1.ToTensor(), v1.RandomErasing(0.8, value="random")]),
        v2.RandomErasing(0.9, (0.1, 0.6), (1, 4), (1, 2, 3)),
        timm_recipe(interpolation="random", vflip=0.2, color_jitter=None),
        timm_recipe(train_crop_mode="rkrc", color_jitter=None),
        timm_recipe(train_crop_mode="rkrr", color_jitter=None, scale=(0.4, 2)),
        timm.transforms.ResizeKeepRatio(20, 0.3, "bicubic", 0.7, (0.5, 1), False, 0.6, (0.5, 1.2)),
        *(
            v1.Compose([v1.ToTensor(), timm.random_erasing.RandomErasing(**settings, device="cpu")])
            for settings in [
                {"probability": 0.9},
                {"probability": 1, "mode": "rand", "max_count": 3},
                {"probability": 0.7, "mode": "pixel", "min_count": 2},
            ]
        ),
    ],
    ids=label,
)
def test_geometry_is_drawn_alike(transform):
    assert gap_between(transform, transform, MAP) < MOST_BY_CHANCE


@pytest.mark.parametrize(
    "transform",
    [
        v1.ColorJitter(0.6, 0.8, 0.7, 0.2),
        v2.ColorJitter((1, 3), hue=(0, 0.3)),
        v1.RandomApply([v1.GaussianBlur(5, (0.3, 2))], 0.7),
        v2.Compose([v2.ToImage(), v2.TrivialAugmentWide(interpolation=Mode.BILINEAR)]),
        v2.Compose([v2.ToImage(), v2.RandAugment(fill=100)]),
        v1.AugMix(8, 2, 1, fill=[200]),
        v2.AugMix(5, 2, alpha=0.5, all_ops=False),
        timm_recipe(auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"),
        timm_recipe(color_jitter_prob=0.5, grayscale_prob=0.3, use_prefetcher=True),
        *(
            policies.rand_augment_transform(config, {"translate_const": 9})
            for config in ["rand-m6-mstd4-n3-p0.9", "rand-m15-mmax20-mstd101-inc1", "rand-n3-t3aw"]
        ),
        *map(policies.auto_augment_transform, ["originalr-mstd2", "3a"]),
        *map(policies.augment_and_mix_transform, ["augmix-m7", "augmix-m9-w2-d2-a3-b1"]),
    ],
    ids=label,
)
def test_colours_are_drawn_alike(transform):
    assert gap_between(transform, transform, SMALL) < MOST_BY_CHANCE


def test_the_comparison_notices_a_slightly_wrong_range():
    narrower = v1.RandomResizedCrop(8, scale=(0.25, 1))
    assert gap_between(narrower, v1.RandomResizedCrop(8), MAP) > MOST_BY_CHANCE


@pytest.mark.parametrize(
    "transform",
    [
        transform
        for tv in (v1, v2)
        for transform in [
            tv.RandAugment(1, 17, fill=(1, 2, 3)),
            tv.TrivialAugmentWide(3),
            tv.AutoAugment(
                v1.AutoAugmentPolicy.SVHN if tv is v1 else v1.AutoAugmentPolicy.IMAGENET
            ),
            tv.RandomChoice(
                [tv.Pad(1), tv.RandomInvert(0.2), tv.RandomHorizontalFlip()], [1, 5, 3]
            ),
            tv.RandomCrop((16, 25)),
            tv.ColorJitter((1.5, 1.5), (2, 2), (0.25, 0.25)),
            tv.Compose(
                [
                    tv.RandomHorizontalFlip(0.3),
                    tv.RandomApply([tv.RandomRotation((9, 9)), tv.RandomHorizontalFlip()], 0.4),
                    tv.RandomHorizontalFlip(0.2),
                    tv.RandomSolarize(99),
                    tv.RandomHorizontalFlip(0.1),
                    tv.PILToTensor(),
                ]
            ),
        ]
    ],
    ids=label,
)
def test_a_choice_among_few_results_gives_the_same_ones_as_often(transform):
    ours = collections.Counter(x.tobytes() for x in native_draws(transform, SMALL, DRAWS))
    theirs = collections.Counter(x.tobytes() for x in python_draws(transform, SMALL, DRAWS))
    results = ours.keys() | theirs.keys()
    for result in results:
        assert abs(ours[result] - theirs[result]) < 3.6 * (ours[result] + theirs[result]) ** 0.5
    # Only results that are rare may be missing on one side.
    assert sum(ours[x] for x in results if not theirs[x]) <= len(results) // 2


@pytest.mark.parametrize("name", sorted(policies.NAME_TO_OP.keys() - {"GaussianBlurRand"}))
def test_each_of_timms_operations_gives_its_results(name):
    for level, resample in [(2.5, Image.BILINEAR), (9, Image.BICUBIC), (14, Image.NEAREST)]:
        settings = {"translate_const": 13, "interpolation": resample, "magnitude_max": 12}
        op = policies.AugmentOp(name, 1, level, settings)
        ours, theirs = (
            np.int16(draws(op, PICTURES[0], 12)) for draws in (native_draws, python_draws)
        )
        errors = np.abs(ours[:, None] - theirs).mean((2, 3, 4))
        assert max(errors.min(0).max(), errors.min(1).max()) < 0.05


def test_a_perspective_has_the_pixels_of_torchvisions():
    # At this size, each corner either stays or moves inward by one pixel along x.
    image = picture(7, 12)
    transform = v1.RandomPerspective(0.25, 1)
    ours, theirs = (
        np.int16(draws(transform, image, 150)) for draws in (native_draws, python_draws)
    )
    errors = np.abs(ours[:, None] - theirs).mean((2, 3, 4))
    # If no corner moves, the rounding errors of torchvision's solver lower half the values by one.
    assert max(errors.min(0).max(), errors.min(1).max()) < 0.5
    assert np.median(errors.min(0)) < 0.02


@pytest.mark.parametrize(
    "transform",
    [
        timm_recipe(auto_augment="rand-m9-n4-p1-mstd3", re_prob=0.7, re_mode="pixel", re_count=2),
        timm_recipe(auto_augment="3a", train_crop_mode="rkrr", interpolation="random"),
        timm_recipe(auto_augment="augmix-m5"),
        v2.Compose(
            [
                v2.RandomPerspective(),
                v2.ToImage(),
                v2.ColorJitter(0.4, 0.4, 0.4, 0.2),
                v2.TrivialAugmentWide(interpolation=Mode.BILINEAR, fill=70),
                v2.RandomAffine(30, interpolation=Mode.BILINEAR),
                v2.RandomErasing(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(MEAN, STD),
            ]
        ),
    ],
    ids=["rand", "3a", "augmix", "v2"],
)
def test_the_gpu_gives_the_values_of_the_cpu(transform, daemon, gpu_daemon):
    def results(device, address):
        arrays = [np.asarray(image) for image in PICTURES] * 6
        define = lambda x: compiled_node(transform, x)  # noqa: E731
        return run_batch(define, arrays, device, "HWC", address=address, seed=3)[0]

    on_gpu, on_cpu = results("gpu", gpu_daemon.address), results("cpu", daemon.address)
    for actual, expected in zip(on_gpu, on_cpu, strict=True):
        assert_same(actual, expected)
