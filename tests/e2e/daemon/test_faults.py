"""Nobody's crash matters: not the daemon's, and not another client's."""

import concurrent.futures
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import (
    BUILD,
    EMULATOR,
    GPU_DAEMON,
    REAL_GPU,
    ROOT,
    build,
    cli,
    freeze,
    script,
    wait_until,
)
from pipelines import train


def take(client, count):
    return [client.run() for _ in range(count)]


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_client_waits_for_a_new_daemon_and_continues(connect, dataset, new_daemon, end):
    daemon = new_daemon()
    undisturbed, client = connect(train(dataset)), connect(train(dataset), daemon)
    held = client.keep()
    getattr(daemon, end)()
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        rest = thread.submit(client.loop)
        assert not concurrent.futures.wait([rest], 0.3).done
        daemon.start()
        assert [held, *rest.result()] == undisturbed.loop()
    assert client.kept() == [held]
    assert client.loop() == undisturbed.loop()


def test_a_kill_at_every_step_and_move_loses_nothing(connect, dataset, new_daemon):
    daemon = new_daemon()
    undisturbed, client = connect(train(dataset)), connect(train(dataset), daemon)
    client.length()
    for step in range(8):
        daemon.kill()
        daemon.start()
        if step == 3:
            client.set_epoch(4)
            undisturbed.set_epoch(4)
        assert client.run() == undisturbed.run()


@pytest.mark.parametrize("timeout", ["0", "0.3"])
def test_no_new_daemon_in_time_is_an_error_that_loses_nothing(
    connect, dataset, new_daemon, monkeypatch, timeout
):
    monkeypatch.setenv("FEEDLINE_RECONNECT_TIMEOUT", timeout)
    daemon = new_daemon()
    expected = connect(train(dataset)).loop()
    client = connect(train(dataset), daemon)
    got = client.loop(1)  # The loop that follows an error is no new epoch.
    daemon.kill()
    message = "lost the daemon" + (".*reconnect_timeout of 0.3 s" if timeout != "0" else "")
    with pytest.raises(feedline.DaemonUnavailable, match=message):  # noqa: PT012
        for _ in range(4):  # What was prefetched may still arrive.
            got.append(client.run())
    with pytest.raises(feedline.DaemonUnavailable, match="no daemon at"):
        client.run()
    daemon.start()
    assert got + client.loop() == expected


@pytest.mark.parametrize("timeout", ["soon", "-1", "nan"])
def test_a_bad_timeout_is_explained(connect, dataset, monkeypatch, timeout):
    pipe = train(dataset)
    monkeypatch.setenv("FEEDLINE_RECONNECT_TIMEOUT", timeout)
    with pytest.raises(feedline.Error, match=f"0 or more seconds, got .{timeout}"):
        connect(pipe).run()


def test_a_dataset_that_changed_meanwhile_is_an_error(connect, dataset, tmp_path, new_daemon):
    daemon = new_daemon()
    root = shutil.copytree(dataset, tmp_path / "data")
    client = connect(train(root), daemon)
    client.run()
    daemon.kill()
    (root / "class1/09.jpg").unlink()
    daemon.start()
    with pytest.raises(feedline.Error, match=r"dataset has changed.*22 samples.*has 21"):
        take(client, 4)


def test_a_fed_pipeline_raises_instead_of_replaying(new_daemon):
    daemon = new_daemon()
    pipe = build(lambda: fn.external_source(lambda: np.int32([[1]])), address=daemon.address)
    pipe.run()
    daemon.kill()
    daemon.start()
    with pytest.raises(feedline.DaemonUnavailable, match="lost the daemon"):
        take(pipe, 4)


