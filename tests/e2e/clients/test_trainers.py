"""Both loaders inside the real Lightning, Accelerate and Hugging Face Trainer."""

import contextlib
import importlib.util
import os
import socket
import subprocess
import sys

import pytest

from harness import ROOT, wait_until

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["accelerate", "lightning", "transformers"])),
    reason="needs the frameworks extra",
)

JOBS = ROOT / "tests/support/dataloader_jobs.py"
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "GLOO_SOCKET_IFNAME": "lo",
    "MASTER_ADDR": "127.0.0.1",
    "OMP_NUM_THREADS": "1",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("ranks", [1, 2])
def test_every_job_gets_the_samples_and_draws_of_a_plain_loop(tmp_path, ranks):
    env = os.environ | OFFLINE | {"PYTHONPATH": os.pathsep.join(sys.path)}
    logs = [tmp_path / f"rank{rank}.log" for rank in range(ranks)]
    port = free_port()
    with contextlib.ExitStack() as stack:
        processes = []
        for rank, log in enumerate(logs):
            if ranks > 1:  # As torchrun sets them.
                own = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "MASTER_PORT": port}
                own |= {"LOCAL_WORLD_SIZE": ranks, "GROUP_RANK": 0, "TORCHELASTIC_RUN_ID": "test"}
                env |= {name: str(value) for name, value in own.items()}
            output = stack.enter_context(log.open("w"))
            command = [sys.executable, JOBS, tmp_path]
            process = subprocess.Popen(command, env=env, cwd=tmp_path, stdout=output, stderr=output)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)

        def is_over():  # After one rank has failed, the other may wait for it.
            codes = [process.poll() for process in processes]
            return any(codes) or None not in codes

        wait_until(is_over, 850)
    texts = [log.read_text() for log in logs]
    assert [process.returncode for process in processes] == [0] * ranks, "\n".join(texts)
    last_job = "dataloader_under_the_trainer" if ranks > 1 else "lightning_spawns"
    assert all(last_job in text for text in texts)
