"""Clients with equal pipelines get each batch computed once, and each its own whole sequence."""

import concurrent.futures
import itertools
import os
import shutil
import time

import numpy as np
import pytest

import feedline
from feedline import fn
from feedline.v1 import graph_pb2
from harness import build, cli, picture, pillow, wait_until
from pipelines import decode, train

pytestmark = pytest.mark.filterwarnings("ignore:with several shards")


def take(client, count):
    return [client.run() for _ in range(count)]


@pytest.fixture(scope="module")
def expected(dataset):
    """The first batches of `train` at 3 MiB each, by a client that has a daemon to itself."""
    pipe = train(dataset, size=256)
    return [pipe.run()[0].as_array().tobytes() for _ in range(30)]


def images(batches):
    return [batch["outputs"][0] for batch in batches]


def test_two_jobs_cost_one_decode_of_each_image(connect, files, new_daemon):
    daemon = new_daemon()
    first, second = (connect(decode(files[:8], prefetch_queue_depth=1), daemon) for _ in range(2))
    alone = first.loop()
    wait_until(lambda: daemon.streams("batches") == [3])
    before = daemon.batch_memory()
    assert second.loop() == alone
    wait_until(lambda: daemon.streams("batches") == [3, 3])
    shared = daemon.shared()
    assert shared["computed_samples"] == 8 + 4  # And the next epoch's first batch, prefetched.
    assert (shared["streams"], shared["sent_batches"]) == (daemon.streams("id"), 6)
    assert daemon.streams("shared_batches") == [0, 3]
    assert daemon.batch_memory() == before
    assert (
        "for streams 1, 2: 3 batches computed" in cli("status", "--address", daemon.address).stdout
    )


def test_what_does_not_change_the_bytes_does_not_prevent_sharing(dataset, tmp_path, new_daemon):
    daemon = new_daemon()
    (tmp_path / "link").symlink_to(dataset)

    def define(root, name, **tuning):
        fn.random.uniform()  # Pruned.
        encoded, _ = fn.readers.file(file_root=root, name=name, **tuning)
        return fn.decoders.image(encoded)

    pipes = [
        build(lambda: define(dataset, "a"), 4, address=daemon.address),
        build(
            lambda: define(f"{dataset}/./", "b", read_ahead=True), 4, seed=9, address=daemon.address
        ),
        build(lambda: define(tmp_path / "link", "c"), 4, last_batch="drop", address=daemon.address),
    ]
    paths = [pipe.run().paths[0] for pipe in pipes]
    assert len(daemon.shared()["streams"]) == 3
    assert paths[2] == f"{tmp_path}/link/class0/00.jpg"
    assert [len(list(pipe)) for pipe in pipes] == [5, 5, 4]


def test_whatever_changes_the_bytes_does(dataset, tmp_path, new_daemon):
    daemon = new_daemon()
    changes = [
        {},
        {"seed": 2},
        {"shuffle_seed": 5},
        {"size": 47},
        {"batch_size": 3},
        {"on_error": "skip"},
        {"num_shards": 2},
        {"num_shards": 2, "shard_id": 1},
        {"decoder": {"seed": 3}},
        {"root": shutil.copytree(dataset, tmp_path / "copy")},
    ]
    pipes = [train(**{"root": dataset, "address": daemon.address} | change) for change in changes]
    for pipe in pipes:
        pipe.build()
    assert len(daemon.status()["pipelines"]) == len(changes)


def test_last_batch_policies_share_all_but_the_last_batch(connect, dataset, new_daemon):
    daemon = new_daemon()
    policies = ("partial", "fill", "drop")
    clients = [connect(train(dataset, last_batch=policy), daemon) for policy in policies]
    for policy, client in zip(policies, clients, strict=True):
        assert take(client, 13) == take(connect(train(dataset, last_batch=policy)), 13)
    assert len(daemon.shared()["streams"]) == 3


def test_a_checkpoint_brings_its_own_order(connect, dataset):
    other = connect(train(dataset, shuffle_seed=7))
    resumed, plain = connect(train(dataset)), connect(train(dataset))
    resumed.load(other.state())
    assert plain.run() != resumed.run() == other.run()


def test_a_paused_client_loses_nothing_and_holds_nobody_up(connect, dataset, expected, new_daemon):
    daemon = new_daemon("--memory-limit", "48MiB")
    sleeper, runner = (connect(train(dataset, size=256), daemon) for _ in range(2))
    slept = take(sleeper, 1)
    assert images(take(runner, 30)) == expected
    wait_until(lambda: daemon.streams("behind") == [29, 0])
    assert daemon.streams("waiting_for") == ["client", "client"]
    status = daemon.shared()
    assert 10 <= status["window"] <= 14
    assert status["computed_batches"] == 32

    assert images(slept + take(sleeper, 4)) == expected[:5]
    assert daemon.shared()["computed_batches"] == 32  # What it would need first was kept.
    assert images(take(sleeper, 25)) == expected[5:]
    assert daemon.shared()["computed_batches"] > 40