def test_clients_restart_the_users_own_daemon(own_environment, dataset):
    source = """
        pipe = train(sys.argv[1])
        for _ in range(12):
            print(pipe.run().indices.tolist(), flush=True)
            input()
        """
    undisturbed = train(dataset)
    options = {"env": own_environment, "stdin": subprocess.PIPE}
    pids = set()
    with script(source, dataset, **options) as a, script(source, dataset, **options) as b:
        for step in range(12):
            lines = [json.loads(client.stdout.readline()) for client in (a, b)]
            assert lines == [undisturbed.run().indices.tolist()] * 2
            if step in (1, 6):
                pids.add(
                    pid := json.loads(cli("status", "--json", env=own_environment).stdout)["pid"]
                )
                os.kill(pid, signal.SIGKILL)
            for client in (a, b):
                print(file=client.stdin, flush=True)
    assert (a.returncode, b.returncode, len(pids)) == (0, 0, 2)


HOLDER = """
    pipe = train(sys.argv[1], size=256, seed=int(sys.argv[3]), address=sys.argv[2])
    held = pipe.run()[0].as_array()
    before = held.copy()
    print("holding", flush=True)
    input()
    print((held == before).all(), [pipe.run().indices.tolist() for _ in range(8)])
    """


@pytest.mark.parametrize("seed", [1, 2], ids=["sharing", "apart"])
def test_a_killed_clients_memory_comes_back_and_others_carry_on(connect, dataset, new_daemon, seed):
    daemon = new_daemon("--memory-limit", "128MiB")
    survivor = connect(train(dataset, size=256), daemon)
    with script(HOLDER, dataset, daemon.address, seed, stdin=subprocess.PIPE) as victim:
        victim.stdout.readline()
        got = take(survivor, 30)
        wait_until(lambda: daemon.streams("waiting_for") == ["client"] * 2)  # Prefetching is over.
        before = daemon.status()["memory_used"]
        victim.kill()
    wait_until(lambda: len(daemon.status()["streams"]) == 1)
    wait_until(lambda: daemon.status()["memory_used"] <= min(before - (6 << 20), 50 << 20))
    assert got + take(survivor, 5) == take(connect(train(dataset, size=256)), 35)


@pytest.mark.parametrize("limit", ["7MiB", "64MiB"])
def test_a_stopped_client_affects_nobody_and_loses_nothing(connect, dataset, new_daemon, limit):
    daemon = new_daemon("--memory-limit", limit)
    expected = take(connect(train(dataset, size=256)), 30)
    with script(HOLDER, dataset, daemon.address, 1, stdin=subprocess.PIPE) as stopped:
        stopped.stdout.readline()
        freeze(stopped)
        try:
            assert take(connect(train(dataset, size=256), daemon), 30) == expected
            assert len(connect(train(dataset, size=300), daemon).loop()) == 6
        finally:
            stopped.send_signal(signal.SIGCONT)
        indices = [batch["indices"] for batch in expected[1:9]]
        assert stopped.communicate("\n", timeout=60)[0] == f"True {indices}\n"


def test_a_closed_clients_batch_is_not_rewritten_for_those_who_stay(dataset, new_daemon):
    daemon = new_daemon("--memory-limit", "16MiB")
    leaver, stayer = (train(dataset, size=128, address=daemon.address) for _ in range(2))
    stayer.build()
    held = leaver.run()[0].as_array()
    before = held.copy()
    leaver.close()
    for _ in range(60):
        stayer.run()
    np.testing.assert_array_equal(held, before)


