"""The GPU path, through CUDA IPC into this process: emulated, unless FEEDLINE_TEST_GPU=real."""

import ctypes
import functools
import itertools
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import feedline
from feedline import _cuda, _dlpack, fn, types
from harness import (
    EMULATOR,
    GPU_DAEMON,
    REAL_GPU,
    ROOT,
    build,
    cli,
    difference,
    epoch,
    picture,
    pillow,
)
from pipelines import decode, train

emulated_only = pytest.mark.skipif(REAL_GPU, reason="needs the emulator's quirks")
# In levels of 255, as docs/gpu.md states them.
NVJPEG_MEAN_ERROR = 1.0
NVJPEG_MAX_ERROR = 16 if REAL_GPU else 1


@pytest.fixture(autouse=True)
def _use_gpu_daemon(gpu_daemon, monkeypatch):
    monkeypatch.setenv("FEEDLINE_ADDRESS", gpu_daemon.address)


def decoders(daemon):
    (gpu,) = daemon.status()["gpus"]
    return {decoder["name"]: decoder for decoder in gpu["decoders"]}


def assert_decoded(images, paths):
    for image, path in zip(images, paths, strict=True):
        error = difference(image, pillow(path))
        assert error.max() <= NVJPEG_MAX_ERROR, path
        assert error.mean() <= NVJPEG_MEAN_ERROR, path


def coin():
    return fn.random.coin_flip(seed=1)


@pytest.mark.parametrize(
    "operator",
    [
        lambda x: fn.resize(x, size=[40, 150]),
        lambda x: fn.resize(x, resize_shorter=33, interp_type="gaussian"),
        lambda x: fn.resize(x, resize_x=-50, interp_type="nearest"),
        lambda x: fn.resize(x, size=64, interp_type="cubic", dtype=types.FLOAT),
        lambda x: fn.resize(fn.cast(x, dtype=types.INT16), size=32, interp_type="lanczos3"),
        lambda x: fn.resize(fn.crop_mirror_normalize(x), size=20),
        lambda x: fn.random_resized_crop(x, size=48, seed=1),
        lambda x: fn.crop(x, crop=[99, 50], out_of_bounds_policy="pad", fill_values=9),
        lambda x: fn.flip(x, horizontal=coin(), vertical=1),
        lambda x: fn.crop_mirror_normalize(x, crop=60, mirror=coin(), mean=[9, 8, 7], std=58.4),
        lambda x: fn.crop_mirror_normalize(x, std=7, dtype=types.FLOAT16, output_layout="HWC"),
        lambda x: fn.crop_mirror_normalize(x, mean=128, dtype=types.INT8, pad_output=True),
        lambda x: fn.cast(fn.crop_mirror_normalize(x, mean=99, std=0.4), dtype=types.INT8),
        lambda x: fn.flip(fn.flip(fn.flip(x).cpu(), vertical=1).to(x.device)),
    ],
)
def test_gpu_operators_match_the_cpus(files, operator):
    def define():
        images = fn.decoders.image(fn.readers.file(files=files[::3])[0])
        return operator(images.gpu()), operator(images)

    for on_gpu, on_cpu in build(define, 3):
        assert isinstance(on_gpu, feedline.TensorListGPU)
        assert (on_gpu.dtype, on_gpu.layout()) == (on_cpu.dtype, on_cpu.layout())
        for a, b in zip(on_gpu.as_cpu(), on_cpu, strict=True):
            assert difference(a, b).max() == 0


def test_scalars_and_empty_tensors_go_up_and_come_down():
    def define():
        big = types.Constant(2**60 + 1, device="gpu")
        nothing = fn.cast(fn.random.normal(shape=[0]).gpu(), dtype=types.INT8)
        return fn.cast(big, dtype=types.UINT64), big.cpu(), nothing, nothing.cpu()

    up, down, nothing, nothing_down = build(define, 2).run()
    assert up[1].as_cpu() == down[1] == 2**60 + 1
    assert nothing.as_cpu().as_array().shape == nothing_down.as_array().shape == (2, 0)


def test_the_training_pipeline_matches_the_cpus_in_both_clients(connect, dataset, gpu_daemon):
    on_gpu = connect(train(dataset, "mixed"), gpu_daemon).loop()
    for ours, cpus in zip(on_gpu, connect(train(dataset)).loop(), strict=True):
        images = [np.frombuffer(batch.pop("outputs")[0], np.float32) for batch in (ours, cpus)]
        assert ours == cpus
        assert difference(*images).max() * 64 <= NVJPEG_MAX_ERROR + 1
        assert difference(*images).mean() * 64 <= NVJPEG_MEAN_ERROR


