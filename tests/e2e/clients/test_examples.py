"""The examples of the public workloads, on both devices.

Each runs as a program, which prints its shapes. Then its random draws are fixed or observed, so
that its values can be compared with those of numpy and Pillow.
"""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

import references
from feedline import DataNode, fn, pipeline_def, types
from harness import EMULATOR, REAL_GPU, ROOT, assert_same, difference, epoch, picture, pillow
from references import levels, resized, to_bytes

sys.path.append(str(ROOT / "examples"))
import blend
import conditional
import efficientnet
import inference
import make_datasets
import modern_recipe
import multi_crop
import nnunet
import resnet
import segmentation
import speech
import ssd


@pytest.fixture(scope="module")
def data(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(dataset / "class0", folder / "images/class0")
    assert example("make_datasets", folder, "images", "--scans=0", "--sounds=3") == []
    make_datasets.make_scans(folder / "scans", 24, (20, 24, 22))
    return folder


def example(name, folder, *arguments):
    env = os.environ | ({} if REAL_GPU else {"LD_LIBRARY_PATH": str(EMULATOR.parent)})
    command = [sys.executable, ROOT / f"examples/{name}.py", *arguments]
    return subprocess.check_output(command, cwd=folder, env=env, text=True).splitlines()


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("efficientnet images", "(3, 224, 224) (1,)"),
        ("efficientnet images --scheme rand", "(3, 224, 224) (1,)"),
        ("efficientnet images --scheme trivial", "(3, 224, 224) (1,)"),
        ("multi_crop images", "(8, 2, 3, 224, 224) (8, 6, 3, 96, 96)"),
        ("ssd images coco.json", "(3, 300, 300) (8732, 4) (8732,)"),
        ("segmentation images masks", "(3, 480, 480) (480, 480)"),
        ("nnunet scans --side 16", "(4, 16, 16, 16) (1, 16, 16, 16)"),
        ("modern_recipe images --classes 7", "(3, 176, 176) (7,)"),
    ],
)
def test_an_epoch_has_the_stated_shapes(data, device, command, line):
    name, *arguments = command.split()
    where = "mixed" if device == "gpu" and "images" in arguments else device
    assert set(example(name, data, *arguments, "--device", where)) == {line}


