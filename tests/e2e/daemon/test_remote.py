"""Batches inside gRPC: one daemon on a port, its credentials, and several replicas."""

import queue
import shutil
import subprocess

import grpc
import numpy as np
import pytest

import feedline
from feedline import fn
from feedline.v1 import graph_pb2, service_pb2
from harness import DAEMON, ROOT, build, cli, picture, script, wait_until
from network import TOKEN, Relay, certify, has_ipv6, port_of
from pipelines import decode, train


class At:
    """What `connect` takes in place of a daemon."""

    def __init__(self, *daemons):
        self.address = ",".join(map(port_of, daemons))


@pytest.fixture
def remote(new_daemon, tmp_path_factory, dataset):
    def start(*flags, root=dataset, port="127.0.0.1:0", **options):
        return new_daemon("--listen", port, "--data-root", root, *flags, **options)

    return start


def test_no_port_is_open_by_default(daemon):
    pid = daemon.process.pid
    listing = subprocess.getoutput(f"ls -l /proc/{pid}/fd")  # It fails if one closes meanwhile.
    with open(f"/proc/{pid}/net/tcp") as four, open(f"/proc/{pid}/net/tcp6") as six:
        inodes = [line.split()[9] for line in [*four, *six]]
    assert "socket:[" in listing
    assert not [inode for inode in inodes if f"socket:[{inode}]" in listing]


def test_a_remote_client_gets_what_a_local_one_does(connect, remote, dataset, files):
    daemon = remote()
    for pipe in (train(dataset, size=300), decode(files)):  # Several chunks; shapes that vary.
        local, far = connect(pipe), connect(pipe, At(daemon))
        assert [far.keep() for _ in range(9)] == [local.run() for _ in range(9)]
        far.load(local.state() | {"position": 3})
        local.load(far.state())
        assert far.loop() == local.loop()
    assert set(daemon.streams("transport")) == {"network"}


def test_a_client_of_stock_grpcio_needs_only_credits(remote, dataset):
    pipe = train(dataset, size=400)  # A batch is more than grpcio takes in one message.
    requests = queue.SimpleQueue()
    with grpc.insecure_channel(port_of(remote())) as channel:
        responses = channel.stream_stream(
            "/feedline.v1.Feedline/Stream",
            service_pb2.StreamRequest.SerializeToString,
            service_pb2.StreamResponse.FromString,
        )(iter(requests.get, None))
        graph = graph_pb2.Pipeline.FromString(pipe.serialize())
        opening = {"protocol_version": 1, "pipeline": graph, "working_directory": b"/"}
        requests.put(service_pb2.StreamRequest(open=opening))
        steps = next(responses).opened.info.batches_per_epoch
        requests.put(service_pb2.StreamRequest(flow={"credits": steps}))
        for expected in pipe:
            for output, local in zip(next(responses).batch.outputs, expected, strict=True):
                data = b""
                while len(data) < output.size:
                    data += next(responses).chunk
                assert data == local.as_array().tobytes()
        requests.put(None)
        assert list(responses) == []


def test_failures_empty_outputs_and_fed_data_cross_too(remote, damaged_dataset):
    address = port_of(remote("--user-memory-limit", "8MiB", root=damaged_dataset))
    pipe = decode(sorted(damaged_dataset.glob("*/*")), address=address)
    pipe.run()
    with pytest.raises(feedline.BatchError, match=r"05\.jpg"):
        pipe.run()
    assert pipe.run().indices.tolist() == [8, 9, 10, 11]

    fed = build(lambda: fn.external_source(name="x") * 2, 2, address=f"{address},{address}")
    for size in (3, 0, 5 << 20, 1):
        fed.feed_input("x", [np.ones(size, np.uint8)] * 2)
    assert [fed.run()[0].as_array().tolist() for _ in range(2)] == [[[2] * 3] * 2, [[], []]]
    with pytest.raises(feedline.BatchError, match=r"fed data: needs 10.0 MiB"):
        fed.run()
    assert fed.run()[0].as_array().tolist() == [[2], [2]]


