"""The PyTorch plugin's memory_format, for host outputs. test_gpu_memory.py has those on a GPU."""

import pytest

import feedline
from feedline import fn, recipes, types
from harness import build

torch = pytest.importorskip("torch", reason="needs the frameworks extra")
from feedline.plugin.pytorch import DALIClassificationIterator, Loader  # noqa: E402


def images(dataset, layout, augment=lambda images, labels: (images, labels)):
    def define():
        jpegs, labels = fn.readers.file(file_root=dataset)
        pixels = fn.resize(fn.decoders.image(jpegs), size=[8, 12])
        return augment(fn.crop_mirror_normalize(pixels, std=64, output_layout=layout), labels)

    return build(define, 4, seed=1)


def assert_channels_last(tensor, expected):
    _, channels, height, width = expected.shape
    assert tensor.stride() == (height * width * channels, 1, width * channels, channels)
    assert torch.equal(tensor, expected)


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_images_are_nchw_with_channels_last_strides(dataset, layout):
    last = {"memory_format": torch.channels_last}
    loader = Loader(images(dataset, layout), **last)
    iterator = DALIClassificationIterator(
        images(
            dataset,
            layout,
        ),
        fill_last_batch=False,
        **last,
    )
    for expected, batch, (step,) in zip(
        Loader(images(dataset, "CHW")), loader, iterator, strict=True
    ):
        for pixels, labels in (batch, (step["data"], step["label"])):
            assert_channels_last(pixels, expected[0])
            assert torch.equal(labels, expected[1])


def test_without_the_argument_the_pipelines_shape_is_kept(dataset):
    assert next(iter(Loader(images(dataset, "HWC"))))[0].shape == (4, 8, 12, 3)


def test_the_recipes_give_the_same_values_in_both_layouts(dataset):
    def augment(pixels, labels):
        erased = recipes.random_erasing(pixels, probability=1, fill_value=[1, 2, 3])
        return recipes.mixup_or_cutmix(erased, fn.one_hot(labels, num_classes=3))

    last = Loader(images(dataset, "HWC", augment), memory_format=torch.channels_last)
    for batch, expected in zip(last, Loader(images(dataset, "CHW", augment)), strict=True):
        assert_channels_last(batch[0], expected[0])
        assert torch.equal(batch[1], expected[1])


def test_ragged_samples_and_volumes_have_their_channels_first():
    volume = torch.arange(120, dtype=torch.int32).view(2, 3, 4, 5)

    def define():
        return types.Constant(volume[0], layout="HWC"), types.Constant(volume, layout="DHWC")

    samples, untouched = next(
        iter(Loader(build(define), ragged=[0], memory_format=torch.channels_last))
    )
    assert torch.equal(samples[0], volume[0].permute(2, 0, 1))
    assert torch.equal(untouched[0], volume)
    _, volumes = next(iter(Loader(build(define), memory_format=torch.channels_last_3d)))
    assert volumes.is_contiguous(memory_format=torch.channels_last_3d)
    assert torch.equal(volumes[0], volume.permute(3, 0, 1, 2))


def test_another_format_is_refused(dataset):
    with pytest.raises(feedline.Error, match=r"memory_format is torch\.channels_last"):
        Loader(images(dataset, "HWC"), memory_format="channels_last")
