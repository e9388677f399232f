"""What `feedline doctor` says of a kernel that does not enforce all that the daemon asks for."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import CLI, DAEMON, ROOT, WRAPPER, cli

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


@pytest.mark.skipif(not shutil.which("runsc"), reason="gVisor's runsc is not installed")
@pytest.mark.skipif(os.geteuid() != 0, reason="runsc needs root")
def test_doctor_finds_the_gaps_of_gvisor(tmp_path):
    commands = '"$0" --listen "$2" --background && "$1" doctor --address "$2"'
    sandbox = ["runsc", "--root", tmp_path, "--ignore-cgroups", "--network=none", "do"]
    command = [*sandbox, "sh", "-c", commands, DAEMON, CLI, "unix:/dev/shm/socket"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert complaints(result.stdout).keys() >= {"shared memory", "clients' groups"}, result