def test_gpu_bytes_do_not_depend_on_threads_or_batch_size(dataset, new_daemon):
    def run(threads, batch_size):
        address = new_daemon("--threads", threads, program=GPU_DAEMON).address
        return np.stack(epoch(train(dataset, "mixed", batch_size=batch_size, address=address)))

    expected = run(2, 4)
    np.testing.assert_array_equal(run(1, 22), expected)
    np.testing.assert_array_equal(run(8, 1), expected)


def test_mixed_takes_all_that_cpu_does_and_uses_every_backend(files, tmp_path, new_daemon):
    daemon = new_daemon(program=GPU_DAEMON)
    image = picture(50, 60)
    image.save(tmp_path / "a.png")
    image.convert("CMYK").save(tmp_path / "cmyk.jpg")
    image.convert("L").save(tmp_path / "grey.jpg")
    paths = files + sorted(tmp_path.iterdir())
    pipe = decode(paths, "mixed", hybrid_huffman_threshold=20_000, address=daemon.address)
    assert_decoded(epoch(pipe), paths)
    for name, decoder in decoders(daemon).items():
        # Whether this card ought to have engines is for scripts/gpu-check to say.
        is_absent = not decoder["usable"] and "test picture" not in decoder["detail"]
        lacks_engines = REAL_GPU and name == "nvjpeg-hardware" and is_absent
        assert decoder["images"] > 0 or lacks_engines, decoder


@pytest.mark.parametrize("color", [types.RGB, types.BGR])
def test_indexed_decoding_matches_the_cpus_exactly(files, tmp_path, new_daemon, color):
    daemon = new_daemon(program=GPU_DAEMON)
    choices = itertools.product((0, 1, 2), ((9, 7), (75, 203)), (0, 5))
    for index, (sampling, size, restart) in enumerate(choices):
        settings = {"subsampling": sampling, "restart_marker_blocks": restart}
        picture(*size).save(tmp_path / f"{index}.jpg", quality=100 - 7 * index, **settings)
    picture(50, 60).convert("L").save(tmp_path / "grey.jpg")
    baseline = sorted(tmp_path.iterdir())
    picture(50, 60).save(tmp_path / "a.png")
    picture(50, 60).save(tmp_path / "progressive.jpg", progressive=True)
    paths = [tmp_path / "a.png", *baseline, tmp_path / "progressive.jpg"]

    def define():
        encoded, _ = fn.readers.file(files=paths)
        settings = {"output_type": color, "gpu_backend": "indexed"}
        return tuple(
            decoder(encoded, device=device, **settings)
            for decoder in (
                fn.decoders.image,
                functools.partial(fn.decoders.image_random_crop, seed=1),
            )
            for device in ("mixed", "cpu")
        )

    pipe = build(define, 4, address=daemon.address)
    for batch in itertools.chain(pipe, pipe):
        for on_gpu, on_cpu in (batch[:2], batch[2:]):
            for a, b in zip(on_gpu.as_cpu(), on_cpu, strict=True):
                np.testing.assert_array_equal(a, b)
    counts = {name: decoder["images"] for name, decoder in decoders(daemon).items()}
    assert counts.keys() == {"host", "indexed"}
    assert counts["indexed"] >= 4 * len(baseline)
    assert counts["host"] < counts["indexed"] / 4


def test_indexed_decoding_names_a_damaged_file_and_goes_on(files, tmp_path):
    picture(90, 90).save(cut := tmp_path / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:-300])
    pipe = decode([files[0], cut, files[1]], "mixed", gpu_backend="indexed", on_error="skip")
    with pytest.warns(feedline.SampleWarning, match="cut.jpg.*truncated"):
        images = epoch(pipe)
    for image, path in zip(images, files[:2], strict=True):
        np.testing.assert_array_equal(image, pillow(path))


def test_mixed_decodes_other_colour_spaces(files):
    bgr = epoch(decode(files, "mixed", output_type=types.BGR))
    assert_decoded([image[..., ::-1] for image in bgr], files)
    grey = epoch(decode(files[:1], "mixed", output_type=types.GRAY))[0]
    np.testing.assert_array_equal(grey[..., 0], pillow(files[0], "L"))


