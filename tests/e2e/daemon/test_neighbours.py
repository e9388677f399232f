"""A hung read, a slow sample or a stopped client holds up only its own pipeline."""

import concurrent.futures
import contextlib
import shutil
import signal

import numpy as np
import pytest

import feedline
from feedline import fn
from harness import FAULTY_STORAGE, assert_same, build, freeze, script, wait_until
from network import port_of
from pipelines import train

MIB = 1 << 20
# Nothing here should wait for long. This is less than the scheduler's longest timeout, so that a
# test which only gets through by that timeout fails.
PATIENCE = 25


@pytest.fixture
def threads():
    executor = concurrent.futures.ThreadPoolExecutor(8)
    yield executor
    executor.shutdown(wait=False)


@pytest.fixture
def dead_mount(dataset, tmp_path, new_daemon):
    """A copy of the dataset in which a read of any file hangs, until `revive` is called."""

    class Mount:
        root = shutil.copytree(dataset, tmp_path / "mount")
        markers = tuple(path.with_suffix(".jpg.hangs") for path in root.glob("*/*.jpg"))

        def await_read(self):
            wait_until(lambda: any(self.root.glob("*/*.is-read")))

        def forget_reads(self):
            for path in self.root.glob("*/*.is-read"):
                path.unlink()

        def revive(self):
            for marker in self.markers:
                marker.unlink(missing_ok=True)

    mount = Mount()
    for marker in mount.markers:
        marker.touch()
    yield mount
    mount.revive()  # The daemons stop after this, and wait for their reads.


def pixels(pipe, count):
    return np.concatenate([pipe.run()[0].as_array().copy() for _ in range(count)])


JOB = """
    pipe = train(sys.argv[1], size=int(sys.argv[3]), seed=int(sys.argv[4]), address=sys.argv[2],
                 prefetch_queue_depth=4)
    for _ in range(2):
        batch = pipe.run()
    print(flush=True)
    input()
    print([pipe.run().indices.tolist() for _ in range(3)])
    """


def test_a_hung_read_holds_no_slots_once_its_client_is_gone(dead_mount, dataset, new_daemon):
    daemon = new_daemon("--memory-limit", "32MiB", "--user-clients", 1, env=FAULTY_STORAGE)
    for _ in range(2):  # The job is killed, and tried again.
        with script(JOB, dead_mount.root, daemon.address, 512, 1) as job:
            wait_until(lambda: daemon.batch_memory() >= 12 * MIB)
            dead_mount.await_read()
            job.kill()
        wait_until(lambda: daemon.batch_memory() < MIB, PATIENCE)
        dead_mount.forget_reads()
    healthy = train(dataset, size=720, address=daemon.address)  # A batch takes 24 MiB.
    assert_same(pixels(healthy, 2), pixels(train(dataset, size=720), 2))
    healthy.close()
    dead_mount.revive()
    wait_until(daemon.is_empty)


def test_a_hung_batch_gives_way_and_is_right_when_its_read_returns(
    dead_mount, dataset, new_daemon, threads
):
    daemon = new_daemon("--memory-limit", "32MiB", env=FAULTY_STORAGE)
    hung = threads.submit(pixels, train(dead_mount.root, size=640, address=daemon.address), 3)
    dead_mount.await_read()
    healthy = threads.submit(pixels, train(dataset, size=720, address=daemon.address), 3)
    assert_same(healthy.result(PATIENCE), pixels(train(dataset, size=720), 3))
    assert not hung.done()
    dead_mount.revive()
    assert_same(hung.result(PATIENCE), pixels(train(dataset, size=640), 3))


