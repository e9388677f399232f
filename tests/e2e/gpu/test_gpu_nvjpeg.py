"""What the daemon demands of nvJPEG before it trusts it, and how it waits for the GPU."""

import os
import struct

import numpy as np
import pytest

from harness import EMULATOR, GPU_DAEMON, REAL_GPU, cli, difference, epoch, picture, pillow
from pipelines import decode

pytestmark = pytest.mark.usefixtures("gpu_daemon")
emulated_only = pytest.mark.skipif(REAL_GPU, reason="needs the emulator's quirks")


@pytest.fixture
def with_quirks(new_daemon):
    def start(quirks, *flags):
        return new_daemon(*flags, program=GPU_DAEMON, env={"FEEDLINE_EMULATE": quirks})

    return start


def decoded(daemon, paths, **arguments):
    """The images, and the status of each decoder afterwards."""
    images = epoch(decode(paths, "mixed", address=daemon.address, **arguments))
    return images, {decoder["name"]: decoder for decoder in daemon.status()["gpus"][0]["decoders"]}


def assert_exact(images, paths):
    for image, path in zip(images, paths, strict=True):
        np.testing.assert_array_equal(image, pillow(path))


@pytest.fixture
def rare_files(tmp_path):
    """4:4:0 and 4:1:1.

    Pillow writes neither. But a scan of 4:2:2 or 4:2:0 has as many blocks in each unit as one
    of these, so another frame header makes it a valid file with its blocks rearranged.
    """
    paths = []
    for name, subsampling, factors, size in (
        ("440", 1, 0x12, (128, 32)),
        ("411", 2, 0x41, (32, 128)),
    ):
        paths.append(path := tmp_path / f"{name}.jpg")
        picture(64, 64).save(path, quality=90, subsampling=subsampling)
        data = bytearray(path.read_bytes())
        frame = data.index(b"\xff\xc0\x00\x11")
        struct.pack_into(">HH", data, frame + 5, *size)
        data[frame + 11] = factors
        path.write_bytes(data)
    return paths


@emulated_only
@pytest.mark.parametrize(
    ("quirks", "reason"),
    [
        ("old-nvjpeg", "decodes the edges of crops wrongly; Feedline needs 13.2 or later"),
        ("wrong-crop-edges", "differs from libjpeg-turbo's in 4:2:0"),
    ],
)
def test_an_nvjpeg_that_gets_the_edges_of_crops_wrong_is_not_used(
    files, with_quirks, quirks, reason
):
    images, decoders = decoded(with_quirks(quirks), files)
    assert_exact(images, files)
    for name in ("nvjpeg-hardware", "nvjpeg-gpu-hybrid", "nvjpeg-hybrid"):
        assert reason in decoders[name]["detail"]


@emulated_only
def test_doctor_names_an_old_nvjpeg_before_any_pipeline_has_run(with_quirks):
    env = os.environ | {"LD_LIBRARY_PATH": str(EMULATOR.parent)}
    result = cli("doctor", "--gpu", "--address", with_quirks("old-nvjpeg").address, env=env)
    assert result.returncode == 1
    assert "nvJPEG 13.1.0 in /" in result.stdout
    assert "nvidia-nvjpeg>=13.2" in result.stdout


@pytest.mark.parametrize("load", [0, 1])
def test_rare_samplings_are_within_the_tolerance(gpu_daemon, rare_files, load):
    images, _ = decoded(gpu_daemon, rare_files, hw_decoder_load=load)
    for image, path in zip(images, rare_files, strict=True):
        error = difference(image, pillow(path))
        assert error.max() <= 16, path
        assert REAL_GPU or error.max() == 1, "the emulated nvJPEG marks what it decodes"


@emulated_only
def test_a_backend_that_is_wrong_in_rare_samplings_loses_only_those(files, rare_files, with_quirks):
    daemon = with_quirks("wrong-rare-samplings")
    images, decoders = decoded(daemon, rare_files + files)
    assert_exact(images[:2], rare_files)
    assert all(decoder["usable"] for decoder in decoders.values())
    assert min(decoders[name]["images"] for name in ("nvjpeg-hardware", "nvjpeg-hybrid")) > 0
    for sampling in ("4:4:0", "4:1:1"):
        assert f"gets no {sampling} files: its test picture differs" in daemon.log.read_text()


@emulated_only
def test_an_image_that_nvjpeg_fails_on_changes_no_neighbour(files, gpu_daemon, with_quirks):
    expected, _ = decoded(gpu_daemon, files, hw_decoder_load=1)
    images, _ = decoded(with_quirks("fails-on-portraits"), files, hw_decoder_load=1)
    is_portrait = [image.shape[0] > image.shape[1] for image in images]
    assert set(is_portrait) == {True, False}
    for image, path, by_nvjpeg, on_host in zip(images, files, expected, is_portrait, strict=True):
        np.testing.assert_array_equal(image, pillow(path) if on_host else by_nvjpeg)


@emulated_only
@pytest.mark.parametrize(
    ("backend", "arguments"),
    [
        ("host", {"gpu_backend": "host"}),
        ("nvjpeg-hybrid", {"hw_decoder_load": 0}),
        ("nvjpeg-gpu-hybrid", {"hw_decoder_load": 0, "hybrid_huffman_threshold": 0}),
    ],
)
def test_a_busy_trainer_does_not_cost_a_time_slice_for_each_image(
    files, with_quirks, backend, arguments
):
    daemon = with_quirks("busy-trainer", "--threads", 2)
    decoded(daemon, files[:1], **arguments)  # The self-check waits too.

    def waits():
        return daemon.log.read_text().count("waited for a time slice")

    before, paths = waits(), files[:4] * 32
    images, decoders = decoded(daemon, paths, batch_size=64, **arguments)
    for image, path in zip(images, paths, strict=True):
        assert difference(image, pillow(path)).max() <= 1
    # Batches of the next epoch may have been prefetched, so the daemon's own count is needed.
    assert decoders[backend]["images"] >= len(paths)
    assert 0 < waits() - before < decoders[backend]["images"] / 4