def test_a_gpu_is_refused(connect, remote, dataset):
    with pytest.raises(feedline.Error, match="remote client's pipeline cannot use a GPU"):
        connect(train(dataset, device="mixed"), At(remote())).run()


def test_the_command_line_works_remotely(remote, dataset):
    flags = ("--address", At(remote(), remote()).address)
    spec = (ROOT / "examples/resnet_train.yaml", "--set", f"root={dataset}", "--batch-size", 4)
    assert "limit:" in cli("run", *spec, "--profile", "--epochs", 2, *flags).stdout
    assert cli("submit", *spec, "--name", "far", *flags).returncode == 0
    assert "22 samples" in cli("validate", "--name", "far", *flags).stdout


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for authority in ("ca", "other-ca"):
        certify(folder, authority)
    certify(folder, "daemon", "ca")
    certify(folder, "elsewhere", "ca", names="DNS:elsewhere.invalid")
    certify(folder, "client", "ca", subject='job "7"\x1b')
    certify(folder, "stranger", "other-ca")
    (folder / "tokens").write_text(
        f"\ufeff# ours\r\nvision  {TOKEN}\r\n\r\n{TOKEN[::-1]}", newline=""
    )
    return folder


def tls(keys, name="daemon"):
    return "--tls-cert", keys / f"{name}.crt", "--tls-key", keys / f"{name}.key"


@pytest.fixture
def attempt(connect, dataset, monkeypatch):
    def run(daemon, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"FEEDLINE_{name}", str(value))
            patch.setenv("FEEDLINE_RECONNECT_TIMEOUT", "0")
            connect(train(dataset), At(daemon)).run()
        return daemon.streams("user")[-1]

    return run


def test_tokens_admit_and_name_clients(attempt, remote, keys):
    daemon = remote(*tls(keys), "--token-file", keys / "tokens")
    ca = keys / "ca.crt"
    assert attempt(daemon, CA_FILE=ca, TOKEN=TOKEN + "\n") == "remote:vision"
    assert attempt(daemon, CA_FILE=ca, TOKEN=TOKEN[::-1]) == "remote:token"
    for variables, complaint in [
        ({"CA_FILE": ca}, "set FEEDLINE_TOKEN"),
        ({"CA_FILE": ca, "TOKEN": TOKEN[:-1]}, "not in its --token-file"),
        ({"CA_FILE": ca, "TOKEN": "two\nlines"}, "the token alone"),
        ({"CA_FILE": keys / "other-ca.crt", "TOKEN": TOKEN}, "check FEEDLINE_CA_FILE"),
        ({"CA_FILE": keys / "absent", "TOKEN": TOKEN}, "FEEDLINE_CA_FILE: .*No such file"),
        ({"TOKEN": TOKEN}, "check FEEDLINE_CA_FILE"),
    ]:
        with pytest.raises(feedline.Error, match=complaint):
            attempt(daemon, **variables)
    assert TOKEN not in daemon.log.read_text()


def test_a_token_guards_loopback_without_tls(attempt, remote, keys):
    daemon = remote("--token-file", keys / "tokens")
    assert attempt(daemon, TOKEN=TOKEN) == "remote:vision"
    with grpc.insecure_channel(port_of(daemon)) as channel:
        for method in service_pb2.DESCRIPTOR.services_by_name["Feedline"].methods:
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                list(channel.stream_stream(f"/feedline.v1.Feedline/{method.name}")(iter([b""])))


def test_certificates_admit_and_name_clients(attempt, remote, keys):
    daemon = remote(*tls(keys), "--client-ca", keys / "ca.crt")

    def show(name):
        files = {"CLIENT_CERT": keys / f"{name}.crt", "CLIENT_KEY": keys / f"{name}.key"}
        return attempt(daemon, CA_FILE=keys / "ca.crt", **files)

    assert show("client") == r"remote:job \"7\"\x1b"
    with pytest.raises(feedline.Error, match=r"no daemon at|needs a certificate"):
        show("stranger")
    with pytest.raises(feedline.Error, match="set FEEDLINE_CLIENT_CERT"):
        attempt(daemon, CA_FILE=keys / "ca.crt")


