"""Images in every format and layout that the decoders take."""

import struct

import numpy as np
from PIL import Image

from harness import picture

HEIGHT, WIDTH = 37, 45


def noise(mode):
    size = HEIGHT * WIDTH * len(Image.new(mode, (1, 1)).tobytes())
    return Image.frombytes(mode, (WIDTH, HEIGHT), np.random.default_rng(0).bytes(size))


def bmp(bits, pixels, height=HEIGHT, compression=0, extra=b"", masks=b""):
    info = struct.pack("<iiHHIIiiII", WIDTH, height, 1, bits, compression, len(pixels), 0, 0, 0, 0)
    header = struct.pack("<I", 40 + len(masks)) + info + masks + extra
    return b"BM" + struct.pack("<III", 0, 0, 14 + len(header)) + header + pixels


def bmps():
    """The kinds that Pillow reads but does not write."""
    random = np.random.default_rng(1).bytes
    run_rows = b"\x14\x35\x00\x04\x01\x02\x03\x04\x15\x7a\x00\x00"
    nibble_rows = b"\x14\x35\x00\x04\x12\x34\x15\x7a\x00\x00"
    os2 = struct.pack("<IHHHH", 12, WIDTH, HEIGHT, 1, 8) + random(768)
    return {
        "4-bit": bmp(4, random(24 * HEIGHT), extra=random(64)),
        "555": bmp(16, random(92 * HEIGHT)),
        "565": bmp(
            16, random(92 * HEIGHT), compression=3, extra=struct.pack("<3I", 0xF800, 0x7E0, 0x1F)
        ),
        "alpha": bmp(
            32,
            random(180 * HEIGHT),
            compression=3,
            masks=struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF << 24),
        ),
        "top-down": bmp(24, random(136 * HEIGHT), height=-HEIGHT),
        "runs": bmp(8, run_rows * HEIGHT + b"\0\1", compression=1, extra=random(1024)),
        "nibble-runs": bmp(4, nibble_rows * HEIGHT + b"\0\1", compression=2, extra=random(64)),
        "os2": b"BM" + struct.pack("<III", 0, 0, 14 + len(os2)) + os2 + random(48 * HEIGHT),
    }


def pnms():
    values = np.random.default_rng(2).integers(0, 1001, (HEIGHT, WIDTH, 3))
    size = f"{WIDTH} {HEIGHT}"
    bits, greys = (" ".join(map(str, values[..., 0].ravel() % n)) for n in (2, 16))
    return {
        "text-bits": f"P1\n# a comment\n{size}\n{bits.replace(' ', '')}".encode(),
        "text-grey": f"P2 {size} 15\r\n{greys}\r\n".encode(),
        "text-colour": f"P3\n{size}\n1000\n{' '.join(map(str, values.ravel()))}".encode(),
        "deep-colour": f"P6\n{size}\n1000\n".encode() + values.astype(">u2").tobytes(),
        "shallow-grey": f"P5\n{size}\n100\n".encode()
        + (values[..., 0] % 101).astype("u1").tobytes(),
    }


def tiff(planes, tile=None, photometric=2, order="<"):
    """Uncompressed, from an array of planes, rows, columns and samples."""
    count, height, width, samples = planes.shape
    rows, columns = (tile, tile) if tile else (5, width)
    padded = np.pad(
        planes, [(0, 0), (0, -height % rows if tile else 0), (0, -width % columns), (0, 0)]
    )
    blocks = [
        plane[y : y + rows, x : x + columns].astype(planes.dtype.newbyteorder(order)).tobytes()
        for plane in padded
        for y in range(0, height, rows)
        for x in range(0, width, columns)
    ]
    offsets = 8 + np.cumsum([0] + [len(block) for block in blocks])
    tags = {256: [width], 257: [height], 258: [8 * planes.itemsize] * (count * samples), 259: [1]}
    tags |= {262: [photometric], 277: [count * samples], 284: [1 + (count > 1)]}
    sizes = [len(block) for block in blocks]
    tags |= (
        {322: [tile], 323: [tile], 324: offsets[:-1], 325: sizes}
        if tile
        else {273: offsets[:-1], 278: [rows], 279: sizes}
    )
    lists, entries = b"", b""
    for tag, values in sorted(tags.items()):
        place = values[0] if len(values) == 1 else offsets[-1] + len(lists)
        lists += struct.pack(f"{order}{len(values)}I", *values)
        entries += struct.pack(f"{order}HHII", tag, 4, len(values), place)
    start = (b"II" if order == "<" else b"MM") + struct.pack(
        f"{order}HI", 42, offsets[-1] + len(lists)
    )
    return (
        start + b"".join(blocks) + lists + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)
    )


def tiffs():
    rgb = np.asarray(noise("RGB"))
    return {
        "tiles": tiff(rgb[None], tile=16),
        "planes": tiff(rgb.transpose(2, 0, 1)[..., None]),
        "big-endian-deep": tiff(rgb[None] * np.uint16(251), order=">"),
        "white-is-zero": tiff(rgb[None, ..., :1], photometric=0),
    }


def write_all(folder):
    """Returns their paths. No name has the usual extension of its format."""
    image = picture(HEIGHT, WIDTH)
    frames = {"save_all": True, "append_images": [image.rotate(90)]}
    saved = [
        *(("PPM", image.convert(mode), {}) for mode in ("1", "L", "RGB")),
        *(("BMP", image.convert(mode), {}) for mode in ("1", "L", "P", "RGB", "RGBA")),
        *(("GIF", image.convert(mode), {"interlace": mode == "P"}) for mode in ("1", "L", "P")),
        ("GIF", image.convert("P"), {"transparency": 3}),
        ("GIF", image, frames),
        *(
            ("WEBP", one, {"lossless": lossless})
            for one in (image, noise("RGBA"))
            for lossless in (False, True)
        ),
        ("WEBP", image, frames),
        *(("TIFF", image.convert(mode), {}) for mode in ("1", "L", "P", "RGB")),
        *(("TIFF", noise(mode), {"compression": "tiff_lzw"}) for mode in ("LA", "RGBA", "CMYK")),
        *(
            ("TIFF", image, {"compression": kind})
            for kind in ("tiff_adobe_deflate", "packbits", "jpeg")
        ),
        ("TIFF", image.convert("YCbCr"), {"compression": "jpeg"}),
        ("TIFF", image.convert("1"), {"compression": "group4"}),
        ("TIFF", image, frames),
        ("TIFF", image, {"big_tiff": True}),
        ("JPEG", image, {"progressive": True}),
        ("PNG", noise("RGBA"), {}),
    ]
    for index, (kind, one, options) in enumerate(saved):
        one.save(folder / f"{kind}-{index}-{one.mode}", kind, **options)
    for kind, made in {"BMP": bmps(), "PPM": pnms(), "TIFF": tiffs()}.items():
        for name, data in made.items():
            (folder / f"{kind}-{name}").write_bytes(data)
    return sorted(folder.iterdir())
