"""Ranks and resuming, against one thread that computes one sample at a time."""

import itertools
import shutil

import numpy as np
import pytest

import feedline
from feedline import fn
from harness import Daemon, build
from pipelines import train

pytestmark = pytest.mark.filterwarnings("ignore:with several shards")


def small(root, **settings):
    return train(root, size=8, shuffle_seed=3, **settings)


@pytest.fixture(scope="module")
def model(dataset, tmp_path_factory):
    """For each of two epochs, each position's index and image."""
    daemon = Daemon(tmp_path_factory.mktemp("d"), "--threads", 1)
    pipe = small(dataset, batch_size=1, prefetch_queue_depth=1, address=daemon.address)
    epochs = [[(b.indices[0], b[0].at(0).tobytes()) for b in pipe] for _ in range(2)]
    daemon.stop()
    return epochs


def real_samples(steps):
    """Of all ranks, in the order of the epoch: rank r has every W-th position."""
    for batches in steps:
        rows = [zip(b.indices, b[0], b.is_padding, strict=True) for b in batches]
        for row in itertools.chain(*itertools.zip_longest(*rows)):
            if row is not None and not row[2]:
                yield row[0], row[1].tobytes()


@pytest.mark.parametrize("last_batch", ["partial", "fill", "drop"])
@pytest.mark.parametrize(
    ("before", "after"), [((4, 1), (4, 1)), ((3, 2), (2, 3)), ((1, 3), (5, 4)), ((2, 5), (1, 4))]
)
def test_every_step_resumes_at_any_batch_size_and_rank_count(
    dataset, model, last_batch, before, after
):
    def ranks(batch_size, count):
        settings = {"batch_size": batch_size, "num_shards": count, "last_batch": last_batch}
        return [small(dataset, shard_id=rank, **settings) for rank in range(count)]

    original, resumed = ranks(*before), ranks(*after)
    stride = after[0] * after[1]
    for _ in range(2 * len(original[0])):
        state = original[-1].state_dict()
        assert all(pipe.state_dict() == state for pipe in original)
        epoch, position = state["epoch"], state["position"]
        consumed = list(real_samples([[pipe.run() for pipe in original]]))
        assert consumed == model[epoch][position : position + len(consumed)]

        rest = model[epoch][position:]
        if last_batch == "drop":
            rest = rest[: len(rest) // stride * stride]
        for pipe in resumed:
            pipe.load_state_dict(state)
        if rest:
            assert list(real_samples(zip(*map(list, resumed), strict=True))) == rest
        else:
            assert resumed[0].state_dict() == state | {"epoch": epoch + 1, "position": 0}


@pytest.mark.parametrize("last_batch", ["partial", "fill"])
@pytest.mark.parametrize(("samples", "batch_size"), [(10, 3), (26, 6), (5, 1)])
def test_validation_does_not_depend_on_the_rank_count(files, samples, batch_size, last_batch):
    def rank(shard_id):
        reader = {"files": [files[0]] * samples, "shard_id": shard_id, "num_shards": 4}
        return list(build(lambda: fn.readers.file(**reader)[1], batch_size, last_batch=last_batch))

    shards = [rank(shard_id) for shard_id in range(4)]
    assert len({len(batches) for batches in shards}) == 1
    batches = list(itertools.chain(*shards))
    assert all(len(batch[0]) > 0 for batch in batches)
    labels = np.concatenate([batch[0].as_array()[~batch.is_padding, 0] for batch in batches])
    assert sorted(labels) == list(range(samples))


def test_samples_are_split_among_ranks_or_refused(files):
    def pipe(samples, **shard):
        return build(lambda: fn.readers.file(files=files[:samples], **shard)[1], 2)

    halves = [[b.indices.tolist() for b in pipe(5, shard_id=r, num_shards=2)] for r in range(2)]
    assert halves == [[[0], [2, 4]], [[1], [3]]]
    with pytest.raises(feedline.Error, match="cannot split 2 samples into num_shards=4"):
        pipe(2, num_shards=4).build()


def test_a_shuffle_spans_a_dataset_that_is_sorted_by_class(files):
    reader = {"files": [files[0]] * 20_000, "labels": np.arange(20_000) // 1000}
    pipe = build(lambda: fn.readers.file(**reader, random_shuffle=True)[1], 256)
    first = pipe.run()
    assert len(np.unique(first[0])) == 20
    pipe.set_epoch(1)
    assert len(np.intersect1d(first.indices, pipe.run().indices)) < 16  # 3.3 by chance.


def test_crops_differ_by_seed_epoch_and_sample_and_shards_never_overlap(files):
    def run(seed, **shard):
        def define():
            encoded, _ = fn.readers.file(files=[files[9]] * 16, random_shuffle=True, **shard)
            return fn.decoders.image_random_crop(encoded, random_area=[0.1, 0.5])

        pipe = build(define, 16, seed=seed)
        return [pipe.run() for _ in range(2)]

    crops = {image.tobytes() for seed in (1, 2) for (images,) in run(seed) for image in images}
    assert len(crops) == 64
    for a, b in zip(
        run(1, shard_id=0, num_shards=2), run(2, shard_id=1, num_shards=2), strict=True
    ):
        assert sorted([*a.indices, *b.indices]) == list(range(16))


def test_resuming_computes_nothing_before_the_cursor(dataset, new_daemon):
    pipe = train(dataset, batch_size=2, prefetch_queue_depth=3)
    pipe.set_epoch(1_000_000)
    for _ in range(3):
        pipe.run()
    saved = pipe.checkpoint()
    fourth, *_ = (pipe.run() for _ in range(4))
    daemon = new_daemon()
    resumed = train(dataset, batch_size=2, checkpoint=saved, address=daemon.address)
    np.testing.assert_array_equal(resumed.run()[0], fourth[0])
    assert daemon.shared()["computed_batches"] <= 3


def test_a_state_moves_with_its_dataset_but_fits_no_other(dataset, tmp_path):
    pipe = train(dataset)
    pipe.run()
    moved = shutil.copytree(dataset, tmp_path / "moved")
    np.testing.assert_array_equal(
        train(moved, checkpoint=pipe.checkpoint()).run()[0], pipe.run()[0]
    )
    (moved / "class0/00.jpg").rename(moved / "class1/00.jpg")
    with pytest.raises(feedline.Error, match="the same, but their names, labels or order differ"):
        train(moved, checkpoint=pipe.checkpoint()).build()
    with pytest.raises(feedline.Error, match="not a Feedline checkpoint"):
        train(moved, checkpoint=b"\x08\x01")


def test_shard_from_env_needs_a_reader_with_no_shard_of_its_own(connect, dataset):
    with pytest.raises(feedline.Error, match='"num_shards": cannot be given with shard_from_env'):
        connect(train(dataset, num_shards=3, shard_from_env=True)).run()
    with pytest.raises(feedline.Error, match="needs a reader"):
        connect(build(fn.random.normal, shard_from_env=True)).run()


def test_an_epoch_with_only_a_dropped_rest_left_is_empty_and_not_the_next(connect, dataset):
    before = connect(train(dataset))
    before.loop(5)
    after = connect(train(dataset, batch_size=8, last_batch="drop"))
    after.load(before.state())
    epochs = []
    for epoch in range(3):
        after.set_epoch(epoch)
        epochs.append([batch["epoch"] for batch in after.loop()])
    assert epochs == [[], [1, 1], [2, 2]]
