"""A daemon that has few file descriptors, or none left."""

import contextlib
import os
import resource
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest

import feedline
from feedline import fn
from feedline.v1 import graph_pb2, service_pb2
from harness import FAULTY_STORAGE, WRAPPER, assert_same, build, cli, wait_until
from network import metrics, port_of
from pipelines import decode, train

ADVICE = "`ulimit -n` or LimitNOFILE="
pytestmark = pytest.mark.skipif(bool(WRAPPER), reason="the wrapper would get the daemon's limit")


@pytest.fixture(autouse=True)
def _never_reconnect(monkeypatch):
    monkeypatch.setenv("FEEDLINE_RECONNECT_TIMEOUT", "0")


@pytest.fixture
def limited(new_daemon):
    def start(limit, *flags, **options):
        wrapper = ["prlimit", f"--nofile={limit}"]
        return new_daemon("--threads", 2, *flags, wrapper=wrapper, **options)

    return start


def limit_leaving(daemon, free):
    """Returns the limit under which the daemon can open only so many more files."""
    taken = {int(name) for name in os.listdir(f"/proc/{daemon.process.pid}/fd")}
    return [fd for fd in range(len(taken) + free + 1) if fd not in taken][free]


@contextlib.contextmanager
def lowered(daemon, limit):
    pid = daemon.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


def order_of(pipe, batches):
    return [pipe.run().indices.tolist() for _ in range(batches)]


@pytest.mark.parametrize("crowd", ["equal", "different", "remote"])
def test_a_crowd_is_served_or_refused_and_harms_no_running_client(limited, dataset, crowd):
    daemon = limited(128, "--listen", "127.0.0.1:0", "--data-root", dataset)
    running = train(dataset, size=8, address=daemon.address)
    seen = order_of(running, 1)
    address = port_of(daemon) if crowd == "remote" else daemon.address
    seeds = range(2, 42) if crowd == "different" else [2] * 80
    pipes = [train(dataset, size=8, seed=seed, address=address) for seed in seeds]

    def attempt(pipe):
        try:
            pipe.build()
        except feedline.Error as error:
            return str(error)
        order_of(pipe, 2)
        return None

    with ThreadPoolExecutor(len(pipes)) as threads:
        attempts = threads.map(attempt, pipes)
        seen += order_of(running, 12)
        refusals = [refusal for refusal in attempts if refusal]
    assert 5 <= len(pipes) - len(refusals) < len(pipes)
    # A remote client may give up while it still waits to be accepted.
    reasons = (ADVICE, "no daemon at") if crowd == "remote" else (ADVICE,)
    assert [text for text in refusals if not any(reason in text for reason in reasons)] == []
    assert any(ADVICE in text for text in refusals)
    assert seen + order_of(running, 6) == order_of(train(dataset, size=8), 19)
    # Status is the liveness probe under Kubernetes, so a full daemon must still answer it.
    wait_until(lambda: cli("status", "--address", daemon.address).returncode == 0)
    for pipe in pipes:
        pipe.close()
    wait_until(lambda: len(daemon.status()["streams"]) == 1)
    wait_until(lambda: attempt(train(dataset, size=8, seed=99, address=address)) is None)


def test_equal_clients_that_drift_apart_do_not_use_up_the_descriptors(limited, dataset):
    # Each keeps three batches and prefetches two, which with two outputs would be 200 slots.
    address = limited(128).address
    pipes = [train(dataset, size=128, address=address) for _ in range(20)]
    for index, pipe in enumerate(pipes):
        pipe.set_epoch(10 * index)
    kept = [[pipe.run() for _ in range(3)] for pipe in pipes]
    alone = train(dataset, size=128)
    for index, batches in enumerate(kept):
        alone.set_epoch(10 * index)
        for batch in batches:
            assert_same(batch[0].as_array(), alone.run()[0].as_array())


def test_idle_connections_cannot_take_a_running_clients_descriptors(limited, dataset):
    daemon = limited(128, "--listen", "127.0.0.1:0", "--data-root", dataset)
    running = train(dataset, address=daemon.address)
    seen = order_of(running, 1)
    with contextlib.ExitStack() as stack:
        for _ in range(130):
            stack.enter_context(socket.create_connection(port_of(daemon).split(":")))
        wait_until(lambda: ADVICE in daemon.log.read_text())
        assert len(daemon.status()["streams"]) == 1
        for _ in range(130):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(str(daemon.path))
        # The daemon may not have accepted them all yet.
        wait_until(lambda: ADVICE in cli("status", "--address", daemon.address).stderr)
        assert seen + order_of(running, 12) == order_of(train(dataset), 13)
    wait_until(lambda: cli("status", "--address", port_of(daemon)).returncode == 0)


