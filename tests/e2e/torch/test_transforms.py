"""Compiled transforms give what torchvision and timm give, where those draw nothing."""

import random

import PIL
import pytest
from PIL import Image

from harness import noise, picture
from torch_transforms import MEAN, STD, label, natively, timm, torch, v1, v2, worst_error

Mode = v1.InterpolationMode
FILTERS = [Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC, Mode.LANCZOS, Mode.BOX, Mode.HAMMING]
PADDING_MODES = ["constant", "edge", "reflect", "symmetric"]
# The error of a normalized tensor, if its levels differ by one.
LEVEL = 1 / 255 / min(STD)
versions = pytest.mark.parametrize("tv", [v1, v2], ids=["v1", "v2"])


def fixed(value):
    return (value, value)


def exact_steps(tv, draw):
    """Returns steps that draw nothing, and that match to the last bit on a Pillow image."""
    side = lambda: draw.randint(12, 70)  # noqa: E731
    fill = draw.choice([0, 77, (9, 200, 130)])
    border = {"fill": fill, "padding_mode": draw.choice(PADDING_MODES)}
    return [
        tv.Resize(side(), draw.choice(FILTERS)),
        tv.Resize((side(), side()), draw.choice(FILTERS)),
        tv.Resize(30, draw.choice(FILTERS), max_size=draw.randint(31, 50)),
        tv.RandomResizedCrop((side(), side()), scale=(9, 9), interpolation=draw.choice(FILTERS)),
        tv.CenterCrop((side(), side())),
        tv.Pad([draw.randint(-2, 15) for _ in range(draw.choice([1, 2, 4]))], **border),
        tv.RandomHorizontalFlip(1),
        tv.RandomVerticalFlip(1),
        tv.RandomHorizontalFlip(0),
        tv.ColorJitter(brightness=fixed(draw.choice([0, 0.25, 1.625]))),
        tv.ColorJitter(contrast=fixed(draw.choice([0.375, 1.75]))),
        tv.ColorJitter(saturation=fixed(draw.choice([0.125, 2.5]))),
        tv.ColorJitter(hue=fixed(draw.randint(-16, 16) / 32)),
        tv.Grayscale(3),
        tv.RandomGrayscale(1),
        tv.RandomInvert(1),
        tv.RandomPosterize(draw.randint(1, 8), 1),
        tv.RandomSolarize(draw.uniform(0, 255), 1),
        tv.RandomAutocontrast(1),
        tv.RandomEqualize(1),
        tv.RandomAdjustSharpness(draw.uniform(0, 3), 1),
        tv.RandomRotation(fixed(draw.randint(-180, 180)), expand=draw.random() < 0.5, fill=fill),
        tv.RandomRotation(fixed(draw.choice([90, 180, -90])), expand=True),
        tv.RandomRotation(fixed(draw.randint(-40, 40)), center=(5, 11)),
        tv.RandomAffine(fixed(draw.randint(-80, 80)), None, fixed(1.25), (7, 7, -4, -4), fill=fill),
        tv.RandomApply([tv.RandomInvert(1), tv.CenterCrop(side())], 1),
        tv.RandomChoice([tv.RandomInvert(1), tv.Pad(3)], [0, 1]),
    ]


def close_steps(tv, draw):
    """Returns steps that draw nothing, and whose results may be rounded the other way."""
    smooth = {"interpolation": draw.choice(FILTERS[1:3]), "fill": draw.choice([0, (9, 200, 130)])}
    return [
        tv.GaussianBlur((draw.choice([3, 7]), 5), fixed(draw.uniform(0.2, 2))),
        tv.RandomRotation(fixed(draw.randint(-180, 180)), expand=draw.random() < 0.5, **smooth),
        tv.RandomAffine(fixed(draw.randint(-80, 80)), None, fixed(0.75), (9, 9), **smooth),
        tv.RandomAffine(0, shear=(12, 12), center=(0, 0), **smooth),
    ]


def test_each_step_matches_on_pillow_images(device):
    tv = v1 if device == "cpu" else v2  # Both versions become the same operators.
    draw = random.Random(1)
    for step in exact_steps(tv, draw):
        assert worst_error(step, device=device) == 0, step
    for step in close_steps(tv, draw):
        assert worst_error(step, device=device) < 0.1, step


@pytest.mark.parametrize("seed", range(40))
def test_a_random_chain_matches(seed):
    draw = random.Random(seed)
    tv = draw.choice([v1, v2])
    steps = draw.choices(exact_steps(tv, draw), k=draw.randint(2, 6))
    bound = 1e-3
    if draw.random() < 0.4:
        steps.append(draw.choice(close_steps(tv, draw)))
        bound = 0.1
    ending, unit = draw.choice(
        [
            ([], 1),
            ([tv.PILToTensor()], 1),
            ([tv.Grayscale(), tv.RandomEqualize(0), tv.Pad(2, 9)], 1),
            ([v1.ToTensor(), tv.RandomHorizontalFlip(1), tv.Normalize(MEAN, STD)], LEVEL),
            ([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)], LEVEL),
        ]
    )
    chain = tv.Compose([tv.Compose(steps), *ending])
    pictures = [picture(draw.randint(40, 130), draw.randint(40, 130), seed + i) for i in range(3)]
    assert worst_error(chain, pictures) <= bound * unit, chain