def test_what_all_have_passed_is_evicted_before_what_one_still_needs(connect, dataset, new_daemon):
    daemon = new_daemon("--memory-limit", "64MiB")
    leader, follower = (connect(train(dataset, size=256), daemon) for _ in range(2))
    follower.length()
    take(leader, 10)
    for _ in range(40):
        leader.run()
        follower.run()
    wait_until(lambda: daemon.streams("batches") == [42, 52])
    assert daemon.shared()["computed_batches"] == 52


def test_a_late_client_inside_the_window_catches_up(dataset, new_daemon):
    # Its first batches are gone from the cache, and both clients take batches as fast as they come.
    daemon = new_daemon("--memory-limit", "256MiB", "--threads", 1)
    leader, late = (train(dataset, size=256, address=daemon.address) for _ in range(2))
    for _ in range(60):
        leader.run()
    late.build()
    assert daemon.shared()["cached_batches"] < 30 < 62 < daemon.shared()["window"]
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        list(
            threads.map(
                lambda pipe, n: [len(pipe.run()) for _ in range(n)], (late, leader), (240, 180)
            )
        )
    assert daemon.shared()["computed_batches"] <= 242 + 60


def test_one_client_keeps_at_most_192_mib_of_consumed_batches(dataset, new_daemon):
    daemon = new_daemon()
    pipe = train(dataset, size=512, address=daemon.address)  # 12 MiB for a batch.
    for _ in range(30):
        pipe.run()
    wait_until(lambda: daemon.streams("batches") == [32])
    assert 150 << 20 < daemon.shared()["cached_bytes"] <= (192 + 4 * 12) << 20


def test_hundreds_of_cached_batches_cost_a_client_no_descriptors(dataset, new_daemon):
    daemon = new_daemon()
    pipe = train(dataset, batch_size=1, size=8, address=daemon.address)
    pipe.run()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(600):
        pipe.run()
    assert 200 < daemon.shared()["cached_batches"] <= 260
    assert len(os.listdir("/proc/self/fd")) <= before + 2


def test_sixty_four_clients_share_one_pipeline(dataset, new_daemon):
    daemon = new_daemon()
    pipes = [train(dataset, address=daemon.address) for _ in range(64)]

    def digest(pipe):
        return hash(b"".join(pipe.run()[0].as_array().tobytes() for _ in range(12)))

    with concurrent.futures.ThreadPoolExecutor(64) as threads:
        assert set(threads.map(digest, pipes)) == {digest(train(dataset))}
    assert daemon.shared()["computed_batches"] <= 14


def test_a_new_client_sees_files_that_were_added(connect, dataset, tmp_path):
    root = shutil.copytree(dataset, tmp_path / "data")
    old = connect(train(root))
    old.run()
    for index in range(4):
        picture(30, 30).save(root / f"class0/new{index}.jpg")
    assert (old.length(), connect(train(root)).length()) == (6, 7)
    assert len(old.loop()) == 5


@pytest.mark.parametrize("how", ["written", "replaced"])
def test_a_new_client_sees_a_file_that_was_changed(connect, dataset, tmp_path, new_daemon, how):
    daemon = new_daemon()
    paths = sorted(shutil.copytree(dataset, tmp_path / "data").glob("*/*"))[:12]
    old = connect(decode(paths), daemon)
    before = old.loop()
    times = paths[5].stat()
    picture(20, 20).save(target := paths[5] if how == "written" else tmp_path / "new.jpg")
    os.utime(target, ns=(times.st_atime_ns, times.st_mtime_ns))
    target.rename(paths[5])
    after = connect(decode(paths), daemon).loop()
    assert b"".join(images(after)) == b"".join(pillow(path).tobytes() for path in paths)
    assert [a == b for a, b in zip(before, after, strict=True)] == [True, False, True]
    assert daemon.streams("shared_batches")[1] >= 2


def test_a_new_client_sees_a_file_that_was_mended(connect, damaged_dataset, files):
    paths = sorted(damaged_dataset.glob("*/*"))
    old = connect(decode(paths, on_error="skip"))
    old.run()
    assert len(old.run()["indices"]) == 3
    shutil.copy(files[5], paths[5])
    assert len(connect(decode(paths, on_error="skip")).loop()[1]["indices"]) == 4


