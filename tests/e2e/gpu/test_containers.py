"""A daemon and clients in separate PID, IPC and mount namespaces, as in pods."""

import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import feedline
from harness import CLI, EMULATOR, GPU_DAEMON, REAL_GPU, ROOT, Daemon, wait_until
from pipelines import train

UNSHARE = ["unshare", "--pid", "--ipc", "--mount", "--fork", "--kill-child", "--mount-proc"]
CLIENT = """
import hashlib, sys, feedline
pipe = feedline.Pipeline.deserialize(filename=sys.argv[1])
for _ in range(2):
    data = b"".join(pipe.run()[0].as_cpu().as_array().tobytes() for _ in range(9))
    print(hashlib.sha256(data).hexdigest(), flush=True)
    input()
"""


@functools.cache
def can_unshare():
    return subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


def pod(*hidden):
    """The start of a command that has /dev/shm of its own, and cannot see these folders."""
    if not can_unshare():
        pytest.skip("this user cannot make namespaces")
    mounts = 'while [ "$1" != -- ]; do mount -t tmpfs -o size=64k none "$1" || exit; shift; done'
    return [*UNSHARE, "sh", "-c", f'{mounts}; shift; exec "$@"', "sh", "/dev/shm", *hidden, "--"]


def inner_pid(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


@pytest.fixture
def emulated():
    return os.environ if REAL_GPU else os.environ | {"LD_LIBRARY_PATH": str(EMULATOR.parent)}


@pytest.fixture
def daemon_pod(socket_folder, gpu_daemon):
    daemons = []

    def start(*flags):
        daemons.append(Daemon(socket_folder, *flags, program=GPU_DAEMON, wrapper=pod()))
        return daemons[-1]

    yield start
    for daemon in daemons:
        os.kill(inner_pid(daemon.process), signal.SIGTERM)
        assert daemon.process.wait(30) == 0, daemon.log.read_text()


@pytest.mark.parametrize(
    ("where", "transport"), [("cpu", "shared memory"), ("mixed", "CUDA descriptors")]
)
def test_pods_that_share_only_the_socket_folder_share_batches(
    daemon_pod, gpu_daemon, dataset, socket_folder, emulated, where, transport
):
    daemon = daemon_pod()
    train(dataset, device=where).serialize(filename=socket_folder / "pipeline")

    def client(to, *prefix):
        command = [*prefix, sys.executable, "-c", CLIENT, socket_folder / "pipeline"]
        env = emulated | {"FEEDLINE_ADDRESS": to.address}
        return subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    expected = client(gpu_daemon).communicate(b"\n\n")[0].splitlines(keepends=True)
    clients = [client(daemon, *pod(dataset)) for _ in range(3)]
    assert [c.stdout.readline() for c in clients] == [expected[0]] * 3
    assert daemon.streams("transport") == [transport] * 3
    # Prefetched batches may be computed and not yet sent.
    wait_until(lambda: daemon.shared()["sent_batches"] > 2 * daemon.shared()["computed_batches"])

    clients.pop().kill()
    wait_until(lambda: len(daemon.streams("id")) == 2)
    os.kill(inner_pid(daemon.process), signal.SIGKILL)
    daemon.process.wait()
    daemon.start()
    assert [c.communicate(b"\n\n")[0] for c in clients] == [expected[1]] * 2


def test_the_cpp_client_needs_descriptors_there_too(daemon_pod, dataset, emulated):
    daemon = daemon_pod()
    command = [*pod(dataset), CLI, "run", ROOT / "examples/resnet_train.yaml", "--profile"]
    command += ["--set", f"root={dataset}", "--set", "device=mixed", "--address", daemon.address]
    assert b"limit:" in subprocess.check_output(command, env=emulated)
    assert "over CUDA descriptors" in daemon.log.read_text()


def test_descriptors_give_the_same_batches_as_handles(connect, new_daemon, gpu_daemon, dataset):
    flags = ("--gpu-sharing", "descriptors", "--gpu-memory-limit", "64MiB")
    daemon = new_daemon(*flags, "--allow-user", 1, "--data-root", dataset, program=GPU_DAEMON)
    pipe = train(dataset, device="mixed", decoder={"gpu_backend": "host"})
    by_descriptor, by_handle = connect(pipe, daemon), connect(pipe, gpu_daemon)
    assert [by_descriptor.keep() for _ in range(30)] == [by_handle.run() for _ in range(30)]
    assert daemon.streams("transport") == ["CUDA descriptors"]
    assert set(gpu_daemon.streams("transport")) == {"CUDA IPC"}
    by_descriptor.close()
    wait_until(lambda: daemon.status()["gpus"][0]["memory_used"] == 0)


@pytest.mark.skipif(REAL_GPU, reason="it needs the emulator's quirk")
def test_a_gpu_that_cannot_share_by_descriptor_says_so(new_daemon, gpu_daemon, dataset):
    env = {"FEEDLINE_EMULATE": "no-descriptors"}
    daemon = new_daemon("--gpu-sharing", "descriptors", program=GPU_DAEMON, env=env)
    with pytest.raises(feedline.Error, match="in one PID namespace"):
        train(dataset, device="mixed", address=daemon.address).run()
