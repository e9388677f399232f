"""What the compiler leaves to Python, how it decodes, and transforms in a pipeline's definition."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageFile

import feedline
from feedline import Pipeline, fn, pipeline_def, types
from feedline.v1 import graph_pb2
from harness import assert_same, build, epoch, noise, picture, pillow, run_batch, sample
from torch_transforms import (
    MEAN,
    PICTURES,
    STD,
    as_array,
    compiler,
    mean_error,
    timm,
    torch,
    v1,
    v2,
)

apply, compile_transform, decode = compiler.apply, compiler.compile_transform, compiler.decode
ARRAYS = [np.asarray(image) for image in PICTURES]


def compile_alone(transform):
    with Pipeline(1):
        return compile_transform(transform, types.Constant(ARRAYS[0], layout="HWC"))


class Resize(v1.Resize):
    """This has the name and the base of a class that compiles."""


def altered(step, **attributes):
    vars(step).update(attributes)
    return step


def hooked(step):
    step.register_forward_hook(lambda module, inputs, result: result)
    return step


def with_own_function():
    policy = timm.auto_augment.rand_augment_transform("rand-m5")
    policy.ops[3].aug_fn = lambda image, *args, **kwargs: image
    return policy


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (Resize(9), "not a class that Feedline knows"),
        (lambda image: image, "not a class that Feedline knows"),
        (v2.ElasticTransform(), "not a class that Feedline knows"),
        (altered(v1.Resize(9), forward=abs), "its method forward has been replaced"),
        (altered(v1.RandomCrop(9), get_params=abs), "its method get_params has been replaced"),
        (hooked(v2.Resize(9)), "it has hooks"),
        (hooked(v2.Compose([v2.Resize(9)])), "it has hooks"),
        (v1.Normalize(MEAN, STD), "not compiled for a Pillow image"),
        (v1.Pad(2, fill=300), "fill=300 is not one of"),
        (v2.Pad(2, fill={Image.Image: 3}), "depends on the type"),
        (v1.RandomRotation(float("nan")), "degrees=.* is not supported"),
        (v1.RandomApply([v1.Pad(1), v1.Lambda(abs)]), "holds Lambda"),
        (v1.RandomApply([v1.Grayscale()]), "depends on its draw"),
        (with_own_function(), "Rotate has been replaced"),
    ],
)
def test_python_takes_over_at_the_first_step_that_is_not_known_exactly(step, reason):
    last = v1.ToTensor()
    compiled = compile_alone(v1.Compose([v2.Compose([v1.CenterCrop(20), step]), last]))
    assert compiled.rest == [step, last]
    assert [step.is_native for step in compiled.steps] == [True, False, False]
    assert (compiled.steps[0].name, compiled.steps[0].reason) == ("CenterCrop", "")
    assert re.search(reason, compiled.steps[1].reason)
    assert compiled.steps[2].reason == "it follows a step that runs in Python"


def test_a_method_that_was_replaced_on_the_class_is_noticed(monkeypatch):
    monkeypatch.setattr(v1.CenterCrop, "forward", lambda self, image: image)
    assert compile_alone(v1.CenterCrop(9)).steps[0].reason == "its method forward has been replaced"


@pytest.mark.parametrize(
    "step",
    [
        v1.ColorJitter(0.3),
        v1.RandomRotation(9),
        v1.Resize(9, v1.InterpolationMode.BICUBIC),
        v1.Pad(2, fill=0.123),
        v1.ConvertImageDtype(torch.uint8),
    ],
)
def test_a_step_that_needs_real_floats_is_left_to_python(step):
    assert compile_alone(v1.Compose([v1.ToTensor(), step])).rest == [step]


def test_a_step_that_is_given_up_leaves_no_trace():
    def result(*more):
        def define(images):
            transform = v1.Compose([v1.RandomCrop(20), v1.RandomHorizontalFlip(), *more])
            return compile_transform(transform, images).node, fn.random.coin_flip(shape=[30])

        return run_batch(define, ARRAYS * 3, layout="HWC", seed=1)

    half_known = v1.RandomApply([v1.RandomCrop(9), v1.RandomVerticalFlip(), abs])
    assert all(map(np.array_equal, result(half_known), result()))


@pytest.mark.parametrize(
    "steps",
    [[], [v1.Grayscale()], [v1.ToTensor()], [v2.ToImage()], [timm.transforms.ToNumpy()]],
    ids=["RGB", "L", "tensor", "tv_tensors", "numpy"],
)
def test_a_form_restores_what_python_would_hold(steps):
    transform = v1.Compose(steps)
    form = pickle.loads(pickle.dumps(compile_alone(transform).form))
    ((array,),) = run_batch(
        lambda x: compile_transform(transform, x).node, ARRAYS[:1], layout="HWC"
    )
    expected = transform(PICTURES[0])
    assert mean_error(form.restore(array), expected) < 1e-7
    assert form.is_plain_tensor == (not isinstance(expected, Image.Image))
    if form.is_plain_tensor:
        assert type(torch.utils.data.default_collate([expected])) is torch.Tensor


def test_the_usual_recipe_is_three_operators_and_decodes_like_pillow(dataset, files):
    def pipeline(*steps):
        def define():
            images = decode(fn.readers.file(file_root=dataset)[0])
            return compile_transform(v1.Compose(steps), images).node

        return build(define, len(files))

    ending = [v1.ToTensor(), v1.Normalize(MEAN, STD)]
    graph = pipeline(v1.RandomResizedCrop(32), v1.RandomHorizontalFlip(), *ending).serialize()
    assert [op.type for op in graph_pb2.Pipeline.FromString(graph).operators] == [
        "readers.file",
        "decoders.image",
        "pillow.random_resized_crop",
        "random.coin_flip",
        "crop_mirror_normalize",
    ]
    # In these, each operator computes only what the next one reads.
    for steps in (
        [v1.RandomResizedCrop(32, scale=(9, 9), ratio=(0.5, 0.5))],
        [v1.Resize(50, v1.InterpolationMode.BICUBIC), v1.CenterCrop(21)],
        [v1.Resize((30, 200), v1.InterpolationMode.NEAREST), v1.Pad(0), v1.CenterCrop(9)],
    ):
        for array, path in zip(epoch(pipeline(*steps)), files, strict=True):
            with Image.open(path) as image:
                assert_same(array, as_array(v1.Compose(steps)(image.convert("RGB"))))


def decoded(path):
    return sample(lambda: decode(types.Constant(np.fromfile(path, np.uint8))))


@pytest.mark.parametrize(
    "name",
    [
        "RGB.jpg",
        "L.jpg",
        "CMYK.jpg",
        "RGBA.png",
        "LA.png",
        "P.png",
        "1.png",
        "P.gif",
        "RGBA.webp",
        "RGB.tif",
    ],
)
def test_decoding_gives_what_torchvisions_loader_gives(tmp_path, name):
    image = picture(20, 30)
    mode = name.partition(".")[0]
    if "A" in mode:
        image.putalpha(Image.fromarray(noise(20, 30)))
    turned = Image.Exif()
    turned[0x0112] = 6
    image.convert(mode).save(tmp_path / name, exif=turned)
    loader = sys.modules["torchvision.datasets.folder"].pil_loader
    assert_same(decoded(tmp_path / name), np.asarray(loader(tmp_path / name)))


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_deep_grey_is_clipped_as_in_pillow(tmp_path, name):
    levels = np.uint16([[0, 10, 255, 256, 60_000]])
    Image.fromarray(levels).save(tmp_path / name)
    assert_same(decoded(tmp_path / name), pillow(tmp_path / name))


def test_decoding_follows_pillows_settings(damaged_dataset, monkeypatch):
    path = damaged_dataset / "class0/05.jpg"
    with pytest.raises(feedline.BatchError):
        decoded(path)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.warns(feedline.SampleWarning):
        assert decoded(path).shape == (105, 185, 3)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(feedline.BatchError, match="max_pixels=2000"):
        decoded(path)


def test_no_library_is_imported_before_it_is_needed():
    code = """
