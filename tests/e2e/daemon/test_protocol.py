"""What both clients promise."""

import numpy as np
import pytest

import feedline
from feedline import fn
from harness import build, pillow
from pipelines import decode, train

pytestmark = pytest.mark.filterwarnings("ignore:with several shards")


def joined(batches, key="indices"):
    return [item for batch in batches for item in batch[key]]


def by_index(batches):
    """Each sample's image, which shows its crop and mirror too."""
    return {
        index: bytes(image)
        for batch in batches
        for index, image in zip(
            batch["indices"],
            np.split(np.frombuffer(batch["outputs"][0], np.uint8), len(batch["indices"])),
            strict=True,
        )
    }


def test_a_loop_is_one_epoch_and_the_next_loop_the_next(connect, dataset, files):
    client = connect(train(dataset))
    first, second = client.loop(), client.loop()
    assert client.length() == len(first) == 6
    assert [batch["epoch"] for batch in first + second] == [0] * 6 + [1] * 6
    assert sorted(joined(first)) == sorted(joined(second)) == list(range(22))
    assert joined(first) != joined(second)
    assert joined(first, "paths") == [str(files[index]) for index in joined(first)]
    labels = np.frombuffer(b"".join(batch["outputs"][1] for batch in first), np.int32)
    assert labels.tolist() == [index // 8 for index in joined(first)]


def test_run_moves_into_the_next_epoch_by_itself(connect, dataset):
    looped, ran = connect(train(dataset)), connect(train(dataset))
    assert [ran.run() for _ in range(12)] == looped.loop() + looped.loop()


def test_a_loop_after_a_break_starts_the_next_epoch(connect, dataset):
    whole, broken = connect(train(dataset)), connect(train(dataset))
    whole.loop()
    broken.loop(2)
    assert broken.loop() == whole.loop()
    broken.loop(6)  # A break at the very last batch skips nothing.
    assert broken.run()["epoch"] == 3


def test_set_epoch_repeats_or_skips_epochs(connect, dataset):
    client = connect(train(dataset))
    client.set_epoch(7)
    seventh = client.loop()
    assert {batch["epoch"] for batch in seventh} == {7}
    for _ in range(8):  # More than there are slots, so that a lost credit would hang.
        client.run()
        client.set_epoch(7)
    assert client.loop() == seventh
    with pytest.raises(feedline.Error, match="epoch must be from 0"):
        client.set_epoch(-1)
    assert client.run()["epoch"] == 8


def test_a_state_resumes_at_every_step(connect, dataset):
    original = connect(train(dataset, prefetch_queue_depth=3))
    states, batches = zip(*((original.state(), original.run()) for _ in range(12)), strict=True)
    resumed = connect(train(dataset))
    for step in range(7):
        resumed.load(states[step])
        resumed.set_epoch(step // 6)  # As training loops do; it must not lose the position.
        assert resumed.loop() == list(batches[step : 6 if step < 6 else 12])


def test_ranks_resume_one_ranks_state_with_the_same_augmentation(connect, dataset):
    alone = connect(train(dataset))
    alone.loop(2)
    state = alone.state()
    rest = [alone.run() for _ in range(4)]
    shards = []
    for rank in range(3):
        client = connect(train(dataset, batch_size=2, shard_id=rank, num_shards=3))
        client.load(state)
        shards.append(client.loop())
    assert [len(batches) for batches in shards] == [3, 3, 3]
    assert by_index(batch for batches in shards for batch in batches) == by_index(rest)


def test_a_bad_state_is_refused_and_changes_nothing(connect, dataset, files):
    client = connect(train(dataset))
    expected = client.loop(2)[1]
    client.set_epoch(0)
    client.run()
    state = client.state()
    for bad, message in [
        (connect(decode(files[:5])).state(), "5 samples, but this one has 22"),
        (state | {"version": 3}, "format version 3"),
        (state | {"position": 23}, "position"),
        (state | {"epoch": 1.5}, "not a Feedline checkpoint"),
        ({"version": 1}, "not a Feedline checkpoint"),
    ]:
        with pytest.raises(feedline.Error, match=message):
            client.load(bad)
    assert client.run() == expected


@pytest.mark.parametrize(
    ("policy", "sizes", "padding"),
    [("partial", [8, 8, 6], 0), ("fill", [8, 8, 8], 2), ("drop", [8, 8], 0)],
)
def test_last_batch(connect, dataset, policy, sizes, padding):
    batches = connect(train(dataset, batch_size=8, last_batch=policy)).loop()
    assert [len(batch["indices"]) for batch in batches] == sizes
    assert joined(batches, "is_padding") == [False] * (sum(sizes) - padding) + [True] * padding


def test_the_same_seed_gives_the_same_bytes_at_any_thread_count_and_batch_size(
    connect, dataset, new_daemon
):
    def epochs(daemon, batch_size, seed=1):
        client = connect(train(dataset, batch_size=batch_size, seed=seed), daemon)
        batches = client.loop() + client.loop()
        return b"".join(batch["outputs"][0] for batch in batches)

    daemons = [new_daemon("--threads", threads) for threads in (1, 2, 8)]
    assert len({epochs(daemon, size) for daemon in daemons for size in (1, 5, 64)}) == 1
    assert epochs(daemons[0], 5, seed=2) != epochs(daemons[0], 5)


def test_growing_ragged_batches_arrive_whole(connect, files):
    by_size = sorted(files, key=lambda path: pillow(path).size)
    batches = connect(decode(by_size, batch_size=3)).loop()
    assert b"".join(joined(batches, "outputs")) == b"".join(pillow(p).tobytes() for p in by_size)


def test_kept_batches_neither_block_nor_change_and_outlive_the_daemon(connect, dataset, new_daemon):
    daemon = new_daemon()
    client = connect(train(dataset), daemon)
    seen = [client.keep() for _ in range(20)]
    daemon.kill()
    assert client.kept() == seen


def test_a_corrupt_file_fails_one_batch_by_name(connect, damaged_dataset):
    client = connect(decode(sorted(damaged_dataset.glob("*/*"))))
    client.run()
    with pytest.raises(feedline.BatchError, match=r'class0/05\.jpg".*decoders\.image.*truncated'):
        client.run()
    assert client.run()["indices"] == [8, 9, 10, 11]


@pytest.mark.parametrize(("policy", "count"), [("skip", 21), ("replace", 22)])
def test_a_policy_steps_over_a_corrupt_file(connect, damaged_dataset, policy, count):
    client = connect(train(damaged_dataset, on_error=policy))
    batches = [client.run() for _ in range(6)]
    assert len(joined(batches)) == count
    assert set(joined(batches)) == set(range(22)) - {5}
    assert sum(batch["tolerated"] for batch in batches) >= 1
    labels = np.frombuffer(b"".join(batch["outputs"][1] for batch in batches), np.int32)
    assert labels.tolist() == [index // 8 for index in joined(batches)]


def test_scalars_empty_tensors_and_repeated_outputs(connect):
    def define():
        number = fn.random.uniform(values=[7])
        return number, fn.random.normal(shape=[0, 3]), number

    batch = connect(build(define, 2)).run()
    sevens = np.float32([7, 7]).tobytes()
    assert (batch["outputs"], batch["paths"]) == ([sevens, b"", sevens], [])
