"""The daemon as a process: under resource limits, as PID 1, and amid a scheduler's signals."""

import json
import os
import resource
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

import pytest

import feedline
from harness import DAEMON, FAULTY_STORAGE, Daemon, cli, wait_until
from pipelines import train


def test_a_batch_over_the_file_size_limit_fails_alone(
    new_daemon: Callable[..., Daemon], dataset: Path
) -> None:
    # Python ignores SIGXFSZ, but gives its children the default action, which kills.
    daemon = new_daemon()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    with pytest.raises(feedline.BatchError, match=r"file size limit of 1\.0 MiB.*ulimit -f"):
        train(dataset, size=256, address=daemon.address, reconnect_timeout=0).run()
    assert len(list(train(dataset, address=daemon.address, reconnect_timeout=0))) == 6


@pytest.mark.parametrize(
    "job", [{"SLURM_MEM_PER_NODE": "400"}, {"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "4"}]
)
def test_the_default_memory_limit_follows_a_slurm_job(
    new_daemon: Callable[..., Daemon], job: dict[str, str]
) -> None:
    assert new_daemon(env=job).status()["memory_limit"] == 100 << 20


def test_as_pid_1_it_ends_on_time_despite_a_hung_read(
    new_daemon: Callable[..., Daemon], dataset: Path, tmp_path: Path
) -> None:
    as_init = ["unshare", "--pid", "--kill-child"]
    if subprocess.run([*as_init, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make PID namespaces")
    root = Path(shutil.copytree(dataset, tmp_path / "data"))
    for file in root.glob("*/*.jpg"):
        Path(f"{file}.hangs").touch()
    daemon = new_daemon("--drain-timeout", 0, env=FAULTY_STORAGE, wrapper=as_init)
    pipe = train(root, address=daemon.address, reconnect_timeout=0)
    trainer = threading.Thread(target=pytest.raises, args=(feedline.Error, pipe.run))
    trainer.start()
    try:
        wait_until(lambda: any(root.glob("*/*.is-read")))
        parent = daemon.process.pid
        os.kill(int(Path(f"/proc/{parent}/task/{parent}/children").read_text()), signal.SIGTERM)
        assert daemon.process.wait(30) in (0, 128 + signal.SIGALRM)
    finally:
        daemon.kill()
        trainer.join()


def test_in_the_background_it_outlives_a_warning_to_checkpoint(
    own_environment: dict[str, str],
) -> None:
    subprocess.run([DAEMON, "--background"], env=own_environment, check=True)
    pid = json.loads(cli("status", "--json", env=own_environment).stdout)["pid"]
    os.kill(pid, signal.SIGUSR1)
    os.kill(pid, signal.SIGUSR2)
    assert json.loads(cli("status", "--json", env=own_environment).stdout)["pid"] == pid