@pytest.mark.parametrize("quirks", ["", pytest.param("no-hardware-roi", marks=emulated_only)])
def test_a_mixed_decoder_takes_argument_inputs(files, new_daemon, quirks):
    daemon = new_daemon(program=GPU_DAEMON, env={"FEEDLINE_EMULATE": quirks})

    def define():
        encoded, _ = fn.readers.file(files=files)
        where = {"crop": [40, 50], "crop_pos_x": fn.random.uniform(range=[0, 1])}
        return tuple(fn.decoders.image_crop(encoded, device=d, **where) for d in ("mixed", "cpu"))

    mixed, cpu = build(define, 22, address=daemon.address).run()
    assert difference(mixed.as_cpu().as_array(), cpu.as_array()).max() <= NVJPEG_MAX_ERROR
    engines = decoders(daemon)["nvjpeg-hardware"]
    assert engines["images"] > 0 or (REAL_GPU and not engines["usable"])


def test_host_decoding_is_exact_and_leaves_nvjpeg_alone(files, new_daemon):
    daemon = new_daemon(program=GPU_DAEMON)
    images = epoch(decode(files, "mixed", gpu_backend="host", address=daemon.address))
    for image, path in zip(images, files, strict=True):
        np.testing.assert_array_equal(image, pillow(path))
    assert list(decoders(daemon)) == ["host"]


@emulated_only
@pytest.mark.parametrize(
    ("quirks", "dropped", "reason"),
    [
        ("wrong-hardware", ["hardware"], "differs from libjpeg-turbo's"),
        ("wrong-hybrid", ["gpu-hybrid", "hybrid"], "differs from libjpeg-turbo's"),
        ("no-engines", ["hardware"], "not on this GPU"),
        ("no-nvjpeg", ["hardware", "gpu-hybrid", "hybrid"], "failed to start"),
    ],
)
def test_a_backend_that_fails_its_check_is_dropped(files, new_daemon, quirks, dropped, reason):
    daemon = new_daemon(program=GPU_DAEMON, env={"FEEDLINE_EMULATE": quirks})
    assert_decoded(epoch(decode(files, "mixed", address=daemon.address)), files)
    unusable = {name: d["detail"] for name, d in decoders(daemon).items() if not d["usable"]}
    assert list(unusable) == [f"nvjpeg-{name}" for name in dropped]
    for name, detail in unusable.items():
        assert reason in detail
        assert f"decoder {name} is dropped: {detail}" in daemon.log.read_text()


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["cut", "cut-and-closed"])
def test_a_corrupt_file_is_named_and_changes_no_neighbour(files, tmp_path, ending):
    (tmp_path / "bad.jpg").write_bytes(files[1].read_bytes()[:3000] + ending)
    paths = [files[0], tmp_path / "bad.jpg", *files[2:8]]
    pipe = decode(paths, "mixed", hw_decoder_load=1)
    with pytest.raises(feedline.BatchError, match=r"bad\.jpg.*bad JPEG"):
        pipe.run()
    assert_decoded(pipe.run()[0].as_cpu(), paths[4:])
    with pytest.warns(feedline.SampleWarning, match=r"bad\.jpg"):
        skipped = epoch(decode(paths, "mixed", hw_decoder_load=1, on_error="skip"))
    clean = epoch(decode(files[:8], "mixed", hw_decoder_load=1))
    for a, b in zip(skipped, clean[:1] + clean[2:], strict=True):
        np.testing.assert_array_equal(a, b)


def test_a_gpu_operators_error_names_the_sample(files):
    def define():
        return fn.crop(fn.decoders.image(fn.readers.file(files=files)[0], device="mixed"), crop=72)

    pipe = build(define, 2)
    with pytest.raises(feedline.BatchError, match=r"00\.jpg.*\(crop\).*does not fit"):
        pipe.run()
    assert pipe.run()[0].shape() == [(72, 72, 3)] * 2


def test_outgrown_slots_are_freed_only_after_the_client_closes_them(connect, tmp_path, gpu_daemon):
    paths = [tmp_path / f"{side}.png" for side in (10, 11, 12, 900, 901, 13, 1300, 14, 15)]
    for path in paths:
        Image.new("RGB", (int(path.stem),) * 2, (int(path.stem) % 256, 2, 3)).save(path)
    client = connect(decode(paths, "mixed", batch_size=1), gpu_daemon)
    client.loop(2)
    assert [batch["outputs"][0] for batch in client.loop()] == [pillow(p).tobytes() for p in paths]