def test_a_certificate_for_another_name_is_not_trusted(attempt, remote, keys):
    with pytest.raises(feedline.DaemonUnavailable):
        attempt(remote(*tls(keys, "elsewhere")), CA_FILE=keys / "ca.crt")


def test_a_port_is_not_left_open(keys, dataset, tmp_path):
    def complaint(address, *flags, root=("--data-root", dataset)):
        command = [DAEMON, "--check-config", "--listen", address, *root, *flags]
        return subprocess.run(command, capture_output=True, text=True).stderr

    tokens = ("--token-file", keys / "tokens")
    for address in ("0.0.0.0:7710", "[::]:7710", "127.example:7710", "node-3:7710"):
        for flags in ((), tls(keys), tokens):
            assert "needs TLS" in complaint(address, *flags)
        assert complaint(address, *tls(keys), *tokens) == ""
    for flag, name, words in [
        ("--tls-cert", "tokens", "--tls-cert holds no certificate"),
        ("--tls-key", "daemon.crt", "--tls-key holds no private key"),
        ("--tls-key", "client.key", "not the key of"),
        ("--client-ca", "tokens", "--client-ca holds no certificate"),
    ]:
        files = {"--tls-cert": "daemon.crt", "--tls-key": "daemon.key", flag: name}
        assert words in complaint("localhost:1", *(f"{k}={keys / v}" for k, v in files.items()))
    assert "needs --data-root" in complaint("[::1]:7710", root=())
    assert "any client could read it" in complaint(
        "localhost:1", *tokens, root=("--data-root", keys)
    )
    (tmp_path / "short").write_text(f"{TOKEN}\nname secret\n")
    assert "line 2: a token has" in complaint("localhost:1", "--token-file", tmp_path / "short")


@pytest.mark.skipif(not has_ipv6(), reason="the loopback interface lacks IPv6")
def test_replicas_on_ipv6_and_ipv4_mix(connect, remote, dataset):
    daemons = [remote(port="[::1]:0"), remote()]
    local, far = connect(train(dataset)), connect(train(dataset), At(*daemons))
    assert [far.run() for _ in range(6)] == [local.run() for _ in range(6)]
    assert all(daemon.streams("batches")[0] >= 3 for daemon in daemons)


def test_a_port_that_is_taken_is_explained(remote, dataset):
    command = [DAEMON, "--listen", port_of(remote()), "--data-root", dataset]
    assert "port is taken" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_port_that_metrics_cannot_have_is_explained(remote, tmp_path):
    command = [DAEMON, "--listen", f"unix:{tmp_path}/s", "--metrics", port_of(remote())]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "port is taken" in result.stderr


@pytest.mark.parametrize("settings", [{}, {"num_shards": 3, "shard_id": 1, "last_batch": "fill"}])
def test_replicas_take_turns_and_give_the_local_sequence(connect, remote, dataset, settings):
    daemons = [remote(), remote(), remote()]
    pipe = train(dataset, **settings)
    local, far = connect(pipe), connect(pipe, At(*daemons, daemons[0]))
    assert [far.run() for _ in range(30)] == [local.run() for _ in range(30)]
    wait_until(lambda: len(daemons[0].streams("batches")) == 1)  # It was named twice.
    assert all(11 <= daemon.streams("batches")[0] <= 16 for daemon in daemons)
    with pytest.raises(feedline.Error, match="another dataset"):
        far.load(far.state() | {"dataset_fingerprint": "0"})
    assert far.run() == local.run()
    for client in (local, far):
        client.load(client.state() | {"epoch": 70, "position": 5})
    assert [far.loop(), far.loop()] == [local.loop(), local.loop()]