def test_speech_is_padded_to_its_longest(data, device):
    (line,) = example("speech", data, "speech", "--device", device)
    *shape, a, b, c = (int(word.strip("()[],")) for word in line.split())
    assert shape == [3, 80, -(-max(a, b, c) // 16) * 16]
    assert min(a, b, c) > 600


@pytest.mark.parametrize("graph", [[], ["--graph", ROOT / "tests/samples/inference.dali"]])
def test_requests_may_have_any_size(data, dataset, graph):
    sizes = [int(line[1:].split(",")[0]) for line in example("inference", data, dataset, *graph)]
    assert sum(sizes) == 22
    assert len(set(sizes)) > 1


def test_a_palette_mask_keeps_its_classes(tmp_path):
    """As in PASCAL VOC, whose classes 1, 2 and 3 are dark red, green and yellow."""
    mask = Image.fromarray(np.tile(np.arange(4, dtype=np.uint8), (40, 10)))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
    mask.save(tmp_path / "a.png")
    (found,) = epoch(segmentation.pairs(str(tmp_path), str(tmp_path)), 1)
    assert set(np.unique(found)) - {segmentation.IGNORED} == {0, 1, 2, 3}


def test_a_mask_stays_on_its_image(data):
    """With the masks as the images too, the two outputs show the same."""
    masks = str(data / "masks")
    images, labels = (epoch(segmentation.pairs(masks, masks), output) for output in (0, 1))
    for image, mask in zip(images, labels, strict=True):
        inside = mask != segmentation.IGNORED
        assert np.mean(np.abs(image[0] * 58.395 + 123.675 - mask)[inside] < 1) > 0.85
        assert not image[:, ~inside].any()


@pytest.fixture
def fix_draws(monkeypatch):
    """Returns a function that replaces the random operators with constants.

    heads: The probabilities whose coins give 1. A coin also gives 1 if a node is its probability.
    fraction: Where a uniform draw lies in its range. It is also the result of a beta draw.
    index: Which of its values a uniform draw gives. A normal draw gives its deviation.
    """

    def fix(heads=(), fraction=0.75, index=0):
        def coin_flip(probability=0.5, dtype=types.INT32, **_):
            is_heads = isinstance(probability, DataNode) or probability in heads
            return types.Constant(int(is_heads), dtype)

        def uniform(range=None, values=None, shape=None, **_):
            value = values[index] if values else range[0] + fraction * (range[1] - range[0])
            return types.Constant(value, shape=shape)

        monkeypatch.setattr(fn.random, "coin_flip", coin_flip)
        monkeypatch.setattr(fn.random, "uniform", uniform)
        monkeypatch.setattr(fn.random, "normal", lambda _, stddev: stddev)
        monkeypatch.setattr(fn.random, "beta", lambda **_: types.Constant(fraction))
        # The random crop of a square picture is then the whole picture.
        for family, name in ((fn, "random_resized_crop"), (fn.decoders, "image_random_crop")):
            monkeypatch.setattr(family, name, uncropped(getattr(family, name)))

    return fix


def uncropped(operator):
    whole = {"random_area": [1, 1], "random_aspect_ratio": [1, 1]}
    return lambda *inputs, **arguments: operator(*inputs, **arguments | whole)


@pytest.fixture
def observe(monkeypatch):
    """Returns a function that gives a list, which receives the outputs of the named operator."""

    def start(name):
        operator, nodes = getattr(fn, name), []

        def observed(*inputs, **arguments):
            result = operator(*inputs, **arguments)
            nodes.extend(result if isinstance(result, tuple) else [result])
            return result

        monkeypatch.setattr(fn, name, observed)
        return nodes

    return start


@pytest.fixture
def decoder(device):
    return "mixed" if device == "gpu" else "cpu"


def first_batch(definition, *arguments, also=(), batch_size=1):
    """Returns each sample's index, its outputs, and the values of the nodes in `also`."""
    define = pipeline_def(batch_size=batch_size, enable_conditionals=True)
    batch = define(lambda: (*definition.__wrapped__(*arguments), *also))().run()
    return list(zip(batch.indices, *(output.as_cpu() for output in batch), strict=True))


def save_picture(folder, height, width, label=0):
    """Writes the only JPEG of a class, and returns its pixels."""
    path = folder / f"class{label}/a.jpg"
    path.parent.mkdir(parents=True)
    picture(height, width, label).save(path, quality=95)
    return pillow(path)


def only_sample(pipe):
    return [output.as_cpu().at(0) for output in pipe.run()]


def assert_close(actual, expected, limit=0.5):
    """By default the images may differ by half a level on average, which is rounding."""
    assert difference(actual, expected).mean() < limit


@pytest.mark.parametrize(
    ("scheme", "index", "augment"),
    [
        # This sub-policy solarizes twice from bin 2 of 10, which is 51.2.
        ("auto", 4, lambda x: ImageOps.solarize(ImageOps.solarize(x, 52), 52)),
        # These darken: twice at bin 9 of 30, and once at bin 5.
        ("rand", 5, lambda x: np.asarray(x) * (1 - 0.9 * 9 / 30) ** 2),
        ("trivial", 5, lambda x: np.asarray(x) * (1 - 0.01 - 0.98 * 5 / 30)),
    ],
    ids=["auto", "rand", "trivial"],
)
def test_efficientnet_resizes_flips_and_augments(
    tmp_path, decoder, fix_draws, scheme, index, augment
):
    # Solarizing would turn the resize's rounding errors into large ones.
    factor = 1 if scheme == "auto" else 2
    source = Image.fromarray(save_picture(tmp_path, 224 * factor, 224 * factor))
    fix_draws(heads=[0.5], index=index)
    image, label = only_sample(efficientnet.augmented(tmp_path, decoder, scheme, batch_size=1))
    assert_close(levels(image), np.asarray(augment(ImageOps.mirror(source.reduce(factor)))))
    assert label.tolist() == [0]


@pytest.mark.parametrize("coloured", [True, False], ids=["colour", "grey"])
def test_multi_crop_gives_each_view_its_own_treatment(tmp_path, decoder, fix_draws, coloured):
    source = save_picture(tmp_path, 120, 120)
    fix_draws(heads=[0.8, 0.5] if coloured else [0.2, 1.0])
    large, small = only_sample(multi_crop.views(tmp_path, decoder, batch_size=1))
    assert (len(large), len(small)) == (2, 6)
    for number, view in enumerate([*large, *small]):
        size = 224 if number < 2 else 96
        expected = resized(source, size, size, Image.Resampling.BICUBIC)
        if coloured:
            turned = references.turn_colours(expected, hue=18, saturation=1.1)
            expected = to_bytes(1.2 * (128 + 1.2 * (turned - 128)))[:, ::-1]
        else:
            expected = np.asarray(Image.fromarray(expected).convert("L").convert("RGB"))
        if number >= 2 if coloured else number == 0:
            expected = references.blurred(expected, sigma=1.525, radius=11, axes=[0, 1])
        if number == 1 and not coloured:
            expected = np.where(expected < 128, expected, 255 - expected)
        # Brightness and contrast multiply the rounding errors of the resize by 1.44.
        assert_close(levels(view), expected, limit=0.75 if coloured else 0.5)


def test_ssd_keeps_its_boxes_on_the_cropped_and_mirrored_image(data, decoder, fix_draws, observe):
    coco = json.loads((data / "coco.json").read_text())
    anchors = np.reshape(ssd.anchors(), (-1, 4))
    # The first of SSD300's anchors has the side 21 and the centre (4, 4), and is clipped.
    np.testing.assert_allclose(anchors[0] * 300, [0, 0, 14.5, 14.5])
    fix_draws(heads=[0.5])
    arguments = (data / "images", data / "coco.json", decoder)
    samples = first_batch(ssd.detection, *arguments, also=observe("random_bbox_crop"), batch_size=4)
    assert any((extent < 1).all() for *_, extent, _, _ in samples)

    for index, image, boxes, labels, corner, extent, *_ in samples:
        source = pillow(data / "images" / coco["images"][index]["file_name"])
        size = np.array(source.shape[1::-1])
        (left, top), (right, bottom) = np.rint([corner * size, (corner + extent) * size]).astype(
            int
        )
        turned = references.turn_colours(
            resized(source[top:bottom, left:right], 300, 300), 0.25, 1.25
        )
        assert_close(levels(image), to_bytes(1.0625 * (128 + 1.25 * (turned - 128)))[:, ::-1])

        objects = [each for each in coco["annotations"] if each["image_id"] == index]
        starts, sides = np.reshape([each["bbox"] for each in objects], (-1, 2, 2)).swapaxes(0, 1)
        starts, sides = (starts / size - corner) / extent, sides / size / extent
        is_kept = (np.abs(starts + sides / 2 - 0.5) < 0.5).all(axis=1)
        kept = np.hstack([starts, starts + sides])[is_kept].clip(0, 1)
        kept[:, [0, 2]] = 1 - kept[:, [2, 0]]
        classes = np.array([each["category_id"] for each in objects])[is_kept]
        overlaps = references.overlaps(kept, anchors)
        # An anchor takes the box that overlaps it most. Below 0.5, only a box's best anchor does.
        is_clear = overlaps.max(axis=0) > 0.501
        best = overlaps.argmax(axis=0)[is_clear]
        centred = np.hstack([(kept[:, :2] + kept[:, 2:]) / 2, kept[:, 2:] - kept[:, :2]])
        is_right = (np.abs(boxes[is_clear] - centred[best]) < 1e-5).all(axis=1)
        assert is_clear.any()
        assert np.sum(~is_right | (labels[is_clear] != classes[best])) < len(kept)
        assert np.count_nonzero(labels[overlaps.max(axis=0) < 0.499]) <= len(kept)


@pytest.mark.parametrize(("fraction", "scale"), [(0.75, 5), (0.1, 2)], ids=["cropped", "padded"])
def test_segmentation_scales_crops_and_flips_both_alike(
    tmp_path, decoder, fix_draws, fraction, scale
):
    source = save_picture(tmp_path / "images", 156, 208)
    classes = source[..., 0] // 16
    (tmp_path / "masks").mkdir()
    Image.fromarray(classes).save(tmp_path / "masks/a.png")
    fix_draws(heads=[0.5], fraction=fraction)
    pipe = segmentation.pairs(tmp_path / "images", tmp_path / "masks", decoder, batch_size=1)
    image, mask = only_sample(pipe)

    def window(array, fill):
        top, left = (480 + round(fraction * (side - 480)) for side in array.shape[:2])
        padded = np.pad(array, 480, constant_values=fill)
        return padded[top : top + 480, left : left + 480][:, ::-1]

    assert_same(mask, window(classes.repeat(scale, 0).repeat(scale, 1), 255))
    planes = np.moveaxis(resized(source, 156 * scale, 208 * scale).astype(float), -1, 0)
    assert_close(levels(image), np.dstack(list(map(window, planes, references.MEAN))))


@pytest.mark.parametrize("disturbed", [False, True], ids=["flipped", "disturbed"])
def test_nnunet_takes_one_patch_of_a_scan_and_its_labels(
    data, device, fix_draws, observe, disturbed
):
    fix_draws(heads=[0.15] if disturbed else [0.5], fraction=1 / 6)
    corners = observe("roi_random_crop")
    samples = first_batch(nnunet.patches, data / "scans", device, 16, also=corners, batch_size=2)
    for index, scan, labels, corner in samples:
        patch = (slice(None), *(slice(start, start + 16) for start in corner[1:]))
        x, y = (np.load(data / f"scans/{index:04}_{kind}.npy")[patch] for kind in "xy")
        if disturbed:
            # The middle 12 voxels are zoomed to 16. Noise, blur, gain and contrast follow.
            x = references.enlarged(x[:, 2:14, 2:14, 2:14], 16, axes=[1, 2, 3]) + 0.055
            x = 0.8 * references.blurred(x, sigma=2 / 3, radius=2, axes=[1, 2, 3])
            x = (x * (0.65 + 0.85 / 6)).clip(x.min(), x.max())
            nearest = 2 + ((np.arange(16) + 0.5) * 12 / 16).astype(int)
            y = y[np.ix_([0], nearest, nearest, nearest)]
        else:
            x, y = np.flip(x, [1, 2, 3]), np.flip(y, [1, 2, 3])
        np.testing.assert_allclose(scan, x, atol=1e-3)
        assert_same(labels, y)


@pytest.mark.parametrize("cuts", [False, True], ids=["mixup", "cutmix"])
def test_the_modern_recipe_mixes_images_and_targets_alike(
    tmp_path, decoder, fix_draws, observe, cuts
):
    sources = [save_picture(tmp_path, 200, 200, label) for label in (0, 1)]
    # The coin for CutMix is also the coin for mirroring. The augmentation is the identity.
    fix_draws(heads=[1.0, 0.1, 0.5 * cuts], fraction=0.25, index=13)
    windows = observe("random_crop_generator")
    samples = first_batch(modern_recipe.mixed, tmp_path, 3, decoder, also=windows, batch_size=2)
    erased = {}
    for index, _, _, (top, left), (height, width) in samples:
        erased[index] = resized(sources[index], 176, 176)[:, :: -1 if cuts else 1].astype(float)
        erased[index][top : top + height, left : left + width] = references.MEAN

    # CutMix's square has a quarter of the area, around a point a quarter along each axis.
    weight = np.zeros((176, 176, 1)) if cuts else np.full((176, 176, 1), 0.25)
    weight[:88, :88] = 1 if cuts else 0.25
    smooth = 0.9 * np.eye(3) + 0.1 / 3
    for index, image, target, *_ in samples:
        assert_close(levels(image), (1 - weight) * erased[index] + weight * erased[1 - index])
        np.testing.assert_allclose(target, 0.75 * smooth[index] + 0.25 * smooth[1 - index], 1e-5)


def test_speech_gives_normalized_log_mel_features(tmp_path, device, fix_draws):
    time = np.arange(8000) / 16000
    chirp = np.sin(2 * np.pi * 5000 * time**2) / 3 + np.random.default_rng(0).normal(0, 0.05, 8000)
    soundfile = pytest.importorskip("soundfile", reason="a GPU host need not have it")
    soundfile.write(tmp_path / "a.wav", np.pad(chirp, 4000), 16000)
    fix_draws(fraction=0.5)  # The speed is then 1, and both masks cover the bands 30 to 39.
    logs, frames, _ = only_sample(speech.features(tmp_path, device, batch_size=1))

    sound, _ = soundfile.read(tmp_path / "a.wav")
    energy = np.convolve(sound**2, np.ones(2048))[: len(sound)]
    loud = np.flatnonzero(energy >= energy.max() * 1e-6)
    sound = sound[loud[0] - 2047 : loud[-1] + 1] + 1e-5
    sound = sound - 0.97 * np.r_[sound[0], sound[:-1]]
    mel = references.mel_filters(80, 16000, 512) @ references.power_spectrogram(
        sound, 320, 160, 512
    )
    expected = np.log(mel.clip(1e-20))
    expected = (expected - expected.mean(1, keepdims=True)) / expected.std(1, keepdims=True)
    expected[30:40] = 0
    assert frames == expected.shape[1]
    np.testing.assert_allclose(logs, np.pad(expected, [(0, 0), (0, -frames % 16)]), atol=1e-3)


def test_inference_and_validation_take_the_middle_of_the_resized_image(tmp_path):
    expected = resized(save_picture(tmp_path, 320, 400), 256, 320)[16:240, 48:272]
    served = inference.preprocessing()
    served.feed_input("DALI_INPUT_0", [np.fromfile(tmp_path / "class0/a.jpg", np.uint8)])
    for pipe in (served, resnet.validate(tmp_path)):
        assert_close(levels(only_sample(pipe)[0]), expected)


def test_resnet_resizes_and_mirrors_for_training(tmp_path, decoder, fix_draws):
    source = save_picture(tmp_path, 300, 300)
    fix_draws(heads=[0.5])
    image, _ = only_sample(resnet.train(tmp_path, decoder))
    assert_close(levels(image), resized(source, 224, 224)[:, ::-1])


def test_blend_mixes_an_image_with_its_mirror_image(tmp_path, fix_draws):
    source = save_picture(tmp_path, 224, 224)
    fix_draws(fraction=0.75)
    expected = (0.8 * source + 0.2 * source[:, ::-1]) * [1.1, 1.0, 0.9]
    assert difference(only_sample(blend.blend(tmp_path))[0], expected.clip(16, 240)).max() < 0.501


@pytest.mark.parametrize(
    ("fraction", "treat"),
    [
        (0.2, lambda x: np.dstack([x @ [0.3, 0.6, 0.1]] * 3)),
        (0.5, lambda x: 255 - x[:, ::-1]),
        (0.9, lambda x: x[:, ::-1]),
    ],
    ids=["grey", "inverted", "plain"],
)
def test_conditional_takes_the_branch_that_was_drawn(tmp_path, fix_draws, fraction, treat):
    source = save_picture(tmp_path, 224, 224)
    fix_draws(heads=[0.5], fraction=fraction)
    assert difference(only_sample(conditional.pipeline(tmp_path))[0], treat(source)).max() < 0.501