@pytest.mark.parametrize("wakes_it", [True, False])
@pytest.mark.parametrize("waits_for", ["a new daemon", "lockstep"])
def test_ctrl_c_ends_a_client_that_waits(dataset, new_daemon, waits_for, wakes_it):
    """A signal does not wake it if it comes just before the wait, or to another thread."""
    daemon = new_daemon()
    source = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pipe = train(sys.argv[1], address=sys.argv[2], lockstep=int(sys.argv[3]))
        pipe.build()
        interrupt = lambda: os.read(0, 1) and signal.raise_signal(signal.SIGINT)
        threading.Thread(target=interrupt, daemon=True).start()
        print("built", flush=True)
        while True:
            pipe.run()
        """
    lockstep = 2 if waits_for == "lockstep" else 0
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with script(source, dataset, daemon.address, lockstep, **pipes) as client:
        client.stdout.readline()
        if not lockstep:
            daemon.kill()
            assert "reconnecting" in client.stderr.readline()
        time.sleep(0.1)
        if wakes_it:
            client.send_signal(signal.SIGINT)
        try:
            _, errors = client.communicate("" if wakes_it else "\n", timeout=30)
        finally:
            client.kill()
        assert errors.endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL, signal.SIGCONT])
def test_a_client_can_always_exit(dataset, new_daemon, fate):
    daemon = new_daemon()
    source = """
        pipe = train(sys.argv[1], address=sys.argv[2])
        batch = pipe.run()
        os.kill(int(sys.argv[3]), int(sys.argv[4]))
        """
    arguments = (dataset, daemon.address, daemon.process.pid, int(fate))
    with script(source, *arguments, stderr=subprocess.PIPE) as client:
        assert client.communicate(timeout=30) == ("", "")
    assert client.returncode == 0
    daemon.kill()


def test_forking_at_every_step_never_disturbs_the_parent(dataset):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        pipe, statuses = train(sys.argv[1]), set()
        for step in range(30):
            batch = pipe.run()
            if os.fork() == 0:
                if step % 2:
                    del pipe, batch
                sys.exit(0)
            statuses.add(os.wait()[1])
        print(statuses, pipe.state_dict()["epoch"])
        """
    env = {name: value for name, value in os.environ.items() if not name.startswith("GRPC_")}
    process = script(source, dataset, env=env, stderr=subprocess.PIPE)
    assert process.communicate(timeout=100) == ("{0} 5\n", "")