import sys, feedline
assert "torch" not in sys.modules
import feedline.torch._transforms
assert not {"torchvision", "timm"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_library_may_be_imported_inside_the_definition(monkeypatch):
    monkeypatch.delitem(sys.modules, v2.Transform.__module__)
    with Pipeline(1):
        monkeypatch.undo()
        assert v2.Resize(9)(fn.external_source(name="images")).operator.type == "pillow.resize"


@pytest.mark.parametrize("tv", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("way", ["apply", "call", "one by one"])
def test_transforms_work_in_a_definition(tv, way, device):
    steps = [tv.Resize(30), tv.RandomHorizontalFlip(1), v1.ToTensor(), tv.Normalize(MEAN, STD)]
    transform = tv.Compose(steps)

    def define(images):
        if way != "one by one":
            return apply(transform, images) if way == "apply" else transform(images)
        for step in steps:
            images = step(images)
        return images

    (results,) = run_batch(define, ARRAYS, device, "HWC")
    for result, image in zip(results, PICTURES, strict=True):
        assert mean_error(torch.from_numpy(result), transform(image)) < 1e-6


def test_transforms_mix_with_operators_and_conditionals():
    transform = v2.Compose([v2.Lambda(fn.flip), timm.transforms.CenterCropOrPad(9)])

    @pipeline_def(batch_size=8, seed=1, enable_conditionals=True)
    def define():
        images, coin = types.Constant(ARRAYS[0], layout="HWC"), fn.random.coin_flip()
        if coin:
            images = v1.RandomInvert(1)(images)
        return transform(images), coin

    cropped = np.asarray(v1.CenterCrop(9)(PICTURES[0].transpose(Image.FLIP_LEFT_RIGHT)))
    results, coins = (output.as_array() for output in define().run())
    assert set(coins) == {0, 1}
    assert_same(results, np.stack([255 - cropped if coin else cropped for coin in coins]))


def test_what_cannot_run_in_a_definition_is_refused_and_the_classes_are_restored():
    classes = (v2.Transform, v1.Resize, v1.ToTensor)
    before = [vars(kind).get("__call__") for kind in classes]
    with Pipeline(1):
        images = types.Constant(ARRAYS[0], layout="HWC")
        assert v2.Resize((3, 4))(PICTURES[0]).size == (4, 3)
        for step in (
            v2.ElasticTransform(),
            Resize(9),
            v1.RandomOrder([abs]),
            v2.Normalize([0], [1]),
        ):
            name = type(step).__name__
            with pytest.raises(feedline.GraphError, match=rf"{name} .*because .*python_function"):
                step(images)
        for arguments in [(images, images), ({"image": images},)]:
            with pytest.raises(feedline.GraphError, match="takes one data node"):
                v2.Resize(9)(*arguments)
    assert [vars(kind).get("__call__") for kind in classes] == before


def test_data_that_is_no_pillow_image_is_refused():
    with pytest.raises(feedline.Error, match="expected an image of uint8, got float32"):
        run_batch(lambda x: v1.ToTensor()(x * 1.0), ARRAYS, layout="HWC")
    with pytest.raises(feedline.Error, match="in the layout HWC"):
        run_batch(v1.ToTensor(), [noise(3, 4, 3)], layout="CHW")


@pytest.mark.parametrize(
    ("operator", "arguments", "message"),
    [
        (fn.pillow.resize, {}, "needs size, shorter_side or max_size"),
        (fn.pillow.resize, {"max_size": 1}, "would shrink to"),
        (fn.pillow.resize, {"size": [2**20] * 2}, "too large"),
        (fn.pillow.random_crop, {"size": [70, 9]}, "does not fit in an image of height 61"),
        (fn.pillow.pad, {"padding": [-90, 0, 0, 0]}, "leaves nothing"),
        (fn.pillow.pad, {"fill": [1, 2]}, "needs 1 or 3 values"),
        (fn.pillow.random_affine, {"interpolation": "box"}, "is none of nearest"),
        (fn.pillow.augment, {"operations": ["spin"]}, "is none of identity"),
        (fn.pillow.augment, {"operations": ["hue"], "signs": [1, 1]}, "2 values for 1 steps"),
        (fn.pillow.augment, {"operations": ["hue"], "group_size": 2}, "does not divide"),
        (fn.pillow.augment, {"operations": ["hue"], "count": 2, "replace": False}, "only 1"),
        (fn.pillow.augment, {"operations": ["blur"], "magnitudes": 500}, "limit for a blur"),
        (fn.random_erasing, {"fill": [1, 2]}, "2 values for 3 channels"),
    ],
)
def test_the_operators_refuse_bad_arguments(operator, arguments, message):
    with pytest.raises(feedline.Error, match=message):
        run_batch(lambda x: operator(x, **arguments), ARRAYS[:1], layout="HWC")
