"""The ResNet-50 examples on the GPU, with the indexed decoder and float16, against the CPU path.

They read the public ImageNet samples if FEEDLINE_TEST_DATA names them, and generated JPEGs if not.
"""

import os
import shutil
import subprocess
import sys

import pytest

from feedline import Pipeline, types
from harness import (
    BUILD,
    EMULATOR,
    GPU_DAEMON,
    REAL_GPU,
    ROOT,
    WRAPPER,
    assert_same,
    cli,
    public_data,
)

sys.path.append(str(ROOT / "examples"))
import resnet


@pytest.fixture
def photos(dataset, tmp_path):
    if WRAPPER or "FEEDLINE_TEST_DAEMON" in os.environ:
        return dataset  # A sanitizer is too slow for the public samples.
    if (BUILD / "images").is_dir():  # A GPU bundle has them there.
        everything = BUILD / "images"
    elif os.environ.get("FEEDLINE_TEST_DATA"):
        everything = public_data("imagenet200")
    else:
        return dataset
    if REAL_GPU:
        return everything
    # The emulator would take minutes for all of them.
    for path in sorted(everything.glob("*/*"))[::10]:
        (tmp_path / "photos" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "photos" / path.parent.name)
    return tmp_path / "photos"


@pytest.fixture
def gpu(gpu_daemon, new_daemon):
    daemon = new_daemon(program=GPU_DAEMON)
    yield daemon
    if not REAL_GPU:
        # The emulator may need longer for the prefetched batches than a stopping daemon waits.
        assert daemon.process.poll() is None, daemon.log.read_text()
        daemon.kill()


def environment(daemon):
    driver = {} if REAL_GPU else {"LD_LIBRARY_PATH": str(EMULATOR.parent)}
    return os.environ | driver | {"FEEDLINE_ADDRESS": daemon.address}


def assert_same_epoch(on_gpu, on_cpu):
    for ours, cpus in zip(on_gpu, on_cpu, strict=True):
        assert ours.paths == cpus.paths
        assert (type(ours[0]).__name__, ours[0].dtype) == ("TensorListGPU", types.FLOAT16)
        assert_same(ours[0].as_cpu().as_array(), cpus[0].as_array())
        assert_same(ours[1].as_array(), cpus[1].as_array())


def assert_indexed_over_ipc(daemon):
    counts = {d["name"]: d["images"] for d in daemon.status()["gpus"][0]["decoders"]}
    assert counts.keys() == {"host", "indexed"}
    assert counts["indexed"] > 3 * counts["host"]
    assert daemon.streams("transport")[-1] == "CUDA IPC"


def test_feedline_run_gives_the_cpus_batches(photos, gpu):
    spec = [ROOT / "examples/resnet_train.yaml", f"--set=root={photos}", "--set=dtype=float16"]
    spec += ["--set=device=mixed", "--set=gpu_backend=indexed"]
    # A client of the same spec keeps the batches that the command receives in the daemon's cache.
    assert cli("submit", *spec, "--name=job", env=environment(gpu)).returncode == 0
    on_gpu = Pipeline.attach("job", address=gpu.address, prefetch_queue_depth=1)
    on_gpu.build()
    result = cli("run", *spec, env=environment(gpu))
    assert result.returncode == 0, result.stderr
    assert "output 0: float16 [3, 224, 224] CHW on the GPU" in result.stdout

    assert_same_epoch(on_gpu, resnet.train(photos, dtype=types.FLOAT16))
    assert gpu.streams("shared_batches")[0] >= len(on_gpu)
    assert_indexed_over_ipc(gpu)


def test_the_python_example_gives_the_cpus_batches(photos, gpu):
    definitions = (resnet.train, resnet.validate)
    settings = {"address": gpu.address, "prefetch_queue_depth": 1}
    pipes = [d(photos, "mixed", "indexed", types.FLOAT16, **settings) for d in definitions]
    for pipe in pipes:
        pipe.build()  # These keep the example's batches in the cache.
    command = [sys.executable, ROOT / "examples/resnet.py", photos, "--device=mixed"]
    command += ["--gpu-backend=indexed", "--dtype=float16"]
    lines = subprocess.check_output(command, env=environment(gpu), text=True).splitlines()

    for define, on_gpu, line in zip(definitions, pipes, lines, strict=True):
        assert line.startswith(f"{define.__name__}: {on_gpu.epoch_size('Reader')} images")
        assert_same_epoch(on_gpu, define(photos, dtype=types.FLOAT16))
    for shared, pipe in zip(gpu.streams("shared_batches"), pipes, strict=True):
        assert shared >= len(pipe)
    assert_indexed_over_ipc(gpu)