def test_a_killed_cpp_client_is_noticed_though_its_forked_child_lives(
    dataset, tmp_path, new_daemon
):
    daemon = new_daemon()
    train(dataset).serialize(filename=tmp_path / "pipeline")
    command = [BUILD / "tests/puppet", daemon.address, tmp_path / "pipeline"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as client:
        print('["keep", null]\n["fork", null]', file=client.stdin, flush=True)
        client.stdout.readline()
        child = json.loads(client.stdout.readline())["result"]
        try:
            client.kill()
            wait_until(lambda: not daemon.status()["streams"])
        finally:
            os.kill(child, signal.SIGKILL)


def test_slots_have_no_name_that_could_be_removed_or_collide(dataset, new_daemon):
    daemon = new_daemon()
    pipe = train(dataset, address=daemon.address)
    pipe.run()
    with open(f"/proc/{daemon.process.pid}/maps") as maps:
        shared = [line.split(None, 5)[5].strip() for line in maps if line.split()[1] == "rw-s"]
    assert set(shared) == {"/memfd:feedline-slot (deleted)"}


@pytest.mark.skipif(REAL_GPU, reason="needs the emulator's fault")
def test_a_sticky_cuda_error_ends_the_daemon_and_costs_no_batch(
    connect, dataset, tmp_path, gpu_daemon, new_daemon, monkeypatch
):
    daemon = new_daemon(program=GPU_DAEMON, env={"FEEDLINE_EMULATE_FAULT": str(tmp_path / "fault")})
    expected = take(connect(train(dataset, "mixed"), gpu_daemon), 10)
    client = connect(train(dataset, "mixed"), daemon)
    monkeypatch.setenv("FEEDLINE_RECONNECT_TIMEOUT", "0")
    bystander = connect(train(dataset, lockstep=2), daemon)
    got = take(client, 2)
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        told = threads.submit(bystander.run)
        wait_until(lambda: len(daemon.status()["streams"]) == 2)
        (tmp_path / "fault").touch()
        rest = threads.submit(take, client, 8)
        assert daemon.process.wait(30) == os.EX_TEMPFAIL
        assert "illegal memory access" in str(told.exception())
        assert "illegal memory access" in daemon.log.read_text()
        daemon.start()
        assert got + rest.result() == expected


def test_four_processes_share_a_gpu_pipeline_through_kills(dataset, gpu_daemon, new_daemon):
    daemon = new_daemon(program=GPU_DAEMON)
    source = """
        import hashlib
        pipe, digest = train(sys.argv[1], "mixed", address=sys.argv[2]), hashlib.sha256()
        pipe.build()
        for phase in range(4):
            print(digest.hexdigest(), flush=True)
            input()
            for _ in range(10):
                digest.update(pipe.run()[0].as_cpu().as_array().tobytes())
        print(digest.hexdigest(), flush=True)
        """
    env = os.environ | ({} if REAL_GPU else {"LD_LIBRARY_PATH": str(EMULATOR.parent)})
    clients = [
        script(source, dataset, daemon.address, env=env, stdin=subprocess.PIPE) for _ in range(4)
    ]
    alone = script(source, dataset, gpu_daemon.address, env=env, stdin=subprocess.PIPE)
    expected = alone.communicate("\n" * 4, timeout=100)[0].splitlines(keepends=True)
    assert len(set(expected)) == 5
    try:
        for phase, digest in enumerate(expected):
            assert [client.stdout.readline() for client in clients] == [digest] * len(clients)
            if phase == 1:
                assert daemon.shared()["computed_batches"] <= 10 + 8  # Eight are prefetched.
            for client in clients if phase < 4 else []:
                print(file=client.stdin, flush=True)
            if phase == 1:
                with clients.pop() as victim:
                    victim.kill()
            if phase == 2:
                daemon.kill()
                daemon.start()
        assert [client.wait(30) for client in clients] == [0, 0, 0]
    finally:
        for client in clients:
            with client:
                client.kill()


def test_a_short_chaos_run(dataset):
    command = [
        sys.executable,
        ROOT / "tests/chaos/chaos.py",
        "--events",
        "60",
        "--daemon-kills",
        "6",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "none lost, repeated or altered" in result.stdout


def test_a_forked_childs_batch_is_never_rewritten(dataset, new_daemon):
    source = """
        pipe = train(sys.argv[1], size=128, address=sys.argv[2])
        held = pipe.run()[0].as_array()
        before, (done, says_done) = held.copy(), os.pipe()
        if os.fork() == 0:
            os.read(done, 1)
            os._exit(int((held != before).any()))
        del held
        for _ in range(60):
            pipe.run()
        os.write(says_done, b".")
        print(os.wait()[1])
        """
    daemon = new_daemon("--memory-limit", "16MiB")
    assert script(source, dataset, daemon.address).communicate(timeout=60)[0] == "0\n"


def test_a_stopped_gpu_client_costs_nobody_a_batch(dataset, gpu_daemon, new_daemon):
    daemon = new_daemon("--gpu-memory-limit", "48MiB", program=GPU_DAEMON)
    source = """
        pipe = train(sys.argv[1], "mixed", decoder={"gpu_backend": "host"}, address=sys.argv[2])
        for _ in range(30):
            pipe.run()
        print("holding", flush=True)
        input()
        print(len(list(pipe)))
        """
    env = os.environ | ({} if REAL_GPU else {"LD_LIBRARY_PATH": str(EMULATOR.parent)})
    with script(source, dataset, daemon.address, env=env, stdin=subprocess.PIPE) as stopped:
        stopped.stdout.readline()
        freeze(stopped)
        try:
            large = build(lambda: types.Constant(1, shape=[7 << 20]).gpu(), address=daemon.address)
            assert [len(large.run()[0]) for _ in range(2)] == [1, 1]  # 28 MiB each.
        finally:
            stopped.send_signal(signal.SIGCONT)
        assert stopped.communicate("\n", timeout=60)[0] == "6\n"
