"""The mixed decoder and the seek index: changed and damaged files."""

import io
import mmap
import os
import time
import warnings

import numpy as np
import pytest
from PIL import Image

import feedline
from containers import write_records, write_tar
from feedline import fn, tfrecord
from harness import GPU_DAEMON, build, epoch, picture, pillow, public_data
from pipelines import decode

SETTLE_SECONDS = 3.1  # After so long, the daemon knows a file by its stamp.
INDEXED = {"device": "mixed", "gpu_backend": "indexed"}


@pytest.fixture(autouse=True)
def _use_gpu_daemon(gpu_daemon, monkeypatch):
    monkeypatch.setenv("FEEDLINE_ADDRESS", gpu_daemon.address)


def encode(image, **settings):
    image.save(buffer := io.BytesIO(), "JPEG", **settings)
    return buffer.getvalue()


def backend_counts(daemon):
    (gpu,) = daemon.status()["gpus"]
    return {decoder["name"]: decoder["images"] for decoder in gpu["decoders"]}


def with_other_quantiser(jpeg):
    """One byte differs, in a table that the index keeps."""
    at = jpeg.index(b"\xff\xdb") + 5
    return jpeg[:at] + bytes([jpeg[at] + 3]) + jpeg[at + 1 :]


def write_source(kind, path, jpegs):
    """Writes in place, and keeps the files' times as far as a program can."""
    if kind == "file":
        paths = [path.with_suffix(f".{i}.jpg") for i in range(len(jpegs))]
        for each, jpeg in zip(paths, jpegs, strict=True):
            each.write_bytes(jpeg)
    elif kind == "tar":
        paths = [path]
        write_tar(path, [(f"{i}.jpg", jpeg) for i, jpeg in enumerate(jpegs)])
    else:
        paths = [path]
        write_records(path, [{"image": (jpeg, "byte")} for jpeg in jpegs])
    for each in paths:
        os.utime(each, ns=(0, 0))
    return paths


def read_source(kind, paths):
    if kind == "file":
        return fn.readers.file(files=paths)[0]
    if kind == "tar":
        return fn.readers.webdataset(paths=paths, ext=["jpg"])
    features = {"image": tfrecord.FixedLenFeature((), tfrecord.string, "")}
    return fn.readers.tfrecord(path=paths, features=features)["image"]


def assert_settles_on(pipe, jpegs):
    """The first epochs may have been prefetched before the files changed."""
    images = [epoch(pipe) for _ in range(4)][-1]
    for image, jpeg in zip(images, jpegs, strict=True):
        np.testing.assert_array_equal(image, pillow(io.BytesIO(jpeg)))


def test_a_source_that_changed_is_not_decoded_by_its_old_map(tmp_path, new_daemon):
    pytest.importorskip("tfrecord", reason="needs the dev extra")
    daemon = new_daemon(program=GPU_DAEMON)
    first = encode(picture(40, 50))
    # Samples of one container that differ in a single byte must not be taken for each other.
    jpegs = [first, second := with_other_quantiser(first)]
    sources = {
        kind: write_source(kind, tmp_path / kind, jpegs) for kind in ("file", "tar", "records")
    }
    time.sleep(SETTLE_SECONDS)

    def decoder(kind):
        def define():
            return fn.decoders.image(read_source(kind, sources[kind]), **INDEXED)

        return build(define, 2, address=daemon.address, prefetch_queue_depth=1)

    pipes, sizes = {}, []
    for kind in sources:
        pipes[kind] = decoder(kind)
        assert_settles_on(pipes[kind], jpegs)
        sizes.append(daemon.status()["jpeg_index"]["bytes"])
    # The sources share two maps, and each has added its samples' versions as keys.
    assert daemon.status()["jpeg_index"]["files"] == 2
    assert sizes[0] < sizes[1] < sizes[2]

    for changed in ([second, first], [with_other_quantiser(second), second]):
        for kind, pipe in pipes.items():
            write_source(kind, tmp_path / kind, changed)
            assert_settles_on(pipe, changed)
    assert backend_counts(daemon)["host"] == 0


def test_a_picture_replaced_through_a_mapping_is_noticed(tmp_path):
    old, new = (encode(picture(60, 60, seed)).ljust(4096, b"\0") for seed in (1, 2))
    (path := tmp_path / "a.jpg").write_bytes(old)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:] = old  # Later writes to a page that is already dirty change no time.
        time.sleep(SETTLE_SECONDS)
        pipe = decode([path], "mixed", gpu_backend="indexed", prefetch_queue_depth=1)
        assert_settles_on(pipe, [old])
        mapping[:] = new
        assert_settles_on(pipe, [new])


