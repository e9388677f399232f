"""The example plugin, built as a user would build it: against the installed headers."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import feedline
from feedline import fn, ops
from harness import BUILD, DAEMON, GPU_DAEMON, ROOT, assert_same, run_batch, script

WHITE = [np.full((4, 4, 3), 255, np.uint8), np.full((1, 1, 3), 255, np.uint8)]


def build_plugin(tmp_path_factory, option):
    prefix, folder = tmp_path_factory.mktemp("installed"), tmp_path_factory.mktemp("plugin")
    shutil.copytree(ROOT / "examples/plugin", folder, dirs_exist_ok=True)
    for arguments in (
        ["--install", BUILD, "--component", "development", "--prefix", prefix],
        ["-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix}", option],
        ["--build", "build"],
    ):
        subprocess.run(["cmake", *arguments], cwd=folder, check=True)
    return folder / "build/libvignette.so"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    """It has no kernels, so that the emulated GPU's daemon can run it too."""
    return build_plugin(tmp_path_factory, "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON")


def test_nvcc_adds_its_kernel_and_a_daemon_with_no_gpu_still_runs_it(tmp_path_factory, new_daemon):
    if not (BUILD / "ops/libfeedline_kernels.a").exists():
        pytest.skip("built without nvcc")
    plugin = build_plugin(tmp_path_factory, "-DCMAKE_CUDA_ARCHITECTURES=90-real")
    assert b".nv_fatbin" in plugin.read_bytes()
    address = new_daemon("--plugin", plugin).address
    ((square, _),) = run_batch(
        lambda x: fn.example.vignette(x), WHITE, "cpu", "HWC", address=address
    )
    assert square[0, 0, 0] == round(255 * (1 - 2 * 9 / 64))


def test_its_operator_is_like_any_other(plugin, new_daemon, device):
    daemon = new_daemon("--plugin", plugin, program=GPU_DAEMON if device == "gpu" else DAEMON)

    def attempt(define):
        return run_batch(define, WHITE, device, "HWC", address=daemon.address)

    (square, dot), (same, _) = attempt(
        lambda x: (
            fn.example.vignette(x, strength=x.shape()[0] / 4),
            ops.example.Vignette(strength=0)(x),
        )
    )
    squares = np.array([3, 1, 1, 3]) ** 2 / 64
    assert_same(square[..., 0], np.uint8(np.round(255 * (1 - 2 * np.add.outer(squares, squares)))))
    assert_same(dot, WHITE[1])
    assert_same(same, WHITE[0])
    with pytest.raises(feedline.Error, match='did you mean "strength"'):
        attempt(lambda x: fn.example.vignette(x, strenght=1))
    with pytest.raises(AttributeError, match=r"did you mean 'example\.vignette'"):
        attempt(lambda x: fn.example.vignete(x))


def test_a_daemon_without_it_has_no_such_operator():
    with pytest.raises(AttributeError, match="there is no operator 'example'"):
        run_batch(lambda x: fn.example.vignette(x), WHITE)


def test_a_clients_own_daemon_takes_it_from_the_environment(plugin, own_environment):
    program = "from feedline import fn; print(fn.example.vignette.__doc__)"
    client = script(program, env=own_environment | {"FEEDLINE_PLUGINS": str(plugin)})
    assert "strength: 1 makes the corners black" in client.communicate()[0]


def refusal(*plugins):
    flags = [word for path in plugins for word in ("--plugin", path)]
    result = subprocess.run([DAEMON, *flags, "--print-schemas"], capture_output=True, text=True)
    assert result.returncode == 1
    return result.stderr


def test_what_cannot_be_loaded_stops_the_daemon(plugin, tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.so")
    libm = re.search(r"/\S+/libm\.so\.6", Path("/proc/self/maps").read_text())[0]
    assert "no FEEDLINE_PLUGIN" in refusal(libm)
    assert 'collides with "example.vignette"' in refusal(plugin, shutil.copy(plugin, tmp_path))
    (tmp_path / "old.so").write_bytes(plugin.read_bytes().replace(b", headers ", b", Headers "))
    assert "rebuild it with this daemon's headers" in refusal(tmp_path / "old.so")


def test_a_plugin_for_another_abseil_is_told_which_one_it_needs(plugin, tmp_path):
    original = plugin.read_bytes()
    release = re.search(rb", Abseil (\d{8})", original)[1]
    # The first copy differs only in its label. The second also needs libraries that are absent.
    for old in (b", Abseil " + release, release):
        (tmp_path / "other.so").write_bytes(original.replace(old, old[:-8] + b"19990101"))
        assert f'Abseil {release.decode()}"' in refusal(tmp_path / "other.so")