def test_a_hung_read_straight_into_a_slot_spoils_no_other_batch(tmp_path, new_daemon, threads):
    daemon = new_daemon("--memory-limit", "16MiB", env=FAULTY_STORAGE)
    for value in (1, 2):
        np.save(tmp_path / f"{value}.npy", np.full(5 * MIB, value, np.uint8))

    def whole(value):
        def define():
            return fn.readers.numpy(files=[tmp_path / f"{value}.npy"] * 2, roi_shape=[5 * MIB])

        pipe = build(define, 2, address=daemon.address, prefetch_queue_depth=1)
        pipe.build()
        return pipe

    first, second = whole(1), whole(2)
    first.run()
    (marker := tmp_path / "1.npy.hangs").touch()
    try:
        hung = threads.submit(pixels, first, 3)
        wait_until((tmp_path / "1.npy.is-read").exists)
        assert (threads.submit(pixels, second, 3).result(PATIENCE) == 2).all()
    finally:
        marker.unlink()
    assert (hung.result(PATIENCE) == 1).all()


def test_a_small_job_passes_a_hung_read_and_batches_that_cannot_fit(
    dead_mount, dataset, new_daemon, threads
):
    daemon = new_daemon("--memory-limit", "32MiB", env=FAULTY_STORAGE)
    hung = threads.submit(train(dead_mount.root, address=daemon.address).run)
    dead_mount.await_read()

    def too_large():
        images = fn.decoders.image(fn.readers.file(file_root=dataset)[0])
        return fn.resize(images, resize_shorter=1400)

    def fail_again_and_again():
        pipe = build(too_large, 8, address=daemon.address)
        for _ in range(3):
            with pytest.raises(feedline.BatchError, match="--memory-limit"):
                pipe.run()

    greedy = threads.submit(fail_again_and_again)
    small, alone = train(dataset, address=daemon.address), train(dataset)
    while not greedy.done():
        assert_same(threads.submit(pixels, small, 1).result(PATIENCE), pixels(alone, 1))
    greedy.result()
    dead_mount.revive()
    hung.result(PATIENCE)


def test_slow_samples_cannot_hold_every_worker(dataset, new_daemon):
    daemon = new_daemon("--threads", 1)
    slow = """
        import numpy as np
        from feedline import fn
        from harness import build
        def define():  # A sample takes minutes.
            image = fn.random.uniform(shape=[900, 900])
            for _ in range(40):
                image = fn.filter(image, np.ones((101, 101), np.float32))
            return image
        pipe = build(define, 2, address=sys.argv[1])
        pipe.build()
        print(flush=True)
        pipe.run()
        """
    with script(slow, daemon.address) as client:
        try:
            client.stdout.readline()
            wait_until(lambda: daemon.batch_memory() > 8 * MIB)
            assert_same(
                pixels(train(dataset, address=daemon.address), 20), pixels(train(dataset), 20)
            )
            assert sorted(daemon.streams("batches"))[0] == 0
        finally:
            client.kill()


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote"])
def test_nothing_is_computed_again_and_again_for_stopped_clients(dataset, new_daemon, is_remote):
    flags = ["--listen", "127.0.0.1:0", "--data-root", dataset, "--memory-limit", "64MiB"]
    daemon = new_daemon(*flags)
    address = port_of(daemon) if is_remote else daemon.address
    with contextlib.ExitStack() as stack:
        clients = []
        for seed in (2, 3):
            client = stack.enter_context(script(JOB, dataset, address, 512, seed, stdin=-1))
            stack.callback(client.kill)
            client.stdout.readline()
            freeze(client)
            clients.append(client)

        def computed_for_the_stopped():
            return [p["computed_batches"] for p in daemon.status()["pipelines"][:2]]

        large = train(dataset, size=1000, address=daemon.address)  # A batch takes 46 MiB.
        # What they have asked for is computed once, whenever there first is room for it.
        counts = []
        while len(counts) < 6 or counts[-1] != counts[-6]:
            assert len(counts) < 40, counts
            large.run()
            counts.append(computed_for_the_stopped())
        large.close()
        for seed, client in zip((2, 3), clients, strict=True):
            client.send_signal(signal.SIGCONT)
            alone = train(dataset, seed=seed)
            expected = [alone.run().indices.tolist() for _ in range(5)][2:]
            assert client.communicate("\n")[0] == f"{expected}\n"