@versions
def test_steps_match_on_grey_images(tv):
    draw = random.Random(2)
    for step in exact_steps(tv, draw) + close_steps(tv, draw):
        if not isinstance(getattr(step, "fill", 0), tuple):
            assert worst_error(tv.Compose([tv.Grayscale(), step])) < 0.1, step


@pytest.mark.parametrize("interpolation", FILTERS)
def test_a_resize_has_pillows_bytes_at_any_size(interpolation):
    sizes = [(1, 1), (1, 50), (50, 1), (2, 3), (17, 11), (16, 32), (65, 22), (130, 171)]
    pictures = [Image.fromarray(noise(*size, 3)) for size in sizes]
    for size in [(1, 1), (5, 22), (17, 70), (97, 11)]:
        assert worst_error(v1.Resize(size, interpolation), pictures) == 0


def test_a_resize_follows_the_passes_of_an_older_pillow(monkeypatch):
    monkeypatch.setattr(PIL, "__version__", "11.0.0")
    tall = picture(200, 50)
    expected = tall.resize((40, 200), Image.BICUBIC).resize((40, 30), Image.BICUBIC)
    assert natively(v1.Resize((30, 40), Mode.BICUBIC), [tall])[0].tobytes() == expected.tobytes()


def test_every_colour_gets_pillows_hue():
    colors = Image.fromarray(noise(300, 400, 3))
    dull = Image.fromarray(noise(300, 400, 3) // 8 + noise(300, 400, 1, seed=1) // 2)
    assert worst_error(v1.ColorJitter(hue=fixed(0.125)), [colors, dull]) == 0


@versions
def test_steps_match_on_tensors_of_bytes(tv):
    start = v2.ToImage() if tv is v2 else v1.PILToTensor()
    steps = [
        tv.Resize(33),
        tv.Resize((80, 31), Mode.BICUBIC),
        tv.Resize(21, antialias=False),
        tv.RandomResizedCrop(30, scale=(9, 9)),
        tv.CenterCrop((50, 45)),
        *(tv.Pad([3, 1, 0, 6], 40, mode) for mode in PADDING_MODES),
        tv.RandomHorizontalFlip(1),
        tv.ColorJitter(brightness=fixed(1.3)),
        tv.ColorJitter(contrast=fixed(0.63)),
        tv.ColorJitter(saturation=fixed(1.37)),
        tv.ColorJitter(hue=fixed(-0.21)),
        tv.Grayscale(),
        tv.RandomGrayscale(1),
        tv.RandomPosterize(3, 1),
        tv.RandomSolarize(100, 1),
        tv.RandomAutocontrast(1),
        tv.RandomEqualize(1),
        tv.RandomAdjustSharpness(1.83, 1),
        tv.GaussianBlur(5, 1.1),
        tv.RandomRotation(fixed(33)),
        tv.RandomRotation(fixed(-17), Mode.BILINEAR, center=(9, 4), fill=150),
        tv.RandomAffine(fixed(10), None, fixed(0.8), (9, 9), Mode.BILINEAR, fill=(9, 200, 130)),
        tv.RandomPerspective(0, 1),
        tv.ToPILImage(),
    ]
    for step in steps:
        assert worst_error(tv.Compose([start, step])) < 0.35, step


@versions
def test_steps_match_on_tensors_of_floats(tv):
    for steps in [
        [tv.Resize(33), tv.CenterCrop(40), tv.Normalize(MEAN, STD)],
        [tv.Pad(3, 1.0), tv.GaussianBlur(5, 1.0), tv.Normalize([0.5], [0.225])],
        [tv.Normalize(MEAN, STD), tv.Pad(3, padding_mode="edge"), tv.RandomVerticalFlip(1)],
        [tv.Normalize(MEAN, STD), tv.RandomErasing(0), tv.RandomHorizontalFlip(1)],
        [tv.RandomErasing(0), tv.Normalize(MEAN, STD), tv.Normalize([0.5], [2])],
        [tv.Normalize(MEAN, STD), tv.ConvertImageDtype(torch.float16)],
    ]:
        assert worst_error(tv.Compose([v1.ToTensor(), *steps])) < 0.35 * LEVEL, steps


@pytest.mark.parametrize(
    "steps",
    [
        [v2.Identity(), torch.nn.Identity(), v2.ToDtype(torch.float32), v2.RGB()],
        [v2.Grayscale(), v2.RGB(), v2.Resize(None, max_size=50)],
        [v2.PILToTensor(), v2.ToDtype(torch.float32)],
        [v2.ToImage(), v2.ToDtype({"others": torch.float16}, scale=True), v2.ToPureTensor()],
        [v1.Grayscale(), v1.ToTensor(), torch.nn.Sequential(v1.Normalize(0.5, 0.25))],
        [v1.PILToTensor(), v1.ConvertImageDtype(torch.float32), v2.ToImage()],
        [timm.transforms.ToNumpy()],
        [timm.transforms.ToTensor(), timm.transforms.MaybeToTensor()],
    ],
    ids=label,
)
def test_conversions_give_the_same_kind_of_object(steps):
    assert worst_error(v1.Compose(steps)) < 3e-4


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"interpolation": "bicubic", "crop_pct": 0.95},
        {"crop_mode": "squash", "crop_border_pixels": 3},
        {"crop_mode": "border"},
        {"input_size": (3, 24, 40)},
        {"use_prefetcher": True},
        {"is_training": True, "no_aug": True, "normalize": False},
    ],
    ids=str,
)
def test_timms_evaluation_matches(settings):
    assert worst_error(timm.create_transform(**{"input_size": 32} | settings)) < 1e-6
