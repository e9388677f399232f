"""Every format against Pillow, and the decoders' options on both devices."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

import feedline
import pictures
from feedline import fn, types
from harness import build, difference, epoch, picture, pillow, public_data
from pipelines import decode

pytestmark = pytest.mark.filterwarnings("ignore:Palette images")


@pytest.fixture
def where(device):
    """A decoder's arguments on each device. nvJPEG has tests of its own."""
    return {"device": "mixed", "gpu_backend": "host"} if device == "gpu" else {"device": "cpu"}


@pytest.fixture(scope="module")
def every_format(tmp_path_factory):
    return pictures.write_all(tmp_path_factory.mktemp("formats"))


def test_every_format_equals_pillow_whatever_its_name(every_format, device):
    decoded = epoch(decode(every_format, "mixed" if device == "gpu" else "cpu"))
    for path, image in zip(every_format, decoded, strict=True):
        by_nvjpeg = device == "gpu" and path.name.startswith("JPEG")
        assert difference(image, pillow(path)).max() <= 16 * by_nvjpeg, path.name


@pytest.mark.parametrize(("mode", "lossless"), [("RGB", False), ("RGBA", False), ("RGB", True)])
def test_a_webp_that_is_decoded_in_pieces_equals_pillow(mode, lossless, tmp_path):
    whole, cut = tmp_path / "whole.webp", tmp_path / "cut.webp"
    image = picture(21, 21).resize((2100, 2000), Image.Resampling.NEAREST)
    if mode == "RGBA":
        image.putalpha(image.getchannel("R"))
    image.save(whole, lossless=lossless, method=0, quality=10)
    np.testing.assert_array_equal(epoch(decode([whole]))[0], pillow(whole))
    cut.write_bytes(whole.read_bytes()[:-100])
    with pytest.raises(feedline.BatchError, match="truncated"):
        epoch(decode([cut]))


def test_public_images_equal_pillow():
    paths = [public_data(f"jpeg/{name}") for name in ("shira_bird8.bmp", "testorig.ppm")]
    for path, image in zip(paths, epoch(decode(paths)), strict=True):
        np.testing.assert_array_equal(image, pillow(path))
    with pytest.raises(feedline.BatchError, match=r"monkey12\.jpg.*precision 12"):
        decode([public_data("jpeg/monkey12.jpg")]).run()


def test_every_format_crops_greys_keeps_alpha_and_tells_its_shape(every_format):
    def define():
        encoded, _ = fn.readers.file(files=every_format)
        return (
            fn.decoders.image_crop(encoded, crop=[11, 20], crop_pos_x=0.2, crop_pos_y=1),
            fn.decoders.image(encoded, output_type=types.GRAY),
            fn.decoders.image(encoded, output_type=types.ANY_DATA),
            fn.peek_image_shape(encoded, image_type=types.ANY_DATA),
            fn.peek_image_shape(encoded, image_type=types.ANY_DATA, count_alpha=False),
        )

    with_alpha = 0
    for path, crop, grey, stored, shape, opaque in zip(
        every_format, *build(define, 99).run(), strict=True
    ):
        np.testing.assert_array_equal(crop, pillow(path)[26:, 5:25], path.name)
        np.testing.assert_array_equal(
            grey[..., 0], Image.fromarray(pillow(path)).convert("L"), path.name
        )
        assert tuple(shape) == stored.shape
        assert opaque[2] == (1 if shape[2] < 3 else 3)
        if shape[2] in (2, 4):
            with_alpha += 1
            np.testing.assert_array_equal(stored[..., -1], pillow(path, "RGBA")[..., 3], path.name)
    assert with_alpha >= 6


def test_a_cut_file_of_any_format_fails_or_is_whole(every_format, tmp_path):
    cuts = {}
    for path in every_format:
        for share in (0.05, 0.6):
            data = path.read_bytes()
            (cut := tmp_path / f"{path.name}-{share}").write_bytes(data[: int(len(data) * share)])
            cuts[cut] = path
    pipe, failures = decode(list(cuts), batch_size=1), 0
    for cut, path in cuts.items():
        try:
            np.testing.assert_array_equal(pipe.run()[0].at(0), pillow(path), cut.name)
        except feedline.BatchError:
            failures += 1
    assert failures >= len(cuts) - 4  # The first of two frames may be whole.