def test_clients_of_replicas_share_wherever_they_start(remote, dataset):
    daemons = [remote(), remote()]
    first, second = (train(dataset, address=At(*d).address) for d in (daemons, daemons[::-1]))
    first.run()
    second.load_state_dict(first.state_dict())
    for _ in range(40):
        assert first.run().indices.tolist() == second.run().indices.tolist()
    assert sum(daemon.shared()["computed_batches"] for daemon in daemons) < 55


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_client_survives_a_replica_and_takes_it_back(connect, remote, dataset, end, monkeypatch):
    monkeypatch.setenv("FEEDLINE_RECONNECT_TIMEOUT", "0")
    daemons = [remote(), remote()]
    local, far = connect(train(dataset)), connect(train(dataset), At(*daemons))

    def agree(count=1):
        assert [far.run() for _ in range(count)] == [local.run() for _ in range(count)]

    agree(3)
    getattr(daemons[0], end)()
    agree(9)
    back = remote(port=port_of(daemons[0]))
    wait_until(lambda: agree() or sum(back.streams("batches")) > 8)
    getattr(daemons[1], end)()
    agree(9)
    getattr(back, end)()
    with pytest.raises(feedline.DaemonUnavailable):
        agree(9)


def test_ctrl_c_ends_a_search_for_replicas_that_it_does_not_wake(dataset):
    source = """
        import concurrent.futures, signal, threading, time
        import grpc
        from feedline._transport import _connection
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _connection._REMOTE_GREETING_SECONDS = 600

        class Silent(grpc.GenericRpcHandler):
            def service(self, _call):
                time.sleep(0.1)
                signal.raise_signal(signal.SIGINT)  # To this thread, not the one that waits.
                threading.Event().wait()

        server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), [Silent()])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            train(sys.argv[1], address=f"{address},{address}").build()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            os._exit(0)
        """
    with script(source, dataset) as client:
        try:
            assert client.communicate(timeout=30)[0] == "interrupted\n"
        finally:
            client.kill()


def test_a_replica_that_is_down_at_the_start_is_left_out(connect, remote, dataset):
    daemons = [remote(), remote()]
    daemons[0].stop()
    assert connect(train(dataset), At(*daemons)).loop() == connect(train(dataset)).loop()


@pytest.fixture
def two_copies(dataset, tmp_path, remote):
    """Daemons that each find their own copy at one path: the folder that they run in."""
    copies = [shutil.copytree(dataset, tmp_path / name) for name in "ab"]

    def start():
        return At(*(remote(root=tmp_path, cwd=copy) for copy in copies))

    return copies[1], start


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda copy: (copy / "class2/21.jpg").unlink(), "file names or labels"),
        (lambda copy: (copy / "class2/21.jpg").rename(copy / "class2/22.jpg"), "file names"),
        (lambda copy: picture(9, 9).save(copy / "class2/21.jpg"), "content"),
    ],
)
def test_replicas_whose_datasets_differ_are_refused(connect, two_copies, change, complaint):
    copy, start = two_copies
    replicas = start()
    assert len(connect(train("/proc/self/cwd"), replicas).loop()) == 6
    change(copy)
    with pytest.raises(
        feedline.Error, match=f"replica at .* differs from the first in .*{complaint}"
    ):
        connect(train("/proc/self/cwd"), replicas).run()


def test_replicas_whose_results_differ_are_refused(connect, two_copies):
    copy, start = two_copies
    for folder in (copy, copy.with_name("a")):  # The change is past what is sampled of a file.
        np.save(folder / "x.npy", np.r_[np.zeros(1 << 15), folder == copy])
    pipe = build(lambda: fn.readers.numpy(files=["/proc/self/cwd/x.npy"]))
    with pytest.raises(feedline.Error, match="differs from the first in its results"):
        connect(pipe, start()).run()


