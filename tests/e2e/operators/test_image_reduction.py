"""Decoding large JPEGs at a part of their size."""

import numpy as np
import pytest
from PIL import Image

from feedline import fn
from harness import assert_same, build, difference, picture, pillow, sample


def decode(path, **arguments):
    return sample(lambda: fn.decoders.image(fn.readers.file(files=[path])[0], **arguments))


@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 2}, {"progressive": True}])
@pytest.mark.parametrize(("least", "factor"), [(300, 1), (151, 1), (150, 2), (75, 4), (1, 8)])
def test_the_pixels_are_those_of_pillows_draft(tmp_path, options, least, factor):
    picture(301, 413).save(path := tmp_path / "a.jpg", quality=90, **options)
    with Image.open(path) as image:
        image.draft("RGB", (413 // factor, 301 // factor))
        expected = np.asarray(image)
    assert expected.shape == (-(-301 // factor), -(-413 // factor), 3)
    assert difference(decode(path, reduce_to=least), expected).max() <= 1


def test_other_formats_keep_their_size(tmp_path):
    picture(100, 120).save(path := tmp_path / "a.png")
    assert_same(decode(path, reduce_to=10), pillow(path))


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("least", [150, 75, 30])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_random_crop_is_that_part_of_the_reduced_image(
    tmp_path, new_daemon, subsampling, least, progressive
):
    exif = Image.Exif()
    exif[0x0112] = 6 if subsampling == 1 else 1
    path = tmp_path / "a.jpg"
    picture(301, 413).save(path, subsampling=subsampling, progressive=progressive, exif=exif)

    def define():
        files, _ = fn.readers.file(files=[path] * 60)
        whole = fn.decoders.image(files, reduce_to=least)
        start, shape = fn.random_crop_generator(fn.shapes(whole), seed=3)
        return fn.decoders.image_random_crop(files, reduce_to=least, seed=3), whole, start, shape

    batch = build(define, 60, address=new_daemon("--no-cache-dir").address).run()
    for crop, whole, (y, x), (height, width) in zip(*batch, strict=True):
        assert_same(crop, whole[y : y + height, x : x + width])


def test_the_mixed_decoder_gives_the_same_pixels(tmp_path, gpu_daemon):
    picture(301, 413).save(path := tmp_path / "a.jpg")

    def define():
        return fn.decoders.image(fn.readers.file(files=[path])[0], reduce_to=75, device="mixed")

    assert_same(sample(define, address=gpu_daemon.address), decode(path, reduce_to=75))
