"""Runs the transforms of torchvision and timm both compiled and in Python. Skips without them."""

import os
import random

import numpy as np
import pytest
from PIL import Image

from feedline import fn, types
from harness import build, picture, run_batch

os.environ["HF_HUB_OFFLINE"] = "1"
torch = pytest.importorskip("torch", reason="needs the frameworks extra")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
timm = pytest.importorskip("timm.data")
compiler = pytest.importorskip("feedline.torch._transforms")
torch.set_num_threads(1)  # On tiny images, more threads only spin.

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PICTURES = [picture(61, 90, 1), picture(75, 48, 2), picture(40, 40, 3)]


def compiled_node(transform, images, forms=None):
    """Compiles a transform, all of whose steps must be known."""
    compiled = compiler.compile_transform(transform, images)
    assert [step for step in compiled.steps if not step.is_native] == []
    if forms is not None:
        forms.append(compiled.form)
    return compiled.node


def natively(transform, pictures=PICTURES, device="cpu"):
    """Returns the objects that a compiled transform gives for the pictures."""
    forms = []
    arrays = [np.asarray(image) for image in pictures]
    (results,) = run_batch(lambda x: compiled_node(transform, x, forms), arrays, device, "HWC")
    return [forms[0].restore(array) for array in results]


def native_draws(transform, image, count):
    """Returns so many results of a compiled transform for one picture, as arrays."""

    def define():
        return compiled_node(transform, fn.copy(types.Constant(np.asarray(image), layout="HWC")))

    return [np.array(array) for array in build(define, count, seed=1).run()[0]]


def python_draws(transform, image, count):
    random.seed(1)
    np.random.seed(1)
    torch.manual_seed(1)
    return [as_array(transform(image)) for _ in range(count)]


def as_array(result):
    """Returns a transform's result as the daemon would give it."""
    array = np.asarray(result.numpy() if torch.is_tensor(result) else result)
    return array[..., None] if isinstance(result, Image.Image) and array.ndim == 2 else array


def mean_error(actual, expected):
    """Returns the mean difference between two results, which must be of one kind."""
    assert type(actual) is type(expected)
    actual, expected = as_array(actual), as_array(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return np.abs(actual.astype(np.float64) - expected).mean()


def worst_error(transform, pictures=PICTURES, device="cpu"):
    """Returns the largest mean difference from Python that any of the pictures has."""
    results = natively(transform, pictures, device)
    return max(mean_error(ours, transform(x)) for ours, x in zip(results, pictures, strict=True))


def label(transform):
    return " ".join(repr(transform).split())[:90].partition(" object at")[0]