def test_a_file_that_was_just_written_is_known_only_by_its_content(tmp_path, new_daemon):
    daemon = new_daemon(program=GPU_DAEMON)
    jpeg = encode(picture(40, 50))
    sizes = []
    for name in "ab":
        (path := tmp_path / f"{name}.jpg").write_bytes(jpeg)
        os.utime(path, (time.time() + 3600,) * 2)  # It stays new however slowly the test runs.
        epoch(decode([path], "mixed", gpu_backend="indexed", address=daemon.address))
        sizes.append(daemon.status()["jpeg_index"]["bytes"])
    assert 0 < sizes[0] == sizes[1]


def test_an_external_source_is_known_by_its_content():
    jpegs = [first := encode(picture(40, 50)), with_other_quantiser(first)] * 2
    batches = [[np.frombuffer(jpeg, np.uint8)] for jpeg in jpegs]
    pipe = build(lambda: fn.decoders.image(fn.external_source(batches), **INDEXED))
    for jpeg in jpegs:
        np.testing.assert_array_equal(pipe.run()[0].as_cpu().at(0), pillow(io.BytesIO(jpeg)))


def test_a_mapped_file_is_still_turned_and_limited(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    picture(40, 50).save(path := tmp_path / "a.jpg", exif=exif)
    (stored,) = epoch(decode([path], "mixed", gpu_backend="indexed", adjust_orientation=False))
    (turned,) = epoch(decode([path], "mixed", gpu_backend="indexed"))
    np.testing.assert_array_equal(turned, np.rot90(stored, -1))
    with pytest.raises(feedline.BatchError, match="max_pixels=1999"):
        decode([path], "mixed", gpu_backend="indexed", max_pixels=1999).run()


def test_crops_of_real_photographs_equal_the_cpus():
    paths = sorted(public_data("imagenet200").rglob("*.JPEG"))[::10]

    def define():
        encoded, _ = fn.readers.file(files=paths)
        crop = fn.decoders.image_random_crop
        return crop(encoded, seed=1, **INDEXED), crop(encoded, seed=1)

    on_gpu, on_cpu = build(define, len(paths), prefetch_queue_depth=1).run()
    for a, b in zip(on_gpu.as_cpu(), on_cpu, strict=True):
        np.testing.assert_array_equal(a, b)


def damaged_jpegs():
    plain = encode(picture(64, 80))
    restarts = encode(picture(64, 80), restart_marker_blocks=2)
    progressive = encode(picture(64, 80), progressive=True)
    middle = len(plain) * 3 // 4
    return {
        "cut-and-closed": plain[:middle] + b"\xff\xd9",
        "invalid-code": plain[:middle] + b"\xff\x00" * 8 + plain[middle:],
        "stray-marker": plain[:middle] + b"\xff\xd3" + plain[middle:],
        "spare-bytes": plain[:-2] + b"\x01" * 40 + b"\xff\xd9",
        "wrong-restart": restarts.replace(b"\xff\xd2", b"\xff\xd5", 1),
        "progressive": progressive[:-100] + b"\xff\xd9",
    }


def outcome(pipe):
    """The pixels and the warnings of one epoch."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return [image.tobytes() for image in epoch(pipe)], [str(w.message) for w in caught]


@pytest.mark.parametrize("flags", [[], ["--index-limit", 0], ["--libjpeg-only"]], ids=str)
def test_damaged_files_get_the_cpus_pixels_warnings_and_errors(tmp_path, new_daemon, flags):
    daemon = new_daemon(*flags, program=GPU_DAEMON)
    for name, jpeg in damaged_jpegs().items():
        (tmp_path / f"{name}.jpg").write_bytes(jpeg)
    paths = sorted(tmp_path.iterdir())
    for lenient in (False, True):
        common = {"lenient": lenient, "on_error": "skip", "name": "Decoder", "batch_size": 6}
        common["max_failure_share"] = 1
        expected = outcome(decode(paths, address=daemon.address, **common))
        assert expected[1]
        for settings in (
            {"hw_decoder_load": 1},
            {"hw_decoder_load": 0},
            {"hw_decoder_load": 0, "hybrid_huffman_threshold": 0},
            {"gpu_backend": "indexed"},
        ):
            pipe = decode(paths, "mixed", address=daemon.address, **common, **settings)
            assert outcome(pipe) == expected, settings
    assert not any(count for name, count in backend_counts(daemon).items() if "nvjpeg" in name)