def test_a_batch_that_met_an_io_error_is_not_cached(connect, dataset, tmp_path):
    paths = sorted(shutil.copytree(dataset, tmp_path / "data").glob("*/*"))
    first, second = (connect(decode(paths, on_error="skip")) for _ in range(2))
    second.length()
    paths[1].rename(tmp_path / "away")
    assert first.run()["indices"] == [0, 2, 3]
    (tmp_path / "away").rename(paths[1])
    assert second.run()["indices"] == [0, 1, 2, 3]


def test_a_shared_error_names_each_clients_own_operator(damaged_dataset, new_daemon):
    daemon = new_daemon()

    def define(name):
        return fn.decoders.image(fn.readers.file(file_root=damaged_dataset)[0], name=name)

    pipes = {name: build(lambda n=name: define(n), 8, address=daemon.address) for name in "AB"}
    for name, pipe in pipes.items():
        with pytest.raises(feedline.BatchError, match=f'operator "{name}"') as caught:
            pipe.run()
        assert caught.value.operator == name
    assert len(daemon.shared()["streams"]) == 2


def test_fed_pipelines_are_never_shared(new_daemon):
    daemon = new_daemon()
    pipes = [build(lambda: fn.external_source(name="x"), address=daemon.address) for _ in range(2)]
    for value, pipe in enumerate(pipes):
        pipe.feed_input("x", np.int32([[value]]))
    assert [pipe.run()[0].at(0) for pipe in pipes] == [0, 1]
    assert len(daemon.status()["pipelines"]) == 2


@pytest.mark.parametrize("setting", ["lockstep", "join_leaders"])
def test_a_fed_pipeline_refuses_the_sharing_options(setting):
    pipe = build(lambda: fn.external_source(lambda: np.int32([[1]])), **{setting: 1})
    with pytest.raises(feedline.Error, match=f"{setting}.*external source"):
        pipe.run()


def test_lockstep_waits_for_all_and_stays_in_step(connect, dataset, new_daemon):
    daemon = new_daemon()
    expected = take(connect(train(dataset)), 20)
    fast, slow = (connect(train(dataset, lockstep=2), daemon) for _ in range(2))
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        ran = thread.submit(take, fast, 20)
        wait_until(lambda: daemon.streams("waiting_for") == ["lockstep to gather"])
        assert take(connect(train(dataset), daemon), 20) == expected  # One who did not opt in.
        assert daemon.streams("batches")[0] == 0

        assert take(slow, 5) == expected[:5]
        wait_until(lambda: daemon.streams("batches") == [8, 22, 7])
        wait_until(lambda: daemon.streams("waiting_for") == ["lockstep", "client", "client"])
        assert daemon.streams("holds_up_others") == [False, False, True]
        assert "HOLDS UP" in cli("status", "--address", daemon.address).stdout
        slow.close()  # One that leaves is not waited for.
        assert ran.result() == expected

    daemon.kill()
    daemon.start()
    assert len(take(fast, 4)) == 4  # Nor does a new daemon wait for it.


def test_a_client_can_join_at_the_leaders_position(connect, dataset, new_daemon):
    daemon = new_daemon()
    leader = connect(train(dataset, join_leaders=True), daemon)
    joiner, resumed = (connect(train(dataset, join_leaders=True), daemon) for _ in range(2))
    start = leader.state()
    assert (start["epoch"], start["position"]) == (0, 0)
    joiner.length()  # It joins where they are when it starts, not when it connects.
    take(leader, 8)
    wait_until(lambda: daemon.streams("batches")[0] == 10)
    assert joiner.state() == leader.state()
    assert joiner.loop() == take(leader, 4)
    resumed.load(start)
    assert resumed.run()["epoch"] == 0
    wait_until(lambda: daemon.streams("batches")[:2] == [14, 6])
    assert daemon.shared()["computed_batches"] == 14


def test_a_parameter_named_like_a_setting_also_sets_it():
    @feedline.pipeline_def(batch_size=1)
    def define(lockstep):
        return lockstep

    pipe = define(lockstep=1)
    assert graph_pb2.Pipeline.FromString(pipe.serialize()).lockstep == 1
    assert pipe.run()[0].at(0) == 1


def test_in_lockstep_one_who_rewinds_first_is_ahead_and_not_behind(dataset, new_daemon):
    address = new_daemon().address

    def trainer(pause):
        training, validation = (train(dataset, seed=s, lockstep=2, address=address) for s in (1, 2))
        seen = []
        for _ in range(3):
            for batch in itertools.chain(training, validation):
                seen += batch.indices.tolist()
                time.sleep(pause)
            validation.set_epoch(0)
        return seen

    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        fast, slow = threads.map(trainer, (0, 0.02))
    assert fast == slow
    assert len(fast) == 6 * 22


def test_ranks_cannot_join_leaders(dataset):
    with pytest.raises(feedline.Error, match="ranks would join at different steps"):
        train(dataset, num_shards=2, join_leaders=True).build()
