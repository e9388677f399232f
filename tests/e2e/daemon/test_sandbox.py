"""What `feedline doctor` says of a kernel that does not enforce all that the daemon asks for."""

import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import CLI, DAEMON, ROOT, WRAPPER, cli
from pipelines import train

SUBJECTS = ("shared memory", "clients' users", "clients' groups", "connections")


def complaints(report):
    """Returns the lines about the kernel that are not ok, by their subject."""
    lines = {s: re.search(f"^.* daemon {s}: .*", report, re.M)[0] for s in SUBJECTS}
    return {subject: line for subject, line in lines.items() if not line.startswith("ok")}


def test_linux_enforces_everything(daemon):
    assert complaints(cli("doctor", "--address", daemon.address).stdout) == {}


@pytest.mark.skipif(bool(WRAPPER), reason="the daemon can have only one wrapper")
@pytest.mark.parametrize(
    ("flaw", "subject", "words"),
    [
        ("seals", "shared memory", "write seal is not enforced"),
        ("groups", "clients' groups", "cannot see supplementary groups"),
        ("epoll", "connections", "limits on them are not enforced"),
    ],
)
def test_doctor_names_what_the_kernel_only_pretends_to_do(new_daemon, flaw, subject, words):
    daemon = new_daemon(wrapper=[sys.executable, ROOT / "tests/support/lax_kernel.py", flaw])
    found = complaints(cli("doctor", "--address", daemon.address).stdout)
    assert found.keys() == {subject}
    assert words in found[subject]


@pytest.mark.skipif(bool(WRAPPER), reason="the daemon can have only one wrapper")
def test_a_kernel_without_the_write_seal_serves_read_only_batches(connect, dataset, new_daemon):
    old_kernel = [sys.executable, ROOT / "tests/support/lax_kernel.py", "no_write_seal"]
    daemon = new_daemon(wrapper=old_kernel)
    assert complaints(cli("doctor", "--address", daemon.address).stdout) == {}
    assert connect(train(dataset), daemon).loop() == connect(train(dataset)).loop()
    descriptors = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    slots = [path for path in descriptors if "feedline-slot" in os.path.realpath(path)]
    assert {stat.S_IMODE(path.stat().st_mode) for path in slots} == {0o400}


@pytest.mark.skipif(not shutil.which("runsc"), reason="gVisor's runsc is not installed")
@pytest.mark.skipif(os.geteuid() != 0, reason="runsc needs root")
def test_doctor_finds_the_gaps_of_gvisor(tmp_path):
    commands = '"$0" --listen "$2" --background && "$1" doctor --address "$2"'
    sandbox = ["runsc", "--root", tmp_path, "--ignore-cgroups", "--network=none", "do"]
    command = [*sandbox, "sh", "-c", commands, DAEMON, CLI, "unix:/dev/shm/socket"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert complaints(result.stdout).keys() >= {"shared memory", "clients' groups"}, result
