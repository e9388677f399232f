"""AVIF, against Pillow and against the values that were encoded.

Pillow writes only 8 bits. The files in tests/samples are `ramp()` as a 16-bit PNG, put through
`avifenc --lossless --depth 10`, `--depth 12`, and `--depth 8 --crop 2,4,8,6`.
"""

import ctypes.util

import numpy as np
import pytest
from PIL import Image, ImageOps, features

import feedline
from feedline import fn, types
from harness import ROOT, build, difference, epoch, picture, pillow
from pipelines import decode

pytestmark = pytest.mark.skipif(
    not ctypes.util.find_library("avif") or "avif" not in features.get_supported_modules(),
    reason="needs libavif, and Pillow 11.3 or later",
)

SAMPLES = ROOT / "tests/samples"


def ramp():
    return np.linspace(0, 1, 12 * 16 * 3).reshape(12, 16, 3)


def test_colour_grey_alpha_and_animations_equal_pillows(tmp_path, device):
    image = picture(37, 45)
    with_alpha = image.copy()
    with_alpha.putalpha(picture(37, 45, 1).convert("L"))
    saved = [
        (image, {"subsampling": "4:4:4"}, 3),
        (image, {"subsampling": "4:2:0", "range": "limited"}, 3),
        (image, {"save_all": True, "append_images": [image.rotate(90)]}, 3),
        (image.convert("L"), {"subsampling": "4:0:0"}, 1),
        (with_alpha, {}, 4),
        (with_alpha, {"subsampling": "4:0:0"}, 2),
    ]
    paths = [tmp_path / str(i) for i in range(len(saved))]
    for path, (one, settings, _) in zip(paths, saved, strict=True):
        one.save(path, "AVIF", speed=10, max_threads=1, **settings)
    where = "mixed" if device == "gpu" else "cpu"
    stored = epoch(decode(paths, where, output_type=types.ANY_DATA))
    assert [one.shape[2] for one in stored] == [channels for *_, channels in saved]
    for path, rgb, own in zip(paths, epoch(decode(paths, where)), stored, strict=True):
        # Builds of libavif round the conversion from YUV differently.
        assert difference(rgb, pillow(path)).max() <= 4, path.name
        if own.shape[2] % 2 == 0:
            np.testing.assert_array_equal(own[..., -1], pillow(path, "RGBA")[..., 3])


def test_rotation_and_mirroring_are_applied(tmp_path):
    paths = [tmp_path / str(orientation) for orientation in range(1, 9)]
    for orientation, path in enumerate(paths, 1):
        (exif := Image.Exif())[0x0112] = orientation  # Pillow writes it as irot and imir.
        picture(16, 32).save(path, "AVIF", exif=exif, speed=10, max_threads=1)

    def define():
        encoded, _ = fn.readers.file(files=paths)
        return fn.decoders.image(encoded), fn.peek_image_shape(encoded)

    for path, image, shape in zip(paths, *build(define, 8).run(), strict=True):
        expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
        assert tuple(shape) == expected.shape
        assert difference(image, expected).max() <= 3, path.name


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_files_keep_their_bits(bits):
    paths = [SAMPLES / f"ramp-{bits}-bits.avif"]
    (shares,) = epoch(decode(paths, dtype=types.FLOAT))
    np.testing.assert_allclose(shares, ramp(), atol=0.6 / 2**bits)
    np.testing.assert_allclose(epoch(decode(paths))[0], ramp() * 255, atol=0.65)


def test_only_the_clean_aperture_is_the_picture():
    (image,) = epoch(decode([SAMPLES / "ramp-cropped.avif"]))
    np.testing.assert_allclose(image, ramp()[4:10, 2:10] * 255, atol=1)


def test_a_cut_or_oversized_file_fails_alone(tmp_path):
    whole = SAMPLES / "ramp-10-bits.avif"
    data = whole.read_bytes()
    cuts = [tmp_path / str(size) for size in (40, 200, len(data) - 9)]
    for cut in cuts:
        cut.write_bytes(data[: int(cut.name)])
    with pytest.raises(feedline.BatchError) as caught:
        decode([*cuts, whole]).run()
    assert ["bad AVIF" in str(failure) for failure in caught.value.failures] == [True] * 3
    with pytest.raises(feedline.BatchError, match="16 x 12 pixels; the limit is max_pixels=191"):
        decode([whole], max_pixels=191).run()


def test_without_the_library_the_error_says_what_to_install(tmp_path, new_daemon):
    for version in (15, 16):
        (tmp_path / f"libavif.so.{version}").touch()  # These hide the system's.
    daemon = new_daemon(env={"LD_LIBRARY_PATH": str(tmp_path)})
    with pytest.raises(feedline.Error, match=r"install the package libavif1[56]"):
        decode([SAMPLES / "ramp-10-bits.avif"], address=daemon.address).run()
