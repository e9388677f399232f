"""A trainer's CUDA graph capture survives all that the clients do meanwhile."""

import concurrent.futures

import pytest

from gpu_trainers import (
    BLOCKING,
    GLOBAL,
    NON_BLOCKING,
    RELAXED,
    THREAD_LOCAL,
    Trainer,
    call_driver,
    first_words,
    random_words,
)
from harness import GPU_DAEMON, REAL_GPU

CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED = 900, 901


@pytest.fixture(params=["python", "cpp"])
def language(request):
    return request.param


@pytest.mark.parametrize("sharing", ["handles", "descriptors"])
def test_batches_arrive_during_a_capture(language, sharing, tmp_path, gpu_daemon, new_daemon):
    daemon = new_daemon("--gpu-sharing", sharing, program=GPU_DAEMON)
    with Trainer(language, tmp_path, daemon) as trainer:
        stream = trainer.new_stream()
        trainer.client.take()
        # The client maps new slots, allocates, copies, waits, and queries the events of old blocks.
        with trainer.capturing(stream):
            trainer.start_reading(stream)
            trainer.pass_over(20)
        trainer.client.take()
        assert trainer.word_at(trainer.client.address()) == first_words(22)[-1]


@pytest.mark.parametrize("flags", [NON_BLOCKING, BLOCKING], ids=["non-blocking", "blocking"])
@pytest.mark.parametrize("mode", [GLOBAL, THREAD_LOCAL], ids=["global", "thread-local"])
def test_a_batch_dies_while_its_stream_is_captured(language, flags, mode, tmp_path, gpu_daemon):
    with Trainer(language, tmp_path, gpu_daemon) as trainer:
        stream = trainer.new_stream(flags)
        trainer.client.take()
        trainer.client.use_on(stream)
        trainer.start_reading(stream)
        with trainer.capturing(stream, mode):
            trainer.pass_over(12)
        trainer.pass_over(12)
        assert trainer.finish_reading(stream) == first_words(1)[0]


def test_the_trainers_thread_keeps_its_capture_mode(language, tmp_path, gpu_daemon):
    with Trainer(language, tmp_path, gpu_daemon) as trainer:
        trainer.pass_over(2)
        # The output starts as 0, which is the global mode, and returns the thread's.
        assert trainer.cuda("cuThreadExchangeStreamCaptureMode", None) == GLOBAL


@pytest.mark.skipif(REAL_GPU, reason="it tests the emulator")
@pytest.mark.parametrize(
    ("mode", "on_other_thread", "is_allowed"),
    [
        (GLOBAL, True, False),
        (THREAD_LOCAL, True, True),
        (THREAD_LOCAL, False, False),
        (RELAXED, False, True),
    ],
)
def test_the_emulator_forbids_what_cuda_does(
    mode, on_other_thread, is_allowed, tmp_path, gpu_daemon
):
    with (
        Trainer("python", tmp_path, gpu_daemon) as trainer,
        concurrent.futures.ThreadPoolExecutor(1) as other_thread,
    ):
        stream, event = trainer.new_stream(), trainer.cuda("cuEventCreate", None, 0)
        trainer.cuda("cuStreamBeginCapture_v2", stream, mode)
        query = ["cuEventQuery", event]
        status, _ = (
            other_thread.submit(call_driver, query).result()
            if on_other_thread
            else call_driver(query)
        )
        ending, _ = call_driver(["cuStreamEndCapture", stream, None])
        trainer.cuda("cuEventDestroy_v2", event)
    assert (status, ending) == (
        (0, 0) if is_allowed else (CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED)
    )


@pytest.mark.skipif(not REAL_GPU, reason="PyTorch needs a real GPU")
def test_pytorch_captures_a_step_while_its_loader_works(gpu_daemon):
    import torch

    from feedline.plugin.pytorch import Loader

    on_host = random_words("cpu")
    expected = [on_host.run()[0].as_array() // 2 for _ in range(24)]
    batches = iter(Loader(random_words(address=gpu_daemon.address)))
    static = next(batches)[0].clone()
    assert (static // 2).tolist() == expected[0].tolist()  # This also loads the kernel.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        halves = static // 2
        early = [next(batches)[0] for _ in range(20)]  # More than were prefetched.
    for batch, right in zip(
        early + [next(batches)[0] for _ in range(3)], expected[1:], strict=True
    ):
        static.copy_(batch)
        graph.replay()
        assert halves.tolist() == right.tolist()