def test_a_replica_that_comes_back_different_is_never_used(
    connect, remote, dataset, tmp_path, monkeypatch
):
    monkeypatch.setenv("FEEDLINE_RECONNECT_TIMEOUT", "0.5")
    copies = [shutil.copytree(dataset, tmp_path / name) for name in "ab"]
    daemons = [remote(root=tmp_path, cwd=copy) for copy in copies]
    far, local = connect(train("/proc/self/cwd"), At(*daemons)), connect(train(dataset))

    def agree():
        assert far.run()["outputs"] == local.run()["outputs"]

    agree()
    daemons[1].kill()
    picture(9, 9).save(copies[1] / "class2/21.jpg")
    wrong = remote(root=tmp_path, cwd=copies[1], port=port_of(daemons[1]))
    wait_until(lambda: agree() or "stream 1 closed" in wrong.log.read_text())
    daemons[0].kill()
    with pytest.raises(feedline.DaemonUnavailable, match="differs from the first in the content"):
        [agree() for _ in range(9)]
    remote(root=tmp_path, cwd=copies[0], port=port_of(daemons[0]))
    agree()


def test_a_replica_that_is_full_is_left_out(connect, remote, dataset):
    daemons = [remote("--user-clients", 1), remote()]
    connect(train(dataset), At(daemons[0])).run()
    assert connect(train(dataset), At(*daemons)).loop() == connect(train(dataset)).loop()


def test_failures_are_judged_over_all_replicas(connect, remote, files, tmp_path):
    good, bad = shutil.copy(files[0], tmp_path), tmp_path / "bad.jpg"
    bad.write_text("no image")
    replicas = At(remote(root=tmp_path), remote(root=tmp_path))

    def client(share):  # One replica gets every bad sample.
        names = ([good] * 5 + [bad] * 3) * 12
        return connect(decode(names, on_error="skip", max_failure_share=share), replicas)

    lenient, strict = client(0.5), client(0.3)
    assert [len(lenient.run()["indices"]) for _ in range(24)] == [4, 1] * 12
    with pytest.raises(feedline.Error, match=r"12 of 32 .*share=0.3; for example, .*bad\.jpg"):
        [strict.run() for _ in range(8)]


def test_a_client_that_does_not_read_takes_no_memory_from_others(remote):
    daemon = remote("--memory-limit", "64MiB")

    def zeros(mebibytes, **settings):
        return build(lambda: fn.pad(np.uint8([0]), shape=[mebibytes << 20]), **settings)

    graph = graph_pb2.Pipeline.FromString(zeros(24).serialize())
    requests = queue.SimpleQueue()
    requests.put({"open": {"protocol_version": 1, "pipeline": graph, "working_directory": b"/"}})
    requests.put({"flow": {"credits": 1}})
    with grpc.insecure_channel(port_of(daemon), [("grpc.http2.bdp_probe", 0)]) as channel:
        responses = channel.stream_stream(
            "/feedline.v1.Feedline/Stream",
            lambda fields: service_pb2.StreamRequest(**fields).SerializeToString(),
            service_pb2.StreamResponse.FromString,
        )(iter(requests.get, None))
        wait_until(lambda: daemon.streams("batches") == [1])
        assert zeros(44, address=daemon.address).run()[0].shape() == [(44 << 20,)]
        requests.put(None)
        assert b"".join(response.chunk for response in responses) == bytes(24 << 20)


def test_fed_data_that_is_prefetched_does_not_crowd_out_its_batches(remote):
    address = port_of(remote("--memory-limit", "64MiB"))
    pipe = build(
        lambda: fn.external_source(lambda: np.ones((1, 20 << 20), np.uint8)), address=address
    )
    assert all(pipe.run()[0].as_array().all() for _ in range(6))


def test_a_fed_client_outlasts_its_connection_but_not_a_crash(remote):
    daemon = remote()
    with Relay(port_of(daemon)) as relay:
        numbers = ([np.int32(n)] for n in range(99))
        pipe = build(lambda: fn.external_source(numbers), address=relay.address)
        for start in (0, 5, 10):
            assert [pipe.run()[0].at(0) for _ in range(5)] == list(range(start, start + 5))
            relay.cut()
        daemon.kill()
        remote(port=port_of(daemon))
        with pytest.raises(feedline.DaemonUnavailable):
            [pipe.run() for _ in range(9)]
