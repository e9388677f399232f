"""The daemon that a client starts: whom it serves, what it inherits, and what it leaves behind."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import feedline
from feedline import fn, v1
from harness import CLI, DAEMON, Daemon, build, cli, freeze, wait_until
from pipelines import train

Environment = dict[str, str]
CORES = os.sched_getaffinity(0)
ON_ONE_CORE = f"taskset -c {min(CORES)}"


def shell(commands: str, env: Environment, *prefix: str) -> subprocess.CompletedProcess[str]:
    """Runs commands in which `client` does what a client does to find its own daemon."""
    define = f"client() {{ \"$@\" '{DAEMON}' --for-client {v1.RELEASE}; }}; "
    command = [*prefix, "bash", "-ec", define + commands]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


def find(env: Environment, commands: str = "client", **variables: str) -> str:
    """Returns the address that a client gets."""
    result = shell(commands, env | variables)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def status(address: str) -> Any:
    return json.loads(cli("status", "--json", "--address", address, check=True).stdout)


def feedlined(env: Environment, *flags: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([DAEMON, *flags], env=env, capture_output=True, text=True, timeout=60)


@pytest.fixture
def env(own_environment: Environment, monkeypatch: pytest.MonkeyPatch) -> Environment:
    """This process uses its own daemon too, and no job surrounds it."""
    for name in ("FEEDLINE_ADDRESS", "SLURM_JOB_ID", "SLURM_STEP_ID", "PBS_JOBID", "LSB_JOBID"):
        monkeypatch.delenv(name, raising=False)
    for name in ("FEEDLINE_RUNTIME_DIR", "FEEDLINE_DAEMON"):
        monkeypatch.setenv(name, own_environment[name])
    return dict(os.environ)


@pytest.fixture
def _mount_namespaces() -> None:
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make mount namespaces")


@pytest.mark.usefixtures("_mount_namespaces")
def test_a_container_gets_its_own_files(env: Environment, tmp_path: Path) -> None:
    for name, value in (("data", 11), ("other", 222)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", np.int32([value]))
    commands = f"mount --bind {tmp_path}/other {tmp_path}/data; client"
    theirs = shell(commands, env, "unshare", "--mount").stdout.strip()

    def read(address: str | None) -> int:
        pipe = build(lambda: fn.readers.numpy(file_root=tmp_path / "data"), address=address)
        return int(pipe.run()[0].at(0)[0])

    assert (read(theirs), read(None)) == (222, 11)


@pytest.mark.parametrize("variable", ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "LSB_JOBINDEX"])
def test_each_job_has_a_daemon_that_its_ranks_share(env: Environment, variable: str) -> None:
    first, second, terminal = (find(env, **{variable: job}) for job in ("1", "2", ""))
    assert len({first, second, terminal}) == 3
    assert find(env, **{variable: "1"}) == first
    seen = cli("status", "--json", env=env | {variable: "2"})
    assert json.loads(seen.stdout)["address"] == second
    assert f"for {variable}=1; to see it, add --address {first}" in seen.stderr


def test_a_slurm_step_uses_the_scripts_daemon_but_not_another_steps(env: Environment) -> None:
    job = env | {"SLURM_JOB_ID": "1"}
    steps = {find(job, SLURM_STEP_ID=step) for step in "001"}
    assert len(steps) == 2
    of_the_script = find(job)
    assert of_the_script not in steps
    assert find(job, SLURM_STEP_ID="2") == of_the_script


def test_it_sheds_the_first_clients_affinity_and_soft_limits(env: Environment) -> None:
    address = find(env, f"ulimit -St 100; ulimit -Sf 1000; client {ON_ONE_CORE} chrt --batch 0")
    pid = status(address)["pid"]
    assert os.sched_getaffinity(pid) >= CORES
    assert os.sched_getscheduler(pid) == os.SCHED_OTHER
    for limit in (resource.RLIMIT_CPU, resource.RLIMIT_FSIZE):
        assert resource.prlimit(pid, limit) == (resource.getrlimit(limit)[1],) * 2
    assert find(env) == address


def test_in_a_job_it_takes_the_cores_of_all_ranks_and_no_others(env: Environment) -> None:
    if len(CORES) < 2:
        pytest.skip("needs two cores")
    ranks = {min(CORES), max(CORES)}
    for job, cores in (("1", {min(CORES)}), ("2", ranks)):
        in_job = env | {"SLURM_JOB_ID": f"{os.getpid()}{job}", "SLURM_CPUS_ON_NODE": "1"}
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["sh", "-c", "echo; read _"], env=in_job, **pipes) as other_rank:
            assert other_rank.stdout is not None
            other_rank.stdout.readline()  # By now, /proc shows its environment.
            os.sched_setaffinity(other_rank.pid, {max(cores)})
            address = shell("client", in_job, *ON_ONE_CORE.split()).stdout.strip()
        assert os.sched_getaffinity(status(address)["pid"]) == cores


def test_a_later_client_never_gets_a_nicer_daemon(env: Environment) -> None:
    # Root could simply lower the niceness again, unless it gives up that capability.
    unprivileged = "setpriv --bounding-set=-sys_nice" if os.geteuid() == 0 else ""
    find(env, f"client nice -n 19 {unprivileged}")
    niceness = os.getpriority(os.PRIO_PROCESS, status(find(env))["pid"])
    assert niceness <= os.getpriority(os.PRIO_PROCESS, 0)


@pytest.mark.parametrize("limit", ["-t 100", "-f 100000", "-n 256"])
def test_a_hard_limit_binds_no_later_client(env: Environment, limit: str) -> None:
    limited = shell(f"ulimit {limit}; client", env)
    assert ("raise `ulimit -t`" in limited.stderr) == limit.startswith("-t")
    free = shell("client", env)
    assert free.stdout not in ("", limited.stdout)
    assert f"(ulimit {limit[:2]})" in free.stderr


def test_status_finds_a_daemon_that_a_trainer_would_not_take(env: Environment) -> None:
    address = find(env, "ulimit -f 100000; client")
    assert json.loads(cli("status", "--json", env=env).stdout)["address"] == address


@pytest.mark.usefixtures("env")
def test_a_larger_memory_limit_takes_effect_after_a_refusal(
    connect: Callable[..., Any], dataset: Path, monkeypatch: pytest.MonkeyPatch, socket_folder: Path
) -> None:
    own = type("Own", (), {"address": ""})
    monkeypatch.setenv("FEEDLINE_MEMORY_LIMIT", "2MiB")
    with pytest.raises(feedline.Error, match="--memory-limit"):
        connect(train(dataset, size=256), own).run()
    for same in ("64MiB", "65536KiB"):
        monkeypatch.setenv("FEEDLINE_MEMORY_LIMIT", same)
        assert len(connect(train(dataset, size=256), own).run()["indices"]) == 4
    assert len(list(socket_folder.glob("*.sock"))) == 2


def test_clients_prefer_the_daemon_that_the_user_started(env: Environment) -> None:
    started_by_a_client = find(env)
    chosen = feedlined(env, "--background", "--threads", "3").stdout.strip()
    assert chosen != started_by_a_client
    assert find(env) == find(env, FEEDLINE_THREADS="3") == chosen
    other = shell("client", env | {"FEEDLINE_THREADS": "77"})
    assert "has --threads 3, not 77" in other.stderr
    assert status(other.stdout.strip())["threads"] == 77
    assert "another feedlined is listening" in feedlined(env).stderr


@pytest.mark.parametrize("is_addressed", [False, True])
def test_background_does_not_ignore_its_flags(
    env: Environment, socket_folder: Path, is_addressed: bool
) -> None:
    flags = ["--background", *(["--listen", f"unix:{socket_folder}/a.sock"] * is_addressed)]
    for same in (["--threads", "3"], ["--threads", "3"], []):
        assert feedlined(env, *flags, *same).returncode == 0
    refused = feedlined(env, *flags, "--data-root", "/usr")
    assert refused.returncode == 1
    assert "lacks --data-root /usr; to replace it, kill" in refused.stderr
    assert len(list(socket_folder.glob("*.sock"))) == 1


@pytest.mark.parametrize(
    ("starter", "release", "is_used"),
    [("client", "0.0.1", False), ("client", "99", False), ("", "0.0.1", False), ("", "99", True)],
)
def test_a_client_gets_no_older_release(
    env: Environment, socket_folder: Path, starter: str, release: str, is_used: bool
) -> None:
    running = find(env) if starter else feedlined(env, "--background").stdout.strip()
    lock = socket_folder / "feedline.sock.lock"
    lock.write_text(lock.read_text().replace(f"release\t{v1.RELEASE}", f"release\t{release}"))
    result = shell("client", env)
    assert (result.stdout.strip() == running) == is_used
    assert (f"is release {release}" in result.stderr) != is_used


def test_a_client_is_told_to_upgrade_an_older_program(
    env: Environment, dataset: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    assert "upgrade that program" in feedlined(env, "--for-client", "99.0.0").stderr
    old = tmp_path / "feedlined"
    old.write_text('#!/bin/sh\necho "not expected: $*" >&2; exit 109\n')
    old.chmod(0o755)
    monkeypatch.setenv("FEEDLINE_DAEMON", str(old))
    assert "older than this client; upgrade it" in cli("status").stderr
    with pytest.raises(feedline.DaemonUnavailable, match="older than this client; upgrade it"):
        train(dataset).build()


@pytest.mark.usefixtures("_mount_namespaces")
@pytest.mark.parametrize(
    ("setup", "folder"),
    [
        ("", "/tmp/feedline-0"),
        ("mkdir /run/x; chown 1 /run/x", "/tmp/feedline-0"),
        ("mkdir /run/x", "/run/x/feedline"),
        ("mkdir -p /run/user/0", "/run/user/0/feedline"),
    ],
)
def test_a_stale_xdg_runtime_dir_is_passed_over(env: Environment, setup: str, folder: str) -> None:
    if any(Path(program).resolve().is_relative_to("/tmp") for program in (CLI, DAEMON)):
        pytest.skip("the test hides /tmp, which holds the build")
    del env["FEEDLINE_RUNTIME_DIR"]
    commands = f"mount -t tmpfs none /tmp; mount -t tmpfs none /run\n{setup}\n'{CLI}' status --json"
    result = shell(commands, env | {"XDG_RUNTIME_DIR": "/run/x"}, "unshare", "--mount")
    found = json.loads(result.stdout)
    os.kill(found["pid"], signal.SIGTERM)
    assert found["address"] == f"unix:{folder}/feedline.sock"


def test_a_deleted_runtime_folder_comes_back(
    env: Environment, socket_folder: Path, dataset: Path
) -> None:
    pipe = train(dataset, reconnect_timeout=0)
    pipe.run()
    pid = status(find(env))["pid"]
    # Renaming is one step, so the daemon cannot make files in the middle of the deletion.
    shutil.rmtree(socket_folder.rename(f"{socket_folder}-deleted"))
    wait_until((socket_folder / "feedline.sock.fd").exists)
    assert status(find(env))["pid"] == pid
    assert "were deleted" in (socket_folder / "feedline.sock.log").read_text()
    assert len(list(pipe)) == 5


def test_a_client_waits_for_a_deleted_socket_to_come_back(
    env: Environment, socket_folder: Path
) -> None:
    pid = status(find(env))["pid"]
    (socket_folder / "feedline.sock.fd").unlink()
    assert status(find(env))["pid"] == pid


def test_a_daemon_leaves_its_successors_sockets_alone(
    new_daemon: Callable[..., Daemon], socket_folder: Path
) -> None:
    # A daemon answers a moment before it has noted which sockets are its own.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"{socket_folder}/notify")
        first = new_daemon(env={"NOTIFY_SOCKET": systemd.getsockname()})
        assert b"READY=1" in systemd.recv(4096)
    freeze(first.process)
    for path in first.path.parent.glob("socket*"):
        path.unlink()
    second = Daemon(first.path.parent)
    try:
        first.process.send_signal(signal.SIGCONT)
        first.stop()
        assert second.status()["pid"] == second.process.pid
    finally:
        second.stop()
