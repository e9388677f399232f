"""PyTorch's tensors are views of the slots, and yet writable, private and valid for good."""

import contextlib
import ctypes
import itertools
import mmap
import os
import pickle
import random

import numpy as np
import pytest

import feedline
from feedline import _host_memory, fn, types
from harness import assert_same, build, is_shared, script
from pipelines import expected_ramps, ramps

torch = pytest.importorskip("torch", reason="needs the frameworks extra")

from feedline.plugin._torch_memory import dense, elements  # noqa: E402
from feedline.plugin.pytorch import DALIGenericIterator, Loader  # noqa: E402

needs_pagemap = pytest.mark.skipif(
    not os.path.exists("/proc/self/pagemap"), reason="this kernel has no pagemap"
)


def is_view(tensor):
    return is_shared(tensor.view(torch.uint8).numpy())


def checked(batch):
    values, offsets = batch
    assert_same(values.numpy(), expected_ramps(offsets))
    return values


@pytest.fixture(autouse=True)
def small_daemon(new_daemon, monkeypatch):
    """It has so little memory that it writes a slot again after about 20 batches."""
    daemon = new_daemon("--memory-limit", "8MiB")
    monkeypatch.setenv("FEEDLINE_ADDRESS", daemon.address)
    return daemon


@needs_pagemap
def test_a_loop_that_writes_a_little_gets_views_that_never_show_old_writes():
    rng, addresses = random.Random(0), set()
    for batch in itertools.islice(Loader(ramps()), 60):
        values = checked(batch)
        assert is_view(values)
        addresses.add(values.data_ptr())
        flat = values.view(-1)
        flat[[0, -1, *rng.sample(range(len(flat)), 4)]] = -1
    assert len(addresses) < 30  # So slots that had been written to came again.


@needs_pagemap
def test_dalis_iterator_gives_views_too():
    (step,) = next(DALIGenericIterator(ramps(), ["values", "offsets"]))
    assert is_view(checked(step.values()))


@needs_pagemap
def test_a_write_reaches_neither_the_slot_nor_another_tensor_of_it():
    first, second, offsets = ramps(outputs=2).run()
    tensors = [dense(first), dense(first), dense(second)]
    assert is_view(tensors[0])
    for number, tensor in enumerate(tensors):
        tensor += number + 1
    for number, tensor in enumerate(tensors):
        assert_same(tensor.numpy(), expected_ramps(offsets) + number + 1)
    assert_same(first.as_array(), expected_ramps(offsets))


def test_a_cached_batch_comes_again_unchanged_while_its_first_tensor_lives(files, small_daemon):
    def define():
        labels = fn.readers.file(files=files[:2])[1]
        return types.Constant(np.arange(20_000, dtype=np.int32)) + labels, labels

    ours, theirs = Loader(build(define, 2, seed=1)), Loader(build(define, 2, seed=1))
    assert len(theirs) == 1
    kept = []
    for loader in (ours, ours, theirs, ours, theirs):
        loader.set_epoch(0)
        kept.append(checked(next(iter(loader))).fill_(len(kept)))
    assert [tensor.unique().tolist() for tensor in kept] == [[0], [1], [2], [3], [4]]
    assert max(small_daemon.streams("shared_batches")) > 0


@pytest.mark.parametrize("seed", range(3))
def test_tensors_keep_their_values_however_they_are_kept_and_written(seed):
    rng, kept = random.Random(seed), []
    loaders = [iter(Loader(ramps())) for _ in range(2)]
    for _ in range(150):
        values = checked(next(rng.choice(loaders))).view(-1)
        start = rng.randrange(len(values))
        kept.append((values[start:], values[start:].numpy().copy()))
        tensor, model = rng.choice(kept)
        end = rng.choice([0, 1, 1, 3000] * 10 + [len(tensor)])
        tensor[:end] = model[:end] = rng.randrange(100)
        for tensor, model in kept:
            assert_same(tensor.numpy(), model)
        kept = rng.sample(kept, min(len(kept), rng.choice([0, 1, 2, 9, 9, 9])))


@needs_pagemap
def test_a_trainer_that_keeps_everything_holds_two_leases_and_outlives_the_daemon(small_daemon):
    loader = Loader(ramps())
    kept = list(itertools.islice(loader, 80))  # This is more than the daemon's memory.
    assert sum(is_view(values) for values, _ in kept) == 2
    loader.pipeline.close()
    for _ in itertools.islice(Loader(ramps(seed=2)), 20):
        pass
    small_daemon.kill()
    del loader
    for batch in kept:
        assert checked(batch).zero_().sum() == 0


@needs_pagemap
def test_a_trainer_that_writes_most_pages_gets_copies_until_it_stops(monkeypatch):
    monkeypatch.setattr(_host_memory, "_COPIES_AFTER_WRITES", 5)
    pipe, views = ramps(), []
    for step in range(15):
        values = checked([dense(output) for output in pipe.run()])
        views.append(is_view(values))
        if step < 8:
            values.zero_()
        del values
    assert views == ([True] + [False] * 5) * 2 + [True] * 3


