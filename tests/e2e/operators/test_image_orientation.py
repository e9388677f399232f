"""Images come upright by default, and agree with their annotations."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from feedline import fn, types
from harness import GPU_DAEMON, as_version_1, build, epoch, picture, pillow
from pipelines import decode


def encode(image, kind, orientation, endian="<", **settings):
    (exif := Image.Exif()).update({0x010F: "maker", 0x0112: orientation})
    exif.endian = endian
    image.save(buffer := io.BytesIO(), kind, exif=exif, **settings)
    return buffer.getvalue()


def upright(path):
    return np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))


def test_every_decoder_turns_by_default_but_not_in_version_1(tmp_path):
    (path := tmp_path / "a").write_bytes(encode(picture(16, 32).convert("LA"), "PNG", 6))

    def define():
        encoded, _ = fn.readers.file(files=[path])
        return (
            fn.decoders.image(encoded),
            fn.decoders.image_crop(encoded),
            fn.decoders.image_slice(encoded, rel_start=[0, 0], rel_shape=[1, 1]),
            fn.decoders.image_random_crop(
                encoded, random_area=[1, 1], random_aspect_ratio=[0.5, 2]
            ),
            fn.peek_image_shape(encoded),
            fn.peek_image_shape(encoded, image_type=types.ANY_DATA),
        )

    for pipe, expected, shapes in (
        (build(define), upright(path), [[32, 16, 3], [32, 16, 2]]),
        (as_version_1(build(define)), pillow(path), [[16, 32, 1], [16, 32, 2]]),
    ):
        outputs = [output.at(0) for output in pipe.run()]
        np.testing.assert_array_equal(outputs[:4], [expected] * 4)
        np.testing.assert_array_equal(outputs[4:], shapes)


def test_the_tag_is_found_wherever_writers_put_it(tmp_path):
    image = picture(16, 32)
    jpeg, png = encode(image, "JPEG", 8, ">"), encode(image, "PNG", 8)
    start = jpeg.index(b"Exif") - 4
    end = start + 2 + struct.unpack_from(">H", jpeg, start + 2)[0]
    before, segment, after = jpeg[:start], jpeg[start:end], jpeg[end:]
    scan, chunk, pixels = after.index(b"\xff\xda"), png.index(b"eXIf") - 4, png.index(b"IDAT") - 4
    as_long = segment.replace(b"\1\x12\0\3\0\0\0\1\0\x08\0\0", b"\1\x12\0\4\0\0\0\1\0\0\0\x08")
    assert as_long != segment
    turned = [
        jpeg,
        before + b"\xff\xe1\0\x0chttp://xmp" + segment + after,
        before + b"\0\0\xff\xff" + segment + after,
        before + after[:scan] + segment + after[scan:],
        before + as_long + after,
        png[:chunk] + png[pixels:-12] + png[chunk:pixels] + png[-12:],
    ]
    senseless = [
        encode(image, "JPEG", 0),
        encode(image, "JPEG", 9),
        jpeg.replace(b"MM\0*\0\0\0\x08", b"MM\0*\xff\xff\xff\xff"),
    ]
    paths = [tmp_path / str(i) for i in range(len(turned + senseless))]
    for path, data in zip(paths, turned + senseless, strict=True):
        path.write_bytes(data)
    assert [found.shape[0] for found in epoch(decode(paths))] == [32] * 6 + [16] * 3


@pytest.mark.usefixtures("gpu_daemon")
def test_turned_jpegs_keep_the_index_and_its_kernels(tmp_path, new_daemon):
    daemon = new_daemon(program=GPU_DAEMON)
    paths = [tmp_path / f"{orientation}.jpg" for orientation in range(1, 9)]
    for orientation, path in enumerate(paths, 1):
        path.write_bytes(encode(picture(45, 70), "JPEG", orientation))

    def define():
        encoded, _ = fn.readers.file(files=paths)
        window = {"start": [3, 17], "shape": [21, 26], "axes": [0, 1]}
        return (
            fn.decoders.image_slice(encoded, **window),
            fn.decoders.image_slice(encoded, **window, device="mixed", gpu_backend="indexed"),
        )

    pipe = build(define, 8, address=daemon.address)
    for _ in range(2):  # The second time, files are known by their maps.
        for output in pipe.run():
            expected = [upright(path)[3:24, 17:43] for path in paths]
            np.testing.assert_array_equal(output.as_cpu().as_array(), expected)
    status = daemon.status()
    counts = {decoder["name"]: decoder["images"] for decoder in status["gpus"][0]["decoders"]}
    assert (counts["host"], counts["indexed"] >= 16) == (0, True)
    assert status["jpeg_index"]["files"] == 16  # Once for each kind of decoder.