def cpu_seconds(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_with_none_left_it_refuses_clearly_does_not_spin_and_recovers(new_daemon, dataset):
    flags = ("--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0", "--data-root", dataset)
    daemon = new_daemon(*flags)
    metrics(daemon)
    full = lowered(daemon, limit_leaving(daemon, 0))
    with full, socket.create_connection(port_of(daemon).split(":")):
        assert ADVICE in cli("status", "--address", daemon.address).stderr
        before = cpu_seconds(daemon)
        time.sleep(0.5)
        assert cpu_seconds(daemon) - before < 0.2
    assert cli("status", "--address", port_of(daemon)).returncode == 0
    assert metrics(daemon)["feedline_threads"] > 0


def test_reads_wait_out_a_brief_shortage(new_daemon, files):
    daemon = new_daemon()
    # The harness's own connection may have been open still.
    none_free = limit_leaving(daemon, 0) - 1
    pipe = build(lambda: fn.readers.file(files=files)[0], 1, address=daemon.address)
    pipe.build()
    with ThreadPoolExecutor(1) as thread:
        start = time.monotonic()
        with lowered(daemon, none_free):
            samples = thread.submit(lambda: [bytes(batch[0].at(0)) for batch in pipe])
            time.sleep(0.3)
            has_waited = not samples.done()
        if time.monotonic() - start > 1.5:
            pytest.skip("the machine is too busy to keep the shortage brief")
        assert has_waited
        assert samples.result() == [file.read_bytes() for file in files]


def test_a_lasting_shortage_fails_the_batch_and_skips_no_sample(new_daemon, files):
    daemon = new_daemon()
    # The harness's own connection may have been open still.
    none_free = limit_leaving(daemon, 0) - 1
    pipe = decode(files[:20], address=daemon.address, on_error="skip", prefetch_queue_depth=1)
    pipe.run()
    sizes = []
    with lowered(daemon, none_free), pytest.raises(feedline.BatchError, match=ADVICE):
        sizes.extend(len(pipe.run().indices) for _ in range(9))
    assert set(sizes) <= {4}
    assert daemon.streams("bad_samples") == [0]


def test_a_listing_does_not_pass_over_a_file_that_it_could_not_open(new_daemon, files, tmp_path):
    (tmp_path / "class").mkdir()
    shutil.copy(files[0], tmp_path / "class/a.jpg")
    # The listing opens this one, to see whether it is an image, while it has the folder open.
    shutil.copy(files[1], tmp_path / "class/b")
    daemon = new_daemon()
    pipeline = graph_pb2.Pipeline.FromString(train(tmp_path).serialize())
    request = service_pb2.ValidateRequest(pipeline=pipeline, working_directory=b"/")
    with grpc.insecure_channel(daemon.address) as channel:
        validate = channel.unary_unary(
            "/feedline.v1.Feedline/Validate",
            service_pb2.ValidateRequest.SerializeToString,
            service_pb2.ValidateResponse.FromString,
        )
        validate(service_pb2.ValidateRequest())  # This makes the connection.

        def is_refused():
            with lowered(daemon, limit_leaving(daemon, 1)):
                response = validate(request)
            # The listing succeeds if the harness's own connection has closed meanwhile.
            assert response.HasField("error") or response.info.readers[0].size == 2
            return ADVICE in response.error.message.decode()

        wait_until(is_refused)
        assert validate(request).info.readers[0].size == 2


@pytest.fixture
def replicas(new_daemon, files, tmp_path):
    """Two replicas with the same files. Only the second one heeds the faulty storage's markers."""
    paths = [Path(shutil.copy(file, tmp_path)) for file in files]
    flags = ("--listen", "127.0.0.1:0", "--data-root", tmp_path)
    first = new_daemon(*flags, env=FAULTY_STORAGE | {"FEEDLINE_SLOW_MICROSECONDS": "0"})
    second = new_daemon(*flags, env=FAULTY_STORAGE)
    address = f"{port_of(first)},{port_of(second)}"
    pipe = build(lambda: fn.readers.file(files=paths)[0])
    return SimpleNamespace(address=address, pipe=pipe, paths=paths, second=second)


def contents(client, batches):
    return [client.run()["outputs"][0] for _ in range(batches)]


def test_a_replica_that_cannot_open_its_files_is_left_out_and_not_called_different(
    connect, replicas
):
    # The harness's own connection may have been open still.
    none_free = limit_leaving(replicas.second, 0) - 1
    (marker := Path(f"{replicas.paths[0]}.hangs")).touch()
    with ThreadPoolExecutor(1) as thread:
        got = thread.submit(contents, connect(replicas.pipe, replicas), 4)
        try:
            wait_until(Path(f"{replicas.paths[0]}.is-read").exists)
            with lowered(replicas.second, none_free):
                marker.unlink()
                assert got.result() == [path.read_bytes() for path in replicas.paths[:4]]
        finally:
            marker.unlink(missing_ok=True)


def test_cached_batches_are_not_called_different_during_a_shortage(connect, replicas):
    follower, leader = (connect(replicas.pipe, replicas) for _ in range(2))
    got = contents(follower, 2)
    contents(leader, 22)
    leader.close()
    wait_until(lambda: replicas.second.streams("waiting_for") == ["client"])
    # Sending a batch takes one descriptor, which leaves none for reading its files again.
    with lowered(replicas.second, limit_leaving(replicas.second, 1)):
        got += contents(follower, 10)
    assert got == [path.read_bytes() for path in replicas.paths[:12]]
