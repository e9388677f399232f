"""Which rank of which job this process is. client/cpp/src/job.cc reads the same variables."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

from feedline.errors import Error
from feedline.v1 import service_pb2

# Together they tell a job from any other that runs at the same time.
_NAMING_VARIABLES = (
    "MASTER_ADDR",
    "MASTER_PORT",
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "PMIX_NAMESPACE",
)
# Slurm gives the highest numbers to the steps that run a batch script or a shell.
_LAST_SLURM_STEP = 0xFFFFFFF0
_log = logging.getLogger("feedline")


@dataclasses.dataclass(frozen=True)
class Job:
    rank: int = 0
    ranks: int = 1
    # Its ranks train one model. Those of srun or mpirun may be unrelated.
    is_one_model: bool = False
    has_process_group: bool = False
    id: bytes = b""

    def message(self) -> service_pb2.Job:
        return service_pb2.Job(
            rank=self.rank, ranks=self.ranks, id=self.id, is_one_model=self.is_one_model
        )

    def is_superseded_by(self, other: Job) -> bool:
        """A pipeline may be built before the launcher or the process group has started."""
        is_better_informed = self.ranks == 1 or other.has_process_group > self.has_process_group
        has_changed = dataclasses.astuple(self)[:3] != dataclasses.astuple(other)[:3]
        return is_better_informed and has_changed and other.ranks > 1


def _torch_distributed() -> Any:
    """The module, if the program has imported it and initialised a process group."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def has_process_group() -> bool:
    return _torch_distributed() is not None


def _number(name: str, default: int = -1) -> int:
    """Gives -1 if the variable is set, but not to a number."""
    with contextlib.suppress(ValueError):
        return int(os.environ.get(name, default))
    return -1


def _is_in_slurm_shell() -> bool:
    """A shell from `srun --pty` is task 0 of its step, but the other tasks run no program of ours.

    A step that is started from that shell inherits its variables, but not its terminal.
    """
    if "SLURM_PTY_PORT" in os.environ and _number("SLURM_PROCID") == 0:
        with contextlib.suppress(OSError):
            os.close(os.open(os.ctermid(), os.O_RDONLY))
            return True
    return False


def _launchers() -> Iterator[tuple[str, int, int, bool]]:
    """Each launcher that shows: its variables' names, the rank, the ranks, and is_one_model.

    One launcher may run inside another, and the innermost comes first.
    """
    env, ranks = os.environ, _number("WORLD_SIZE")
    if "RANK" in env:
        yield "RANK < WORLD_SIZE", _number("RANK"), ranks, True
    # Lightning sets no RANK, and does not say how many ranks the nodes before this one have.
    node, per_node = _number("NODE_RANK", 0), _number("LOCAL_WORLD_SIZE", 0)
    on_nodes = node * per_node + _number("LOCAL_RANK", 0) if node == 0 or per_node > 0 else -1
    lightning = ("LOCAL_RANK < WORLD_SIZE", on_nodes, ranks, True)
    if "WORLD_SIZE" in env and "NODE_RANK" in env:
        yield lightning
    # mpirun's processes inherit the variables of the Slurm step that started them.
    for rank, size in (("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")):
        if rank in env:
            yield f"{rank} < {size}", _number(rank), _number(size), ranks > 0
    step = _number("SLURM_STEP_ID", _number("SLURM_STEPID"))
    if 0 <= step < _LAST_SLURM_STEP and not _is_in_slurm_shell():
        tasks = _number("SLURM_STEP_NUM_TASKS", _number("SLURM_NTASKS", 1))
        yield "SLURM_PROCID < SLURM_NTASKS", _number("SLURM_PROCID"), tasks, ranks > 0
    if "WORLD_SIZE" in env and "LOCAL_RANK" in env:
        yield lightning


def find(*, is_needed: bool) -> Job:
    """If the variables make no sense, that is an error only if the rank `is_needed`."""
    name = os.fsencode(" ".join(os.environ[v] for v in _NAMING_VARIABLES if v in os.environ))
    if distributed := _torch_distributed():
        return Job(distributed.get_rank(), distributed.get_world_size(), True, True, name)
    expected = _number("WORLD_SIZE")
    problem = "RANK < WORLD_SIZE" if "WORLD_SIZE" in os.environ else ""
    for variables, rank, ranks, is_one_model in _launchers():
        if 0 <= rank < ranks and expected in (-1, ranks):
            return Job(rank, ranks, is_one_model, id=name)
        problem = problem or variables
        if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
            break
    if problem and is_needed and (expected != 1 or "RANK" in os.environ):
        given = ", ".join(f"{v}={os.environ.get(v)!r}" for v in problem.split(" < "))
        raise Error(
            f"shard_from_env needs integers with 0 <= {problem}, got {given}; set them, or "
            "initialise torch.distributed before the pipeline is built"
        )
    return Job()


def first_word(topic: str, proposal: str) -> str:
    """What the first rank to get here has proposed on `topic`. It never waits for another rank."""
    if distributed := _torch_distributed():
        # A restart may keep the store.
        key = f"feedline/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '')}/{topic}"
        try:
            store = distributed.distributed_c10d._get_default_store()
            return str(store.compare_set(key, "", proposal).decode())
        except RuntimeError as error:  # The rank that keeps the store may have finished.
            _log.warning("feedline: cannot compare this rank's dataset with the others': %s", error)
    return proposal