@pytest.mark.parametrize("pagemap", ["/proc/self/absent", "/dev/null", "/dev/zero"])
def test_without_a_truthful_pagemap_tensors_are_copies(pagemap, monkeypatch):
    monkeypatch.setattr(_host_memory, "_PAGEMAP", pagemap)
    monkeypatch.setattr(
        _host_memory, "_private_mappings_work", _host_memory._private_mappings_work.__wrapped__
    )
    for batch in itertools.islice(Loader(ramps()), 12):
        assert not is_view(checked(batch).zero_())


@needs_pagemap
def test_a_pagemap_that_goes_away_leaves_no_write_behind(monkeypatch):
    output, offsets = ramps().run()
    values = dense(output)
    values[1, 5000] = -1
    with monkeypatch.context() as patch:
        patch.setattr(_host_memory, "_PAGEMAP", "/proc/self/absent")
        del values
    checked((dense(output), offsets))


def test_a_written_page_counts_even_in_swap(tmp_path, monkeypatch):
    present, swapped, of_a_file = 1 << 63, 1 << 62, 1 << 61
    entries = [0, present | of_a_file, swapped | of_a_file, present, swapped]
    np.array(entries, np.uint64).tofile(tmp_path / "pagemap")
    monkeypatch.setattr(_host_memory, "_PAGEMAP", tmp_path / "pagemap")
    written = _host_memory._written_pages(0, 4 * mmap.PAGESIZE + 1)
    assert list(written) == [0, 0, 0, 1, 1]


@contextlib.contextmanager
def locked(address, size):
    """Locking a private mapping copies its pages, as pinning it for a GPU does."""
    libc, arguments = ctypes.CDLL(None), (ctypes.c_void_p(address), ctypes.c_size_t(size))
    if libc.mlock(*arguments):
        pytest.skip("this process may not lock memory")
    yield
    libc.munlock(*arguments)


@needs_pagemap
@pytest.mark.parametrize("when", ["in use", "at release", "after release"])
def test_locked_pages_never_show_in_a_later_batch(when):
    pipe = ramps()
    values = dense(pipe.run()[0])
    address = values.data_ptr()
    if when == "after release":
        del values
    with locked(address, 2 * mmap.PAGESIZE):
        if when == "at release":
            del values
    values = None
    for batch in itertools.islice(Loader(pipe), 50):
        checked(batch)


def test_a_forked_child_keeps_its_tensor_and_its_writes_to_itself():
    source = """
        import numpy as np
        from pipelines import expected_ramps, ramps

        def take():
            values, offsets = pipe.run()
            return values._private_elements(), expected_ramps(offsets).ravel()

        pipe, (from_parent, to_child) = ramps(), os.pipe()
        values, expected = take()
        values[0] = expected[0] = -1
        if os.fork() == 0:
            values[5000] = expected[5000] = -2
            os.read(from_parent, 1)
            print("child", np.array_equal(values, expected), flush=True)
            del values
            os._exit(0)
        values[9000] = -3
        del values
        print("parent", all(np.array_equal(*take()) for _ in range(50)), flush=True)
        os.write(to_child, b"x")
        os.wait()
        """
    assert script(source).communicate(timeout=120)[0] == "parent True\nchild True\n"


@pytest.mark.parametrize("length", [0, 3, 50_001])
@pytest.mark.parametrize("dtype", ["BOOL", "UINT8", "BFLOAT16", "FLOAT64"])
def test_views_and_copies_are_aligned_and_keep_their_type(dtype, length):
    source = np.arange(length, dtype=np.int32) % 2
    pipe = build(lambda: fn.cast(types.Constant(source), dtype=getattr(types, dtype)), 2)
    (output,) = pipe.run()
    expected = torch.from_numpy(np.tile(source, 2)).to(getattr(torch, dtype.lower()))
    for tensor in [elements(output), elements(output)]:
        assert (tensor.dtype, tensor.equal(expected)) == (expected.dtype, True)
        assert tensor.data_ptr() % 64 == 0


def test_device_moves_the_outputs_and_the_attributes_and_survives_a_copy():
    loader = Loader(ramps(), device="meta", ragged=[1], pin_memory=True)
    batch = next(iter(pickle.loads(pickle.dumps(loader))))
    tensors = [batch[0], *batch[1], batch.indices, batch.is_padding]
    assert {tensor.device.type for tensor in tensors} == {"meta"}
    checked(next(iter(Loader(ramps(), device="cpu"))))


@pytest.mark.parametrize(
    ("name", "complaint"), [("gpu", "names no device"), ("cuda:99", "but PyTorch finds")]
)
def test_a_device_that_is_not_there_is_refused(name, complaint):
    with pytest.raises(feedline.Error, match=complaint):
        Loader(ramps(), device=name)
