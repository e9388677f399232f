"""Where the clients copy GPU batches to, and when they use that memory again."""

import sys
import threading
import weakref
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest

from feedline import _cuda, _gpu_memory, _jax, fn, types
from gpu_trainers import NON_BLOCKING, Trainer, call_driver, first_words, random_words
from harness import GPU_DAEMON, REAL_GPU, assert_same, build, epoch
from pipelines import decode

real_only = pytest.mark.skipif(not REAL_GPU, reason="the framework needs a real GPU")


@pytest.fixture(autouse=True)
def _use_gpu_daemon(gpu_daemon, monkeypatch):
    monkeypatch.setenv("FEEDLINE_ADDRESS", gpu_daemon.address)


@pytest.fixture
def trainer(tmp_path, gpu_daemon):
    with Trainer("python", tmp_path, gpu_daemon) as started:
        yield started


def in_module(name, function):
    """The function, as if that module had defined it."""
    names = function.__globals__ | {"__name__": name}
    return FunctionType(function.__code__, names, closure=function.__closure__)


class StandInAllocator:
    """Allocates as a framework would. Each owner is the allocation's (address, size)."""

    def __init__(self):
        self.owners = []
        self.before_allocating = lambda: None

    def __call__(self, gpu, size):
        self.before_allocating()
        self.owners.append((int(_cuda._call("cuMemAlloc", size + 1)), size))
        return self.owners[-1][0], self.owners[-1]

    def read(self, owner):
        assert owner in self.owners
        data = np.empty(owner[1], np.uint8)
        with _cuda.open_device(0).current():
            _cuda._call("cuMemcpyDtoH", data.ctypes.data, *owner)
        return data

    def first_word(self, batch):
        return self.read(batch[0]._source.owner).view(np.uint64)[0]


@pytest.mark.parametrize("language", ["python", "cpp"])
def test_memory_waits_for_a_named_stream(language, tmp_path, gpu_daemon):
    with Trainer(language, tmp_path, gpu_daemon) as trainer:
        stream = trainer.new_stream()
        trainer.client.take()
        trainer.client.use_on(stream)
        trainer.start_reading(stream)
        trainer.pass_over(12)
        assert trainer.finish_reading(stream) == first_words(1)[0]


def test_in_cpp_a_stream_may_end_before_its_batch(tmp_path, gpu_daemon):
    with Trainer("cpp", tmp_path, gpu_daemon) as trainer:
        lasting = trainer.new_stream()
        passing = trainer.cuda("cuStreamCreate", None, NON_BLOCKING)
        trainer.client.take()
        trainer.start_reading(lasting)
        trainer.client.release_after(lasting)
        trainer.client.release_after(passing)
        trainer.cuda("cuStreamDestroy_v2", passing)
        trainer.pass_over(12)
        assert trainer.finish_reading(lasting) == first_words(1)[0]


def test_a_temporary_cupy_stream_lives_as_long_as_its_batch(trainer, monkeypatch):
    class Stream:
        def __init__(self):
            self.ptr = trainer.cuda("cuStreamCreate", None, NON_BLOCKING)
            self.destroy = weakref.finalize(self, call_driver, ["cuStreamDestroy_v2", self.ptr])

    current = [Stream()]
    cuda = SimpleNamespace(get_current_stream=lambda _device_id: current[0])
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    trainer.client.take()
    trainer.client.use_on(current[0].ptr)
    destroy = current.pop().destroy
    assert destroy.alive
    trainer.client.drop()
    assert not destroy.alive


@pytest.fixture
def like_jax(trainer, monkeypatch):
    """A framework that names one stream to DLPack, computes on another, and lets go at once."""
    named, compute = trainer.new_stream(), trainer.new_stream()
    monkeypatch.setattr(_jax, "new_fence", lambda _device_id: _cuda.Event(compute))
    from_dlpack = in_module("jax._src.dlpack", lambda output: output.__dlpack__(stream=named))

    def take():
        trainer.client.drop()
        trainer.client.take()
        from_dlpack(trainer.client.kept[-1][0])
        return trainer.client.address()

    return SimpleNamespace(take=take, stream=compute)


