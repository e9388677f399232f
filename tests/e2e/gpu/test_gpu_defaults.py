"""What the daemon chooses for a GPU pipeline, and the cards that it refuses."""

import numpy as np
import pytest

import feedline
from clients import RawStream
from feedline import _cuda, fn
from gpu_trainers import random_words
from harness import GPU_DAEMON, REAL_GPU, build, wait_until
from pipelines import decode, train


def prefetch_of(pipe, daemon):
    with RawStream(daemon, pipe._defined(), gpu_uuid=_cuda.open_device(0).uuid) as stream:
        assert stream.first.HasField("opened"), stream.first.error.message
        return stream.first.opened.prefetch


def batches_of(mebibytes, **settings):
    return build(lambda: fn.random.uniform(shape=[1 << 18]).gpu(), mebibytes, **settings)


def test_the_main_job_has_eight_batches_in_flight_in_both_clients(
    connect, dataset, gpu_daemon, new_daemon
):
    daemon = new_daemon(program=GPU_DAEMON)
    client = connect(train(dataset, "mixed", decoder={"gpu_backend": "host"}), daemon)
    client.run()
    client.run()
    wait_until(lambda: daemon.streams("batches") == [2 + 8])


def test_a_given_depth_is_honoured(gpu_daemon):
    depths = [1, 2, 16]
    assert [prefetch_of(random_words(prefetch_queue_depth=n), gpu_daemon) for n in depths] == depths


def test_the_default_depth_fits_a_sixteenth_of_the_memory_limit(gpu_daemon, new_daemon):
    daemon = new_daemon("--gpu-memory-limit", "320MiB", program=GPU_DAEMON)
    assert [prefetch_of(batches_of(size), daemon) for size in (1, 4, 6, 50)] == [8, 5, 3, 2]


@pytest.mark.skipif(REAL_GPU, reason="it needs the emulator's 16 GiB card")
def test_without_a_limit_the_default_depth_fits_a_64th_of_the_card(gpu_daemon):
    assert [prefetch_of(batches_of(size), gpu_daemon) for size in (32, 64, 200)] == [8, 4, 2]


def test_the_depth_stays_two_where_more_could_harm(gpu_daemon, files):
    def fed():
        return fn.external_source(name="x", dtype=np.uint8, ndim=0, layout="", device="gpu")

    ragged = decode(files, "mixed", gpu_backend="host")
    for pipe in (random_words("cpu"), random_words(lockstep=1), ragged, build(fed)):
        assert prefetch_of(pipe, gpu_daemon) == 2


@pytest.mark.skipif(REAL_GPU, reason="it needs the emulator's quirk")
def test_a_card_older_than_turing_is_refused_when_the_pipeline_is_built(gpu_daemon, new_daemon):
    daemon = new_daemon(program=GPU_DAEMON, env={"FEEDLINE_EMULATE": "volta"})
    with pytest.raises(
        feedline.Error, match=r"capability 7\.5 or later, but Emulated GPU has 7\.0"
    ):
        random_words(address=daemon.address).build()
    assert len(random_words("cpu", address=daemon.address).run()[0]) == 2
