import numpy as np
import pytest
from PIL import Image

import feedline
from feedline import fn, types
from harness import build, difference, epoch, picture, pillow, public_data
from pipelines import decode


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    image = picture(61, 83)
    for subsampling in range(3):
        for progressive in (False, True):
            name = f"{subsampling}-{progressive}.jpg"
            image.save(folder / name, subsampling=subsampling, progressive=progressive)
    image.convert("L").save(folder / "grey.jpg")
    noise = np.random.default_rng(0).bytes(61 * 83 * 4)
    Image.frombytes("CMYK", (83, 61), noise).save(folder / "cmyk.jpg")
    for mode in ("1", "L", "LA", "P", "RGB"):
        image.convert(mode).save(folder / f"{mode}.png")
    Image.frombytes("RGBA", (83, 61), noise).save(folder / "png-in-disguise.JPEG", "PNG")
    return sorted(folder.iterdir())


def assert_equal_to_pillow(paths, mode="RGB", **arguments):
    assert paths
    for path, image in zip(paths, epoch(decode(paths, **arguments)), strict=True):
        np.testing.assert_array_equal(image, np.atleast_3d(pillow(path, mode)), err_msg=str(path))


def test_decoding_equals_pillow(every_kind):
    assert_equal_to_pillow(every_kind)
    assert_equal_to_pillow(every_kind, "L", output_type=types.GRAY)


@pytest.mark.parametrize("pattern", ["imagenet200/*/*", "exif/*.jpg", "jpeg/test*.jpg"])
def test_decoding_public_jpegs_equals_pillow(pattern):
    assert_equal_to_pillow(sorted(public_data("").glob(pattern)), adjust_orientation=False)


@pytest.mark.filterwarnings("ignore:Palette images")
def test_decoding_pngsuite_equals_pillow():
    paths = sorted(public_data("pngsuite").glob("*.png"))
    # Pillow clips 16-bit grey to 255, where we keep the high byte as it does for colour.
    deep_grey = [path for path in paths if Image.open(path).mode.startswith("I")]
    assert_equal_to_pillow([path for path in paths if path not in deep_grey])
    for path, image in zip(deep_grey, epoch(decode(deep_grey)), strict=True):
        np.testing.assert_array_equal(image[..., 0], np.asarray(Image.open(path)) >> 8)


def test_other_colour_spaces(every_kind):
    rgb = np.stack(epoch(decode(every_kind)))
    np.testing.assert_array_equal(epoch(decode(every_kind, output_type=types.BGR)), rgb[..., ::-1])
    bt601 = [[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]
    expected = rgb / 255 @ np.transpose(bt601) + [16, 128, 128]
    ycbcr = np.stack(epoch(decode(every_kind, output_type=types.YCbCr)))
    assert difference(ycbcr, expected).max() < 0.51
    as_stored = epoch(decode(every_kind, output_type=types.ANY_DATA))
    by_name = {path.name: image for path, image in zip(every_kind, as_stored, strict=True)}
    assert [by_name[name].shape[2] for name in ("grey.jpg", "LA.png", "cmyk.jpg")] == [1, 2, 3]
    np.testing.assert_array_equal(by_name["png-in-disguise.JPEG"], pillow(every_kind[-1], "RGBA"))


def test_fast_idct_is_close_but_not_equal(files):
    fast = epoch(decode(files[:1], use_fast_idct=True))[0]
    assert 0 < difference(fast, pillow(files[0])).mean() < 2


def assert_cropping_decoders_equal_decode_then_crop(paths):
    def define():
        encoded, _ = fn.readers.file(files=paths)
        where = {
            "crop": fn.random.uniform(range=[1, 30], shape=[2]),
            "crop_pos_x": fn.random.uniform(range=[0, 1]),
            "crop_pos_y": fn.random.uniform(range=[0, 1]),
        }
        whole = fn.decoders.image(encoded)
        return (
            fn.decoders.image_crop(encoded, **where),
            fn.crop(whole, **where),
            fn.resize(
                fn.decoders.image_random_crop(encoded, seed=3), size=64, interp_type="nearest"
            ),
            fn.random_resized_crop(whole, size=64, seed=3, interp_type="nearest"),
        )

    for direct, cropped, random_direct, random_cropped in build(define, 16):
        for a, b in zip(direct, cropped, strict=True):
            np.testing.assert_array_equal(a, b)
        np.testing.assert_array_equal(random_direct, random_cropped)


def test_cropping_decoders_equal_decode_then_crop(every_kind):
    assert_cropping_decoders_equal_decode_then_crop(every_kind * 8)


def test_cropping_public_images_equals_decode_then_crop():
    interlaced = public_data("pngsuite").glob("basi*.png")
    photos = public_data("imagenet200").glob("*/*")
    assert_cropping_decoders_equal_decode_then_crop(sorted([*interlaced, *photos]))


def test_random_crops_keep_to_their_ranges_and_cover_them(tmp_path):
    picture(200, 200).save(tmp_path / "a.jpg")
    picture(10, 400).save(tmp_path / "strip.jpg")

    def shapes(name, **arguments):
        def define():
            encoded, _ = fn.readers.file(files=[tmp_path / name] * 400)
            return fn.decoders.image_random_crop(encoded, **arguments)

        return np.transpose(build(define, 400).run()[0].shape())[:2]

    height, width = shapes("a.jpg", random_area=[0.1, 0.4], random_aspect_ratio=[0.5, 2])
    area, ratio = height * width / 200**2, np.log2(width / height)
    np.testing.assert_allclose(np.quantile(area, [0, 0.5, 1]), [0.1, 0.25, 0.4], atol=0.02)
    np.testing.assert_allclose(np.quantile(ratio, [0, 0.5, 1]), [-1, 0, 1], atol=0.12)
    height, width = shapes("strip.jpg")  # No draw fits, so it takes the widest shape allowed.
    assert (set(height), set(width)) == ({10}, {13})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"<html>\x00Not Found", r'starts with "<html>\\x00'),
        (b"GIF89a....", "bad GIF"),
        (b"\0\0\0\x1cftypheic", "the content is HEIC"),
        (b"\xff\xd8\xff\xe0 and no more", "bad JPEG"),
        (b"\x89PNG\r\n\x1a\n and no more", "bad PNG"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(feedline.BatchError, match=rf"bad\.jpg.*decoders\.image.*{cause}"):
        decode([tmp_path / "bad.jpg"]).run()


def test_a_crop_larger_than_the_image_is_an_error(files):
    pipe = build(lambda: fn.decoders.image_crop(fn.readers.file(files=files)[0], crop=[71, 5]))
    with pytest.raises(feedline.BatchError, match=r"00\.jpg.*height 71.*image of height 70"):
        pipe.run()
