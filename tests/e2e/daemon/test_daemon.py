"""The daemon's life, and clients that speak to it with nothing but proto/ and gRPC."""

import concurrent.futures
import json
import mmap
import os
import random
import socket
import subprocess
import sys

import grpc
import numpy as np
import pytest
from google.protobuf.message import DecodeError

import feedline
from clients import RawStream
from feedline.v1 import graph_pb2
from harness import DAEMON, ROOT, Daemon, cli, epoch
from pipelines import train


def feedlined(*flags, **options):
    return subprocess.run([DAEMON, *flags], capture_output=True, text=True, timeout=30, **options)


@pytest.fixture
def message(dataset):
    return graph_pb2.Pipeline.FromString(train(dataset).serialize())


def test_several_clients_and_pipelines_run_at_once(dataset):
    def job(seed):
        return np.stack(epoch(train(dataset, seed=seed % 3, batch_size=1 + seed)))

    with concurrent.futures.ThreadPoolExecutor(9) as threads:
        results = list(threads.map(job, range(9)))
    for seed, result in enumerate(results):
        np.testing.assert_array_equal(result, job(seed % 3))


def test_sigterm_with_a_busy_client_is_clean(dataset, new_daemon):
    daemon = new_daemon()
    pipe = train(dataset, address=daemon.address, reconnect_timeout=0)
    pipe.run()
    daemon.stop()
    left = set(daemon.path.parent.iterdir()) - {daemon.cache_home}
    assert sorted(path.name for path in left) == ["log", "socket.lock"]
    assert "stopping on SIGTERM" in daemon.log.read_text()
    with pytest.raises(feedline.DaemonUnavailable):
        list(pipe)


def test_a_dead_daemons_path_is_taken_over_but_not_a_live_ones(dataset, new_daemon):
    daemon = new_daemon()
    daemon.kill()
    assert daemon.path.exists()
    daemon.start()
    second = feedlined("--listen", daemon.address)
    assert second.returncode == 1
    assert "another feedlined is listening" in second.stderr
    assert daemon.status()["pid"] == daemon.process.pid
    assert daemon.path.stat().st_mode & 0o077 == 0


def test_another_programs_file_or_socket_is_left_alone(socket_folder):
    (socket_folder / "notes").write_text("mine")
    assert "not a socket" in feedlined("--listen", f"unix:{socket_folder}/notes").stderr
    assert (socket_folder / "notes").read_text() == "mine"
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(f"{socket_folder}/other")
        other.listen()
        assert "another program" in feedlined("--listen", f"unix:{socket_folder}/other").stderr


def test_a_socket_path_may_hold_any_character(socket_folder, dataset):
    folder = socket_folder / "a b%41?#é"
    folder.mkdir()
    daemon = Daemon(folder)
    try:
        assert len(train(dataset, address=daemon.address)) == 6
        assert daemon.status()["address"] == daemon.address
    finally:
        daemon.stop()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--listen", "localhost"], "unix:PATH"),
        (["--listen", "unix:/" + "x" * 104], "at most 104 bytes"),
        (["--listen", "unix:/no/such/folder/socket"], "No such file"),
        (["--threads", "0"], "--threads"),
        (["--memory-limit", "lots"], "--memory-limit"),
        (["--data-root", "/no/such/folder"], "--data-root"),
        (["--data-root", "/no/such/folder", "--background"], "--data-root"),
    ],
)
def test_bad_flags_are_explained(flags, complaint, socket_folder):
    result = feedlined(*flags, env=os.environ | {"FEEDLINE_RUNTIME_DIR": str(socket_folder)})
    assert result.returncode > 0
    assert complaint in result.stderr


def test_clients_that_start_together_share_one_new_daemon(own_environment, dataset):
    example = [sys.executable, ROOT / "examples/resnet.py", dataset]
    trainer = subprocess.Popen(example, env=own_environment, stdout=subprocess.PIPE, text=True)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda _: cli("status", "--json", env=own_environment), range(4))
        assert len({json.loads(result.stdout)["pid"] for result in results}) == 1
    assert "validate: 22 images" in trainer.communicate(timeout=60)[0]


def test_python_starts_the_users_daemon(own_environment, dataset, socket_folder):
    example = [sys.executable, ROOT / "examples/resnet.py", dataset]
    assert b"train: 22 images" in subprocess.check_output(example, env=own_environment)
    assert "stream 2 opened" in (socket_folder / "feedline.sock.log").read_text()


def test_a_runtime_folder_that_others_can_write_is_refused(own_environment, socket_folder):
    socket_folder.chmod(0o777)
    assert "only you can write to" in cli("status", env=own_environment).stderr