def test_cmyk_ycck_and_grey_jpegs_come_as_rgb_in_one_batch(tmp_path, device):
    image = picture(16, 16)
    for mode in ("RGB", "L", "CMYK"):
        image.convert(mode).save(tmp_path / f"{mode}.jpg")
    data = bytearray((tmp_path / "CMYK.jpg").read_bytes())
    data[data.index(b"Adobe") + 11] = 2  # The same planes, declared to be YCCK.
    (tmp_path / "YCCK.jpg").write_bytes(data)
    paths = sorted(tmp_path.iterdir())
    (images,) = decode(paths, "mixed" if device == "gpu" else "cpu").run()
    error = difference(images.as_cpu().as_array(), np.stack([pillow(path) for path in paths]))
    assert error.max() <= (16 if device == "gpu" else 0)
    assert difference(pillow(paths[0]), pillow(paths[3])).mean() > 10


def test_sixteen_bits_alpha_and_palette_indices_are_kept_on_request(tmp_path, where):
    deep = np.uint16([[0, 255], [256, 65535]])
    for name in ("deep.png", "deep.tif", "deep.pgm"):
        Image.fromarray(deep).save(tmp_path / name)
    paths = sorted(tmp_path.iterdir())
    for options in (
        {"output_type": types.ANY_DATA},
        {"output_type": types.GRAY},
        {"palette_indices": True},
    ):
        found = epoch(decode(paths, dtype=types.UINT16, **options, **where))
        np.testing.assert_array_equal(found, [deep[..., None]] * 3, strict=True)
    floats = epoch(decode(paths, dtype=types.FLOAT, **where))
    np.testing.assert_allclose(floats, [np.dstack([deep / 65535] * 3)] * 3, 1e-6)

    mask = Image.frombytes("P", (2, 2), bytes([0, 1, 15, 255]))
    mask.putpalette(np.random.default_rng(0).bytes(768))
    paths = [tmp_path / f"mask.{kind}" for kind in ("png", "bmp", "tif", "gif")]
    for path in paths:
        mask.save(path, optimize=False)
    for dtype in (types.UINT8, types.UINT16, types.FLOAT):
        found = epoch(decode(paths, palette_indices=True, dtype=dtype, **where))
        assert [image.ravel().tolist() for image in found] == [[0, 1, 15, 255]] * 4
    widened = epoch(decode(paths[:1], dtype=types.UINT16, **where))[0]
    np.testing.assert_array_equal(widened, pillow(paths[0]) * np.uint16(257))


def test_pngsuite_keeps_sixteen_bits_alpha_and_indices():
    paths = sorted(public_data("pngsuite").glob("*.png"))
    stored = epoch(decode(paths, output_type=types.ANY_DATA, dtype=types.UINT16))
    checked = []
    for path, ours in zip(paths, stored, strict=True):
        theirs = Image.open(path)
        if theirs.mode.startswith("I"):
            np.testing.assert_array_equal(ours[..., 0], theirs, path.name)
        elif theirs.mode in ("RGBA", "P") and ours.shape[2] == 4:
            np.testing.assert_array_equal(ours >> 8, theirs.convert("RGBA"), path.name)
        if theirs.mode == "P":
            np.testing.assert_array_equal(
                epoch(decode([path], palette_indices=True))[0][..., 0], theirs
            )
        checked.append(theirs.mode[0])
    assert {"I", "P", "R"} <= set(checked)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_one_switch_turns_every_decoder_crop_and_shape(tmp_path, kind, where):
    paths = [tmp_path / str(orientation) for orientation in range(1, 9)]
    plain = io.BytesIO()
    picture(16, 32).save(plain, kind)
    for orientation, path in enumerate(paths, 1):
        (exif := Image.Exif())[0x0112] = orientation
        picture(16, 32).save(path, kind, exif=exif)

    def define(**switch):
        encoded, _ = fn.readers.file(files=paths)
        whole = fn.decoders.image(encoded, **switch, **where)
        window = {"crop": [9, 7], "crop_pos_x": 0.1, "crop_pos_y": 0.8}
        random = fn.decoders.image_random_crop(encoded, seed=3, **switch, **where)
        return (
            whole,
            fn.peek_image_shape(encoded, **switch),
            fn.decoders.image_crop(encoded, **window, **switch, **where),
            fn.crop(whole, **window),
            fn.resize(random, size=16, interp_type="nearest"),
            fn.random_resized_crop(whole, size=16, seed=3, interp_type="nearest"),
        )

    for turns in (False, True):
        batch = build(lambda t=turns: define(adjust_orientation=t), 8).run()
        for path, (whole, shape, *crops) in zip(
            paths, zip(*(o.as_cpu() for o in batch), strict=True), strict=True
        ):
            expected = (
                np.asarray(ImageOps.exif_transpose(Image.open(path))) if turns else pillow(plain)
            )
            np.testing.assert_array_equal(whole, expected, path.name)
            assert tuple(shape) == expected.shape
            np.testing.assert_array_equal(crops[0], crops[1])
            np.testing.assert_array_equal(crops[2], crops[3])