def test_gpu_batches_outlive_the_daemon_and_a_new_one_continues(connect, dataset, new_daemon):
    daemon = new_daemon(program=GPU_DAEMON)
    client = connect(train(dataset, "mixed"), daemon)
    seen = [client.keep() for _ in range(8)]
    daemon.kill()
    assert client.kept() == seen
    daemon.start()
    seen += [client.run() for _ in range(6)]
    fresh = connect(train(dataset, "mixed"), daemon)
    assert seen == [fresh.run() for _ in range(14)]


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_dlpack_memory_is_not_reused_under_a_consumers_stream(max_version):
    pipe = build(lambda: fn.random.uniform(shape=[1000]).gpu(), 2)
    (first,) = pipe.run()
    (target,) = pipe.run()
    expected = first.as_cpu().as_array()
    with first._memory.gpu.current():
        stream = _cuda._call("cuStreamCreate", 1)
        capsule = first.__dlpack__(stream=int(stream), max_version=max_version)
        name = _dlpack._name_of(capsule)
        tensor = _dlpack._pointer_of(capsule, name) + (32 if name.endswith(b"versioned") else 0)
        assert (ctypes.c_int32 * 3).from_address(tensor + 8)[:] == [2, 0, 2]  # CUDA 0, two axes.
        source = ctypes.c_uint64.from_address(tensor).value
        # The emulator runs this copy as late as it may.
        for offset in range(0, 8000, 1000):
            to = target.as_tensor().data_ptr() + offset
            _cuda._call("cuMemcpyDtoDAsync", to, source + offset, 1000, stream)
        del first, capsule
        for _ in range(3):
            pipe.run()
        _cuda._call("cuStreamDestroy", stream)
    np.testing.assert_array_equal(target.as_cpu(), expected)


@pytest.mark.skipif(not REAL_GPU, reason="PyTorch needs a real GPU")
def test_pytorch_takes_gpu_batches(dataset):
    import torch

    for images, _ in train(dataset, "mixed"):
        tensor = torch.from_dlpack(images)
        assert tensor.data_ptr() == images.as_tensor().data_ptr()
        np.testing.assert_array_equal(tensor.cpu(), images.as_cpu())


def run_example(dataset, env):
    command = [sys.executable, ROOT / "examples/resnet.py", dataset, "--device", "mixed"]
    python = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    flags = ["--set", f"root={dataset}", "--set", "device=mixed"]
    return python, cli("run", ROOT / "examples/resnet_train.yaml", *flags, env=os.environ | env)


@emulated_only
def test_gpus_are_matched_by_uuid(files, tmp_path, new_daemon):
    shutil.copy(files[0], tmp_path)
    daemon = new_daemon(program=GPU_DAEMON, env={"CUDA_VISIBLE_DEVICES": "1,0"})
    env = {"LD_LIBRARY_PATH": str(EMULATOR.parent), "FEEDLINE_ADDRESS": daemon.address}
    for result in run_example(tmp_path, env | {"CUDA_VISIBLE_DEVICES": "0"}):
        assert result.returncode == 0, result.stderr
    assert [gpu["uuid"][-2:] for gpu in daemon.status()["gpus"]] == ["e0"]

    blind = new_daemon(program=GPU_DAEMON, env={"CUDA_VISIBLE_DEVICES": "0"})
    with pytest.raises(feedline.Error, match=r"GPU-.*e1, is not among the 1 that the daemon sees"):
        decode(files, "mixed", device_id=1, address=blind.address).build()


def test_asking_for_a_gpu_where_there_is_none_is_an_error(dataset, files, new_daemon):
    for result in run_example(dataset, {"CUDA_VISIBLE_DEVICES": ""}):
        assert result.returncode == 1
        assert "the pipeline needs a GPU" in result.stderr
    with pytest.raises(feedline.Error, match="needs GPU 99"):
        decode(files, "mixed", device_id=99).build()
    without = new_daemon(env={"CUDA_VISIBLE_DEVICES": ""})
    with pytest.raises(feedline.Error, match="needs a GPU, but the daemon can use none"):
        decode(files, "mixed", address=without.address).build()


@emulated_only
def test_a_passing_lack_of_memory_drops_no_backend(files, new_daemon):
    daemon = new_daemon(program=GPU_DAEMON, env={"FEEDLINE_EMULATE": "full-at-first"})
    pipe = decode(files, "mixed", address=daemon.address)
    with pytest.raises(feedline.Error, match="no memory"):
        pipe.build()
    pipe.run()
    assert [decoder["usable"] for decoder in decoders(daemon).values()] == [True] * 4


def test_a_strong_reduction_keeps_its_precision():
    def define():
        image = fn.random.uniform(range=[200, 255], shape=[1500, 2000], dtype=types.UINT8)
        return tuple(fn.resize(x, size=1, dtype=types.FLOAT) for x in (image.gpu(), image))

    on_gpu, on_cpu = build(define).run()
    assert difference(on_gpu.as_cpu().at(0), on_cpu.at(0)).max() < 0.01
