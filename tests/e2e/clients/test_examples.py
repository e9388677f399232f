"""The examples of the public workloads, each run as a program, on both devices."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from harness import EMULATOR, REAL_GPU, ROOT, epoch

sys.path.append(str(ROOT / "examples"))
import make_datasets
import segmentation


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
