"""feedline.plugin.pytorch, and the examples that use PyTorch and JAX."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import feedline
from feedline import fn
from harness import REAL_GPU, ROOT, build, epoch
from pipelines import decode, train

torch = pytest.importorskip("torch", reason="needs the frameworks extra")

from feedline.plugin.pytorch import (  # noqa: E402
    DALIClassificationIterator,
    DALIGenericIterator,
    LastBatchPolicy,
    Loader,
)

pytestmark = pytest.mark.filterwarnings("ignore:with several shards")


@pytest.fixture
def numbers(files):
    """Ten samples whose label is their index, in batches of 4."""

    def make(settings=(), **reader):
        def define():
            return fn.readers.file(files=[files[0]] * 10, name="Reader", **reader)[1]

        return build(define, 4, **dict(settings))

    return make


def values(batches):
    return " ".join("".join(map(str, batch[0]["n"][:, 0].tolist())) for batch in batches)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "0123 4567 8901"),
        ({"last_batch_policy": LastBatchPolicy.FILL}, "0123 4567 8901"),
        ({"last_batch_policy": LastBatchPolicy.PARTIAL}, "0123 4567 89"),
        ({"last_batch_policy": LastBatchPolicy.DROP}, "0123 4567"),
        ({"fill_last_batch": False}, "0123 4567 89"),
    ],
)
def test_last_batch_policies(numbers, options, expected):
    pipe = numbers()
    pipe.build()  # As DALI's scripts do.
    iterator = DALIGenericIterator(pipe, ["n"], reader_name="Reader", **options)
    assert (values(iterator), values(iterator)) == (expected, expected)
    assert (len(iterator), iterator.size) == (len(expected.split()), 10)


def test_a_pipelines_own_last_batch_holds_unless_a_policy_is_given(numbers):
    stored = numbers({"last_batch": "partial"}).serialize()
    assert (
        values(DALIGenericIterator(feedline.Pipeline.deserialize(stored), ["n"])) == "0123 4567 89"
    )


@pytest.mark.parametrize("auto_reset", [False, True])
def test_an_epoch_ends_until_it_is_reset(numbers, auto_reset):
    iterator = DALIGenericIterator([numbers()], ["n"], reader_name="Reader", auto_reset=auto_reset)
    assert values(itertools.islice(iterator, 1)) == "0123"
    with pytest.warns(UserWarning, match="ignored in mid-epoch"):
        iterator.reset()
    assert values(iterator) == "4567 8901"  # As in DALI, a loop after a break resumes.
    if not auto_reset:
        assert next(iterator, None) is None
        iterator.reset()
    assert values([iterator.next()]) == "0123"


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("FILL", ["0123 4567", "8901 0123"]), ("PARTIAL", ["0123 45"]), ("DROP", ["0123", "4567"])],
)
def test_a_size_sets_the_epochs_length(numbers, policy, expected):
    iterator = DALIGenericIterator(numbers(), ["n"], 6, last_batch_policy=LastBatchPolicy[policy])
    assert [values(iterator) for _ in expected] == expected
    assert len(iterator) == len(expected[0].split())


def test_a_source_ends_the_epoch():
    pipe = build(lambda: fn.external_source(np.arange(6).reshape(3, 2, 1), cycle="raise"), 2)
    iterator = DALIGenericIterator(pipe, ["n"])
    assert [values(iterator), values(iterator)] == ["01 23 45"] * 2
    with pytest.raises(TypeError, match="no length"):
        len(iterator)


def test_an_iterator_takes_a_pipeline_for_each_shard(dataset):
    pipes = [train(dataset, shard_id=rank, num_shards=2) for rank in range(2)]
    policy = LastBatchPolicy.PARTIAL
    iterator = DALIClassificationIterator(pipes, reader_name="Reader", last_batch_policy=policy)
    assert (iterator._size_no_pad, iterator._shards_num, iterator._last_batch_policy) == (
        22,
        2,
        policy,
    )
    steps = list(iterator)
    assert [[len(shard["data"]) for shard in step] for step in steps] == [[4, 4], [4, 4], [3, 3]]
    labels = torch.cat([shard["label"] for step in steps for shard in step])
    assert labels.flatten().bincount().tolist() == [8, 8, 6]


def test_an_iterator_resumes_from_either_kind_of_checkpoint(numbers):
    iterator = DALIGenericIterator(numbers(), ["n"])
    next(iterator)
    restored = DALIGenericIterator(numbers({"checkpoint": iterator.checkpoints()[0]}), ["n"])
    loaded = DALIGenericIterator(numbers(), ["n"])
    loaded.load_state_dict(iterator.state_dict())
    assert values(restored) == values(loaded) == values(iterator) == "4567 8901"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"output_map": ["a", "b"]}, "has 1 outputs"),
        ({"output_map": ["a", "a"]}, "must differ"),
        ({"reader_name": "reader"}, "the readers are"),
        ({"reader_name": "Reader", "size": 5}, "not both"),
    ],
)
def test_an_iterators_mistakes_are_explained(numbers, arguments, complaint):
    with pytest.raises(feedline.Error, match=complaint):
        DALIGenericIterator(numbers(), **{"output_map": ["n"]} | arguments)


def test_tensors_are_writable_private_and_stay_valid(dataset):
    expected = np.stack(epoch(train(dataset)))
    vandal, loader = DALIClassificationIterator(train(dataset)), Loader(train(dataset))
    kept = []
    for (theirs,), (images, _) in zip(vandal, loader, strict=True):
        theirs["data"].zero_()
        kept.append(images)
    for images, _ in loader:
        images += 1
    np.testing.assert_array_equal(torch.cat(kept), expected)


def test_a_loader_behaves_like_a_dataloader(dataset, tmp_path):
    loader = Loader(train(dataset, last_batch="fill"), pin_memory=REAL_GPU)
    assert (len(loader), len(loader.dataset), loader.batch_size) == (6, 22, 4)
    loader.sampler.set_epoch(3)
    batches = iter(loader)
    next(batches)
    torch.save({"data": loader.state_dict()}, tmp_path / "checkpoint")
    rest = list(batches)
    assert (rest[-1].epoch, rest[-1].is_padding.tolist()) == (3, [False, False, True, True])

    resumed = Loader(train(dataset, last_batch="fill"))
    resumed.load_state_dict(torch.load(tmp_path / "checkpoint")["data"])
    for ours, theirs in zip(resumed, rest, strict=True):
        assert ours[0].equal(theirs[0])
        assert ours[1].flatten().tolist() == (ours.indices // 8).tolist()


def test_a_loader_gives_ragged_outputs_as_lists_and_goes_on_after_an_error(damaged_dataset):
    paths = sorted(damaged_dataset.glob("*/*"))
    with pytest.raises(feedline.Error, match=r"ragged=\[0\]"):
        next(iter(Loader(decode(paths))))
    batches = iter(Loader(decode(paths), ragged=[0]))
    assert [image.shape[0] for image in next(batches)[0]] == [70, 77, 84, 91]
    with pytest.raises(feedline.BatchError):
        next(batches)
    assert len(list(batches)) == 4


@pytest.mark.skipif(not REAL_GPU, reason="PyTorch needs a real GPU")
def test_gpu_tensors_are_safe_on_a_busy_side_stream(gpu_daemon):
    def define():
        return fn.random.uniform(range=[0, 100], shape=[1 << 18], dtype=feedline.types.INT32)

    on_host = build(define, 4, address=gpu_daemon.address)
    expected = [on_host.run()[0].as_array().sum() for _ in range(30)]
    sums = []
    with torch.cuda.stream(torch.cuda.Stream()):
        batches = iter(Loader(build(lambda: define().gpu(), 4, address=gpu_daemon.address)))
        for _ in range(30):
            torch.cuda._sleep(20_000_000)
            sums.append(next(batches)[0].sum())
        assert [total.item() for total in sums] == expected


def torchrun(dataset, address, *flags):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command += ["--local-addr=127.0.0.1", ROOT / "examples/torchrun_train.py", dataset]
    env = os.environ | {"FEEDLINE_ADDRESS": address, "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(
        [*command, "--batch-size=3", *flags], env=env, stdout=subprocess.PIPE, text=True
    )


@pytest.mark.timeout(400)
def test_two_ranks_get_the_same_losses_through_a_kill_and_a_resume(dataset, tmp_path, new_daemon):
    daemon = new_daemon()
    undisturbed = torchrun(dataset, daemon.address, "--steps=320").communicate()[0].splitlines()
    losses = [float(line.split()[-1]) for line in undisturbed]
    assert len(losses) == 320
    assert np.mean(losses[-40:]) < np.mean(losses[:40])

    checkpoint = f"--checkpoint={tmp_path}/checkpoint"
    with torchrun(dataset, daemon.address, "--steps=301", checkpoint) as job:
        lines = [job.stdout.readline() for _ in range(5)]
        daemon.kill()
        daemon.log.unlink()
        daemon.start()
        lines += job.stdout.readlines()
    assert daemon.log.read_text().count(" opened ") >= 2  # The kill did come in the middle.
    lines += torchrun(dataset, daemon.address, "--steps=320", checkpoint).communicate()[0]
    assert "".join(lines).splitlines() == undisturbed


def test_jax_takes_batches_through_dlpack(dataset):
    pytest.importorskip("jax", reason="needs the frameworks extra")
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/jax_dlpack.py", dataset], text=True
    )

    def define():
        return fn.resize(fn.decoders.image(fn.readers.file(file_root=dataset)[0]), size=[64, 64])

    expected = np.mean(epoch(build(define, 22)), axis=(0, 1, 2))
    np.testing.assert_allclose(np.float64(output.split()[-3:]), expected, atol=0.011)


def test_an_iterators_state_covers_each_pipeline_and_its_size(dataset):
    def iterator(checkpoints=(None, None)):
        pipes = [train(dataset, seed=seed, checkpoint=c) for seed, c in enumerate(checkpoints)]
        return DALIClassificationIterator(pipes, size=40)

    def labels(steps):
        return [[shard["label"].tolist() for shard in step] for step in steps]

    original, loaded = iterator(), iterator()
    next(original)
    next(original)
    loaded.load_state_dict(original.state_dict())
    restored = iterator(original.checkpoints())
    rest = labels(original)
    assert labels(loaded) == labels(restored) == rest
    assert len(rest) == 3