@pytest.mark.parametrize("later_batches", [12, 40], ids=["kept", "freed"])
def test_memory_waits_for_jaxs_unnamed_stream(trainer, like_jax, later_batches):
    like_jax.take()
    trainer.start_reading(like_jax.stream)
    for _ in range(later_batches):
        like_jax.take()
    assert trainer.finish_reading(like_jax.stream) == first_words(1)[0]


def test_memory_that_jax_has_finished_with_is_reused(like_jax, monkeypatch):
    calls = []

    def call(function, *args, **options):
        calls.append(function)
        return _cuda._call(function, *args, **options)

    monkeypatch.setattr(_gpu_memory, "_call", call)
    for _ in range(60):
        like_jax.take()
    assert 0 < calls.count("cuMemAlloc") < 30


def test_the_real_jax_is_recognised_and_gives_fences():
    jax = pytest.importorskip("jax", reason="needs the frameworks extra")
    array, answers = np.arange(4, dtype=np.int32), []

    def export(**_options):
        answers.append(_jax.is_the_caller())
        return array.__dlpack__()

    probe = SimpleNamespace(
        __dlpack__=in_module("feedline.tensors", export), __dlpack_device__=array.__dlpack_device__
    )
    jax.numpy.from_dlpack(probe)
    np.from_dlpack(probe)
    assert answers == [True, False]

    fences = [_jax.new_fence(0, "cpu")]
    jax.jit(lambda: fences.append(_jax.new_fence(0, "cpu")))()
    assert [fence.block_until_ready().is_ready() for fence in fences] == [True, True]


