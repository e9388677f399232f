"""Plugins use the operator base on both devices, with kernels of their own."""

import os

import numpy as np
import pytest

import feedline
from feedline import fn
from harness import BUILD, GPU_DAEMON, REAL_GPU, assert_same, noise, run_batch

VIGNETTE = "examples/plugin/libvignette.so" if REAL_GPU else "emulator/libvignette_emulated.so"
IMAGES = [noise(5, 4, 3), noise(2, 7, 3), noise(9, 1, 3)]


@pytest.fixture
def address(gpu_daemon, new_daemon):
    return new_daemon("--plugin", BUILD / "tests/libtoy_plugin.so", program=GPU_DAEMON).address


def test_a_plugins_own_kernel_gives_the_cpus_bytes(gpu_daemon, new_daemon):
    if "FEEDLINE_TEST_DAEMON" in os.environ:
        pytest.skip("the plugin's kernel is built for the emulator of build/")
    address = new_daemon("--plugin", BUILD / VIGNETTE, program=GPU_DAEMON).address

    def define(x):
        return fn.example.vignette(x.gpu(), strength=0.8), fn.example.vignette(x, strength=0.8)

    on_gpu, on_cpu = run_batch(define, IMAGES, layout="HWC", address=address)
    for ours, cpus, image in zip(on_gpu, on_cpu, IMAGES, strict=True):
        assert_same(ours, cpus)
        assert ours.sum() < image.sum()


def test_an_operator_may_have_several_outputs(address, device):
    upper, lower, _ = run_batch(lambda x: tuple(fn.toy.halves(x)), IMAGES, device, address=address)
    for top, bottom, image in zip(upper, lower, IMAGES, strict=True):
        assert_same(top, image[: len(image) // 2])
        assert_same(bottom, image[len(image) // 2 :])


def test_each_sample_is_described_once_even_if_it_is_asked_about_in_advance(address, device):
    def define(x):
        return fn.toy.halves(fn.resize(x, size=6))[2]

    (counts,) = run_batch(define, IMAGES, device, "HWC", address=address, prefetch_queue_depth=1)
    assert sorted(counts) == [1, 2, 3]


def test_an_error_in_the_emit_step_blames_its_sample(address, device):
    with pytest.raises(feedline.Error, match=r"sample 1: .*one row has no halves"):
        run_batch(
            lambda x: fn.toy.halves(x)[0], [IMAGES[0], noise(1, 4, 3)], device, address=address
        )


def test_an_operator_with_only_a_cpu_form_takes_gpu_data(address):
    (results,) = run_batch(lambda x: fn.toy.negative(x), IMAGES, "gpu", address=address)
    for result, image in zip(results, IMAGES, strict=True):
        assert_same(result, np.invert(image))
