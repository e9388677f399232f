"""Labels that one_hot, MixUp and CutMix cannot make sense of are errors."""

import numpy as np
import pytest

import feedline
from feedline import fn, recipes, types
from harness import as_version_1, assert_same, build, run, run_batch


@pytest.mark.parametrize("label", [3, -1, 255, 1.5, -0.5, np.nan])
def test_one_hot_fails_only_the_sample_with_a_stray_label(device, label):
    labels = list(np.array([0, label, 2]))

    def encode(**settings):
        return run_batch(lambda x: fn.one_hot(x, num_classes=3), labels, device, **settings)[0]

    with pytest.raises(feedline.BatchError, match=r"from 0 to num_classes - 1.*ignore_index"):
        encode()
    with pytest.warns(feedline.SampleWarning, match="ignore_index"):
        assert_same(encode(on_error="skip"), np.float32([[1, 0, 0], [0, 0, 1]]))


@pytest.mark.parametrize("ignored", [255, -1, 0])
def test_an_ignored_label_marks_no_class(device, ignored):
    mask = np.int32([[1, ignored], [2, 1]])
    options = {"num_classes": 3, "axis": 0, "ignore_index": ignored, "device": device}
    expected = (mask == np.arange(3)[:, None, None]) & (mask != ignored)
    assert_same(run(fn.one_hot, mask, **options), np.float32(expected))
    with pytest.raises(feedline.BatchError, match="num_classes - 1"):
        run(fn.one_hot, np.int32([[1, ignored], [2, 3]]), **options)


def mix(targets, device, recipe=recipes.mixup):
    def define(x):
        image = types.Constant(np.zeros((8, 8, 3), np.uint8), layout="HWC", device=device)
        return recipe(image, x, seed=1)[1]

    return np.array(run_batch(define, list(targets), device)[0])


@pytest.mark.parametrize(
    "targets",
    [[0, 1], [[0], [1]], [[0, 1], [2, 0]], [[[0, 5]], [[0, 1]]]],
    ids=["scalars", "as readers give them", "lists", "masks"],
)
def test_class_numbers_are_not_mixed(device, targets):
    for recipe in (recipes.mixup, recipes.cutmix):
        with pytest.raises(feedline.Error, match=r"class numbers cannot be mixed.*one_hot"):
            mix(np.int32(targets), device, recipe)


def test_marks_and_quantities_are_mixed(device):
    shares = mix(np.eye(2, dtype=np.float32), device)
    assert 0 < shares[0, 0] < 1
    for dtype in (np.uint8, np.bool_, np.float16):
        assert_same(mix(np.eye(2, dtype=dtype), device), shares)
    np.testing.assert_allclose(mix(np.float32([10, 30]), device), shares @ [10, 30], rtol=1e-6)


def test_version_1_keeps_stray_labels_and_mixes_single_integers():
    def define():
        label = types.Constant(np.int32([7]))
        return fn.one_hot(label, num_classes=2), fn.mix_batch(label, indices=0, weight=0.5)

    assert [x.at(0).tolist() for x in as_version_1(build(define)).run()] == [[0, 0], [7]]
    with pytest.raises(feedline.Error, match="class numbers cannot be mixed"):
        build(define).build()