@real_only
def test_jax_reads_right_values_long_after_it_let_go():
    jax = pytest.importorskip("jax", reason="needs the frameworks extra")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no GPU backend")
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 20, lambda _, y: y @ y, x))
    ballast, pipe, on_host = jax.numpy.eye(2048), random_words(), random_words("cpu")
    halves = []
    for _ in range(30):
        ballast = slow(ballast)
        halves.append(jax.numpy.from_dlpack(pipe.run()[0]) // 2)
    for half in halves:
        assert_same(np.asarray(half), on_host.run()[0].as_array() // 2)


def test_an_allocator_gets_the_only_copy(monkeypatch):
    monkeypatch.delattr(_gpu_memory.Pool, "take")
    allocator, pipe = StandInAllocator(), random_words()
    pipe.build()  # As DALI's scripts do before they make an iterator.
    pipe._use_allocator(allocator)
    assert [allocator.first_word(pipe.run()) for _ in range(20)] == first_words(20)


def test_other_consumers_never_see_an_allocators_memory():
    allocator, pipe = StandInAllocator(), random_words()
    pipe._use_allocator(allocator)
    (output,) = pipe.run()
    assert output.as_tensor().data_ptr() not in [address for address, _ in allocator.owners]
    assert_same(output.as_cpu().as_array(), random_words("cpu").run()[0].as_array())


def test_copies_start_while_earlier_ones_are_unfinished(monkeypatch):
    allocator, pipe = StandInAllocator(), random_words(prefetch_queue_depth=4)
    all_started, wait = threading.Event(), _cuda.Event.wait
    outcomes = []

    def wait_for_all(event):
        outcomes.append(all_started.wait(20))
        wait(event)

    allocator.before_allocating = lambda: len(allocator.owners) == 3 and all_started.set()
    monkeypatch.setattr(_cuda.Event, "wait", wait_for_all)
    pipe._use_allocator(allocator)
    assert [allocator.first_word(pipe.run()) for _ in range(6)] == first_words(6)
    assert all(outcomes)


@pytest.mark.parametrize("sharing", ["handles", "descriptors"])
def test_a_copy_from_a_daemon_that_has_just_died_is_not_delivered(new_daemon, sharing):
    daemon = new_daemon("--gpu-sharing", sharing, program=GPU_DAEMON)
    allocator, pipe = StandInAllocator(), random_words(address=daemon.address)

    def replace_the_daemon():
        """This runs after the client has checked on the daemon, just before it copies."""
        if len(allocator.owners) == 3:
            daemon.kill()
            daemon.start()

    allocator.before_allocating = replace_the_daemon
    pipe._use_allocator(allocator)
    first = daemon.process.pid
    assert [allocator.first_word(pipe.run()) for _ in range(8)] == first_words(8)
    assert daemon.process.pid != first


@pytest.fixture
def plugin(monkeypatch):
    """The PyTorch plugin. Under the emulator, its GPU tensors are downloads from a stand-in."""
    torch = pytest.importorskip("torch", reason="needs the frameworks extra")
    from feedline.plugin import _torch_memory, pytorch

    monkeypatch.delattr(_gpu_memory.Pool, "take")
    if not REAL_GPU:
        allocator = StandInAllocator()
        monkeypatch.setattr(_torch_memory, "allocate", allocator)
        monkeypatch.setattr(
            _torch_memory, "_claim", lambda owner: torch.from_numpy(allocator.read(owner))
        )
    return pytorch


@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BFLOAT16", "INT64", "UINT8", "BOOL"])
def test_the_loader_and_the_iterator_give_each_type_with_one_copy(plugin, dtype):
    def pipe(device):
        def define():
            values = fn.random.uniform(range=[0, 9], shape=[3, 5], seed=1).to(device)
            return fn.cast(values, dtype=getattr(types, dtype))

        return build(define, 2)

    (expected,) = next(iter(plugin.Loader(pipe("cpu"))))
    (step,) = next(plugin.DALIGenericIterator(pipe("gpu"), ["x"]))
    for tensor in (next(iter(plugin.Loader(pipe("gpu"))))[0], step["x"]):
        assert (tensor.dtype, tensor.is_cuda) == (expected.dtype, REAL_GPU)
        assert tensor.tolist() == expected.tolist()


def test_the_loader_gives_ragged_samples_with_one_copy(plugin, files):
    loader = plugin.Loader(decode(files[:6], "mixed", gpu_backend="host"), ragged=[0])
    images = [image.cpu().numpy() for (batch,) in loader for image in batch]
    for image, expected in zip(images, epoch(decode(files[:6])), strict=True):
        assert_same(image, expected)


def test_channels_last_is_a_view_of_that_copy(plugin, files):
    import torch

    def pipe(device, layout):
        def define():
            images = fn.decoders.image(fn.readers.file(files=files)[0]).to(device)
            return fn.crop_mirror_normalize(images, crop=[8, 12], output_layout=layout)

        return build(define, 4)

    (images,) = next(iter(plugin.Loader(pipe("gpu", "HWC"), memory_format=torch.channels_last)))
    assert images.stride() == (8 * 12 * 3, 1, 12 * 3, 3)
    assert images._base is not None
    assert_same(images.cpu().numpy(), pipe("cpu", "CHW").run()[0].as_array())


@real_only
def test_pytorch_owns_and_reuses_the_memory_of_batches(plugin):
    import torch

    def define():
        return fn.random.uniform(shape=[1 << 20]).gpu()

    batches = iter(plugin.Loader(build(define, 4, prefetch_queue_depth=2)))
    (first,) = next(batches)
    assert torch.cuda.memory_allocated() >= first.nbytes
    addresses = set()
    for _ in range(60):
        addresses.add(next(batches)[0].data_ptr())
        torch.cuda.synchronize()
    assert first.data_ptr() not in addresses
    assert len(addresses) < 20


@real_only
def test_a_loader_takes_over_a_pipeline_that_has_run():
    from feedline.plugin.pytorch import Loader

    pipe, on_host = random_words(), random_words("cpu")
    pipe.run()
    on_host.run()
    batches = iter(Loader(pipe))
    for _ in range(20):
        assert_same(next(batches)[0].cpu().numpy(), on_host.run()[0].as_array())