def test_public_photos_are_turned_as_pillow_turns_them(device):
    paths = sorted(public_data("exif").glob("*.jpg"))[1:]
    pipe = decode(paths, "mixed" if device == "gpu" else "cpu")
    for path, image in zip(paths, epoch(pipe), strict=True):
        np.testing.assert_array_equal(image, ImageOps.exif_transpose(Image.open(path)))


def test_a_cut_jpeg_follows_the_lenient_switch(tmp_path, files, device, monkeypatch):
    data = files[9].read_bytes()
    (tmp_path / "cut.jpg").write_bytes(data[: len(data) * 6 // 10])
    (tmp_path / "unclosed.jpg").write_bytes(data[:-2])
    paths = [files[10], tmp_path / "cut.jpg", tmp_path / "unclosed.jpg"]
    where = "mixed" if device == "gpu" else "cpu"
    with pytest.raises(feedline.BatchError, match=r"cut\.jpg.*truncated"):
        decode(paths, where).run()
    pipe = decode(paths, where, batch_size=1, lenient=True)
    with pytest.warns(feedline.SampleWarning, match=r"cut\.jpg.*truncated") as caught:
        images = epoch(pipe) + epoch(pipe)
    assert len(caught) == 1
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    np.testing.assert_array_equal(images[4], pillow(paths[1]))
    assert (images[4][-8:] == 128).all()
    np.testing.assert_array_equal(images[5], pillow(files[9]))


def test_the_pixel_limit_is_checked_from_the_header(every_format, tmp_path, where):
    area = pictures.HEIGHT * pictures.WIDTH
    assert len(epoch(decode(every_format, max_pixels=area, **where))) == len(every_format)
    with pytest.raises(feedline.BatchError) as caught:
        decode(every_format, batch_size=99, max_pixels=area - 1, **where).run()
    assert [
        f"45 x 37 pixels; the limit is max_pixels={area - 1}" in str(e)
        for e in caught.value.failures
    ] == [True] * len(every_format)
    (tmp_path / "bomb").write_bytes(b"P5 60000 60000 255\n")
    with pytest.raises(feedline.BatchError, match="60000 x 60000 pixels; the limit"):
        decode([tmp_path / "bomb"], **where).run()


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (Image.new("F", (2, 2), 2), {}, "give dtype=FLOAT"),
        (Image.new("RGB", (2, 2)), {"palette_indices": True}, "this one has colours"),
        (Image.new("I;16", (2, 2)), {"palette_indices": True}, "needs dtype=UINT16"),
        (Image.new("L", (2, 2)), {"dtype": types.INT8}, "uint8, uint16 or float32"),
    ],
)
def test_what_cannot_be_decoded_as_asked_is_explained(tmp_path, image, options, message):
    image.save(tmp_path / "a.tif")
    with pytest.raises(feedline.Error, match=message):
        decode([tmp_path / "a.tif"], **options).run()
