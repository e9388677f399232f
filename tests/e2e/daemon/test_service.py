"""The daemon under a supervisor: its settings, systemd's protocol and units, and restarts."""

import configparser
import json
import os
import shutil
import signal
import socket
import subprocess

import numpy as np
import pytest

from feedline import fn
from harness import BUILD, DAEMON, FAULTY_STORAGE, ROOT, Daemon, build, cli, script, wait_until
from pipelines import train


def check(*flags, **variables):
    command = [DAEMON, "--check-config", *flags]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_flags_go_before_the_environment_and_that_before_the_file(new_daemon, tmp_path):
    (tmp_path / "c.yaml").write_text("threads: 5\nmemory_limit: 70MiB\nindex-limit: 3MiB\n")
    env = {"FEEDLINE_THREADS": "4", "FEEDLINE_MEMORY_LIMIT": "60MiB"}
    status = new_daemon(
        "--threads", 3, env=env | {"FEEDLINE_CONFIG": f"{tmp_path}/c.yaml"}
    ).status()
    assert (status["threads"], status["memory_limit"]) == (3, 60 << 20)
    assert status["jpeg_index"]["limit"] == 3 << 20


def roots_of(daemon):
    lines = cli("doctor", "--address", daemon.address).stdout.splitlines()
    return [line.split('"')[1] for line in lines if "data root" in line]


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")],
)
def test_a_file_gives_the_same_however_it_was_saved(new_daemon, tmp_path, encoding, newline):
    for name in ("données", "007"):
        (tmp_path / name).mkdir()
    text = (ROOT / "tests/samples/config-v1.yaml").read_text("utf-8")
    (tmp_path / "c.yaml").write_text(text, encoding, newline=newline)
    daemon = new_daemon("--config", tmp_path / "c.yaml")
    assert roots_of(daemon) == [f"{tmp_path}/données/", f"{tmp_path}/007/"]
    assert (daemon.status()["threads"], daemon.status()["jpeg_index"]) == (3, None)


def test_lists_come_from_the_environment_too(new_daemon, tmp_path):
    (tmp_path / "a:b").mkdir()
    assert roots_of(new_daemon(env={"FEEDLINE_DATA_ROOT": "/usr:/var"})) == ["/usr/", "/var/"]
    assert roots_of(new_daemon("--data-root", tmp_path / "a:b")) == [f"{tmp_path}/a:b/"]
    assert "FEEDLINE_THREADS: --threads" in check(FEEDLINE_THREADS="many").stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("thread: 2", '3: there is no setting "thread"'),
        ("background: true", "3: there is no setting"),
        ("threads: 0", "3: --threads"),
        ("threads: [1, 2]", "3: --threads takes one value"),
        ("threads:", '3: "threads" needs a value'),
        ("threads: {a: 1}", '3: "threads" needs a value'),
        ("threads: 1\nthreads: 2", '4: "threads" is given twice'),
        ("memory-limit: lots", "3: --memory-limit"),
        ("libjpeg-only: perhaps", "3: "),
        ("data-root: [/tmp, /no/such]", "3: --data-root"),
        ("listen: somewhere", "3: --listen"),
        ("metrics: 9464", "3: --metrics"),
        ("allow-user: no-such-user", "3: --allow-user"),
        ("version: 2", "3: this feedlined reads files of version 1"),
        ("threads = 2", '3: expected lines of the form "key: value"'),
        ("threads: 1\n\tlog-level: info", "4: not valid YAML"),
        ("threads: 1\n---\nthreads: 2", "5: not valid YAML"),
    ],
)
def test_a_mistake_in_the_file_gives_its_line(tmp_path, text, complaint):
    (tmp_path / "c.yaml").write_text(f"# Ours.\n\n{text}\n")
    result = check("--config", tmp_path / "c.yaml")
    assert result.returncode == 1
    assert f"c.yaml:{complaint}" in result.stderr


def test_a_file_may_be_empty_but_not_absent(tmp_path):
    assert "No such file" in check("--config", tmp_path / "c.yaml").stderr
    (tmp_path / "c.yaml").write_text("# Nothing yet.\n")
    assert check("--config", tmp_path / "c.yaml").returncode == 0


def test_the_packaged_file_is_valid(tmp_path):
    packaged = ROOT / "deploy/systemd/feedlined.yaml"
    result = check("--config", packaged, "--data-root", tmp_path, "--allow-group", "0")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("kind", ["system", "user"])