def test_a_daemon_exits_when_idle_but_not_under_a_silent_client(dataset, new_daemon):
    daemon = new_daemon("--idle-exit", "1.5")
    pipe = train(dataset, address=daemon.address)
    pipe.build()
    with pytest.raises(subprocess.TimeoutExpired):
        daemon.process.wait(2)
    pipe.close()
    assert daemon.process.wait(30) == 0


def test_health_and_reflection_are_standard(daemon):
    reason = "needs the dev extra"
    health = pytest.importorskip("grpc_health.v1.health_pb2", reason=reason)
    reflection = pytest.importorskip(
        "grpc_reflection.v1alpha.proto_reflection_descriptor_database", reason=reason
    )
    with grpc.insecure_channel(daemon.address) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        for service in ("", "feedline.v1.Feedline"):
            reply = check(health.HealthCheckRequest(service=service).SerializeToString())
            assert health.HealthCheckResponse.FromString(reply).status == 1
        database = reflection.ProtoReflectionDescriptorDatabase(channel)
        assert "feedline.v1.Feedline" in database.get_services()
        assert database.FindFileContainingSymbol("feedline.v1.Batch").name.endswith("service.proto")


def test_slots_are_sealed(daemon, message):
    with RawStream(daemon, message) as stream:
        stream.send(flow={"credits": 1})
        size = next(stream.responses).batch.new_slots[0].size
        _, fds, _, _ = socket.recv_fds(stream.side, 1, 2)
        for fd in fds:
            stream.callback(os.close, fd)
        for tamper in (
            lambda: os.ftruncate(fds[0], 0),
            lambda: os.ftruncate(fds[0], 2 * size),
            lambda: os.write(fds[0], b"x"),
            lambda: mmap.mmap(fds[0], size),
        ):
            with pytest.raises(PermissionError):
                tamper()


def test_a_client_that_never_releases_holds_a_bounded_number_of_batches(daemon, message, dataset):
    with RawStream(daemon, message) as stream:
        capacity = stream.first.opened.prefetch + stream.first.opened.lease_quota
        stream.send(flow={"credits": 2**32 - 1})
        assert [next(stream.responses).batch.id for _ in range(capacity)] == [1, 2, 3, 4, 5]
        assert len(list(train(dataset))) == 6  # Others carry on.
        stream.send(seek=stream.first.opened.cursor)
        assert next(stream.responses).HasField("moved")
        stream.send(flow={"released": [99]})
        assert b"not leased" in next(stream.responses).error.message


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"token": b"guess"}, b"token"),
        ({"protocol_version": 2, "release": "10.0.0"}, b"upgrade the daemon"),
        ({"working_directory": b""}, b"absolute"),
    ],
)
def test_a_bad_opening_is_explained(daemon, message, fields, complaint):
    with RawStream(daemon, message, **fields) as stream:
        assert complaint in stream.first.error.message


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda m: setattr(m, "format_version", 3), b"format version 3"),
        (lambda m: setattr(m, "last_batch", 9), b"last_batch"),
        (lambda m: setattr(m.operators[1], "device", 9), b"unknown device"),
        (lambda m: setattr(m.outputs[0], "output", 2**32 - 1), b"output number 4294967296"),
        (lambda m: m.operators[1].inputs.add(producer=m.operators[2].name), b"cycle"),
        (lambda m: m.operators[0].arguments.add(name="files"), b"has no value"),
        (lambda m: m.operators[0].arguments.append(m.operators[0].arguments[0]), b"twice"),
    ],
)
def test_a_malformed_graph_is_explained(daemon, message, spoil, complaint):
    spoil(message)
    with RawStream(daemon, message) as stream:
        assert complaint in stream.first.error.message


def test_mutated_pipelines_run_or_are_refused(message, dataset, new_daemon):
    daemon = new_daemon("--memory-limit", "64MiB", "--data-root", dataset)
    generator = random.Random(1)
    outcomes = set()
    for _ in range(400):
        data = bytearray(message.SerializeToString())
        data[generator.randrange(10, len(data))] = generator.randrange(256)
        try:
            with RawStream(daemon, graph_pb2.Pipeline.FromString(bytes(data))) as stream:
                stream.send(flow={"credits": 1})
                last = next(stream.responses) if stream.first.HasField("opened") else stream.first
                outcomes.add(last.WhichOneof("kind"))
        except DecodeError:
            continue
    assert outcomes == {"batch", "error"}


def test_garbage_on_either_socket_disturbs_nobody(daemon, dataset):
    pipe = train(dataset)
    pipe.run()
    for path, kind in [
        (daemon.path, socket.SOCK_STREAM),
        (f"{daemon.path}.fd", socket.SOCK_SEQPACKET),
    ]:
        with socket.socket(socket.AF_UNIX, kind) as stranger:
            stranger.connect(str(path))
            stranger.send(b"GET / HTTP/1.1\r\n\r\n")
    assert len(list(pipe)) == 5
