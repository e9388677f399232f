"""Host outputs go to a GPU straight from their slots, as `Loader(device="cuda")` sends them."""

import contextlib
import itertools
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from feedline import _cuda, fn, types
from feedline.plugin import _upload
from gpu_trainers import GLOBAL, Trainer, call_driver
from harness import REAL_GPU, assert_same, build, wait_until
from pipelines import RAMP, expected_ramps, ramps

BATCH_BYTES = 2 * RAMP.nbytes


@pytest.fixture(autouse=True)
def _use_a_small_daemon(new_daemon, monkeypatch):
    """It has so little memory that it writes a slot again after about 20 batches."""
    monkeypatch.setenv("FEEDLINE_ADDRESS", new_daemon("--memory-limit", "8MiB").address)


@pytest.fixture
def card(tmp_path, gpu_daemon):
    """A trainer with a stream, and a buffer for one batch."""
    with Trainer("python", tmp_path, gpu_daemon) as trainer:
        stream = trainer.new_stream()
        buffer = trainer.cuda("cuMemAlloc_v2", None, BATCH_BYTES)
        seen = trainer.cuda("cuMemAlloc_v2", None, BATCH_BYTES)
        trainer.callback(trainer.cuda, "cuMemFree_v2", buffer)
        trainer.callback(trainer.cuda, "cuMemFree_v2", seen)

        def read():
            """Returns the buffer as the stream's next work sees it."""
            result = np.empty((2, len(RAMP)), np.int32)
            trainer.cuda("cuMemcpyDtoDAsync_v2", seen, buffer, BATCH_BYTES, stream)
            trainer.cuda("cuStreamSynchronize", stream)
            trainer.cuda("cuMemcpyDtoH_v2", result.ctypes.data, seen, BATCH_BYTES)
            return result

        yield SimpleNamespace(
            trainer=trainer,
            stream=stream,
            buffer=buffer,
            read=read,
            upload=lambda output: _upload.upload(output, _cuda.open_device(0), buffer, stream),
        )


@pytest.fixture
def registrations(gpu_daemon, monkeypatch):
    """Lists each address that is offered to the driver, and whether it was registered."""
    driver, offers = _cuda._driver(), []
    register = driver.cuMemHostRegister

    def spy(address, size, flags):
        result = register(address, size, flags)
        offers.append((address, not result[0]))
        return result

    monkeypatch.setattr(driver, "cuMemHostRegister", spy)
    return offers


@contextlib.contextmanager
def with_no_wait_on_the_host():
    """The emulator then runs an upload only when a stream needs it."""
    may_wait, wait = threading.Event(), _cuda.Event.wait
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_cuda.Event, "wait", lambda event: may_wait.wait() and wait(event))
        try:
            yield
        finally:
            may_wait.set()


@pytest.mark.parametrize("quirk", ["", "no-read-only-registration"])
def test_each_slot_is_offered_once_and_uploads_are_right(card, registrations, quirk, monkeypatch):
    monkeypatch.setenv("FEEDLINE_EMULATE", quirk)
    pipe, slots = ramps(), {}
    for _ in range(40):
        output, offsets = pipe.run()
        if output._shared is not None:
            slots[output.as_array().ctypes.data] = output._shared.slot
        card.upload(output)
        assert_same(card.read(), expected_ramps(offsets))
    assert [address for address, _ in registrations] == list(slots)
    assert 0 < len(slots) < 30
    assert REAL_GPU or {is_registered for _, is_registered in registrations} == {not quirk}


@pytest.mark.parametrize("is_copy", [False, True], ids=["slot", "copy"])
def test_the_source_is_kept_until_the_upload_has_finished(card, is_copy):
    pipe = ramps()
    kept = [pipe.run() for _ in range(8 if is_copy else 0)]
    output, offsets = pipe.run()
    assert (output._shared is None) == is_copy
    source = weakref.ref(output._flat if is_copy else output._shared.lease)
    with with_no_wait_on_the_host():
        card.upload(output)
        del output, kept
        for _ in range(50):
            pipe.run()
        pipe.close()
        assert source() is not None
        assert_same(card.read(), expected_ramps(offsets))
    wait_until(lambda: source() is None)


def test_a_slot_is_unregistered_and_unmapped_once_nothing_needs_it(card, registrations):
    pipe = ramps()
    output = pipe.run()[0]
    address = output.as_array().ctypes.data
    with open("/proc/self/maps") as maps:
        (mapping,) = [line for line in maps if line.startswith(f"{address:x}-")]
    card.upload(output)
    del output
    pipe.close()

    def is_unmapped():
        with open("/proc/self/maps") as maps:
            return mapping not in list(maps)

    wait_until(is_unmapped)
    assert REAL_GPU or registrations == [(address, True)]
    assert call_driver(["cuMemHostUnregister", address])[0] != 0


def test_an_upload_leaves_a_capture_of_the_stream_valid(card):
    output, offsets = ramps().run()
    with card.trainer.capturing(card.stream, GLOBAL):
        card.upload(output)
    assert_same(card.read(), expected_ramps(offsets))


@pytest.mark.skipif(REAL_GPU, reason="the next test runs the real thing")
def test_the_loader_uploads_for_the_current_stream(card, monkeypatch):
    torch = pytest.importorskip("torch", reason="needs the frameworks extra")
    from feedline.plugin import _torch_memory

    current = SimpleNamespace(cuda_stream=card.stream)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _index: current)
    monkeypatch.setattr(_torch_memory, "allocate", lambda _gpu, _size: (card.buffer, card.read))
    monkeypatch.setattr(
        _torch_memory, "_claim", lambda read: torch.from_numpy(read().ravel().view(np.uint8))
    )
    output, offsets = ramps().run()
    with with_no_wait_on_the_host():
        tensor = _torch_memory.dense(output, device=torch.device("cuda", 0))
    assert_same(tensor.numpy(), expected_ramps(offsets))


@pytest.mark.skipif(not REAL_GPU, reason="PyTorch needs a real GPU")
def test_uploaded_tensors_are_safe_on_a_busy_side_stream(gpu_daemon):
    torch = pytest.importorskip("torch", reason="needs the frameworks extra")
    from feedline.plugin.pytorch import Loader

    results = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for values, offsets in itertools.islice(Loader(ramps(), device="cuda"), 40):
            torch.cuda._sleep(20_000_000)
            assert values.is_cuda
            results.append((values + 0, offsets + 0))
        for values, offsets in results:
            assert_same(values.cpu().numpy(), expected_ramps(offsets.cpu()))

    empty = build(lambda: fn.cast(types.Constant(RAMP[:0]), dtype=types.BFLOAT16), 2)
    (tensor,) = next(iter(Loader(empty, device="cuda")))
    assert (tensor.shape, tensor.dtype, tensor.is_cuda) == ((2, 0), torch.bfloat16, True)