def test_the_units_verify(kind, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    unit = (ROOT / f"deploy/systemd/{kind}/feedlined.service").read_text()
    (tmp_path / "feedlined.service").write_text(unit.replace("/usr/bin/f", f"{BUILD}/bin/f"))
    command = ["systemd-analyze", f"--{kind}", "verify", tmp_path / "feedlined.service"]
    env = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stderr
    assert "feedlined.service" not in result.stderr  # An unknown setting only draws a warning.


@pytest.mark.parametrize("kind", ["system", "user"])
def test_the_units_never_give_up_restarting(kind):
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(ROOT / f"deploy/systemd/{kind}/feedlined.service")
    assert unit["Unit"]["StartLimitIntervalSec"] == "0"
    assert unit["Service"]["Restart"] == "always"
    assert int(unit["Service"]["RestartSec"]) >= 1  # Or a daemon that cannot start fills the log.


@pytest.fixture
def systemd(socket_folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"{socket_folder}/notify")
        listener.settimeout(30)
        yield listener


def test_it_tells_systemd_that_it_is_ready_alive_and_stopping(systemd, socket_folder, dataset):
    address = f"unix:{socket_folder}/s"
    env = os.environ | {"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "600000"}
    with subprocess.Popen([DAEMON, "--listen", address], env=env) as daemon:
        try:
            assert systemd.recv(999) == b"READY=1"
            pipe = train(dataset, address=address)  # It would fail at once if that were too early.
            pipe.run()
            wait_until(lambda: systemd.recv(999).startswith(b"WATCHDOG=1\nSTATUS=1 clients of 1"))
        finally:
            daemon.terminate()
        wait_until(lambda: systemd.recv(999).startswith(b"STOPPING=1"))
    assert daemon.returncode == 0


def test_a_daemon_that_cannot_start_is_never_ready(systemd):
    env = os.environ | {"NOTIFY_SOCKET": systemd.getsockname()}
    assert subprocess.run([DAEMON, "--listen", "unix:/no/such/s"], env=env).returncode == 1
    systemd.setblocking(False)
    with pytest.raises(BlockingIOError):
        systemd.recv(999)


def test_clients_wait_for_the_user_unit_and_start_no_rival(systemd, own_environment, socket_folder):
    env = own_environment | {"NOTIFY_SOCKET": systemd.getsockname()}
    with subprocess.Popen([DAEMON], env=env) as first:
        wait_until((socket_folder / "feedline.sock.supervised").exists)
        first.kill()
    command = [BUILD / "bin/feedline", "status", "--json"]
    client = subprocess.Popen(command, env=own_environment, stdout=subprocess.PIPE)
    with pytest.raises(subprocess.TimeoutExpired):
        client.wait(0.5)
    with subprocess.Popen([DAEMON], env=env) as second:
        answer = client.communicate(timeout=30)[0]
        second.terminate()
    assert json.loads(answer)["pid"] == second.pid


def test_clients_ride_through_restarts(connect, new_daemon, dataset):
    daemon = new_daemon()
    client, steady = connect(train(dataset), daemon), connect(train(dataset))
    for _ in range(3):
        assert [client.run() for _ in range(5)] == [steady.run() for _ in range(5)]
        daemon.stop()
        daemon.start()


def test_sigterm_finishes_the_batches_that_were_asked_for(new_daemon, dataset):
    daemon = new_daemon(env=FAULTY_STORAGE | {"FEEDLINE_SLOW_MICROSECONDS": "300000"})
    pipe = train(dataset, address=daemon.address, reconnect_timeout=0, prefetch_queue_depth=1)
    pipe.run()
    wait_until(lambda: daemon.streams("waiting_for") == ["computing"])
    daemon.stop()
    assert len(pipe.run().indices) == 4


def test_fed_clients_ride_through_a_drain(new_daemon):
    daemon = new_daemon()
    numbers = ([np.int32(n)] for n in range(99))
    pipe = build(lambda: fn.external_source(numbers) * 2, address=daemon.address)
    for start in (0, 5, 10):
        assert [pipe.run()[0].at(0) for _ in range(5)] == [2 * n for n in range(start, start + 5)]
        daemon.stop()
        daemon.start()


def test_a_stopped_client_does_not_hold_up_a_drain(socket_folder, dataset):
    daemon = Daemon(socket_folder, "--drain-timeout", 600)
    source = "p = train(sys.argv[1], address=sys.argv[2]); p.run(); print(flush=True); input()"
    with script(source, dataset, daemon.address, stdin=subprocess.PIPE) as client:
        client.stdout.readline()
        client.send_signal(signal.SIGSTOP)
        try:
            daemon.stop()
        finally:
            client.kill()
