"""Ranks under each launcher, and what the ranks of one job must agree on."""

import json
import os
import shutil

import numpy as np
import pytest

import feedline
from feedline import fn
from harness import as_version_1, build, cli, script
from pipelines import train

pytestmark = pytest.mark.filterwarnings("ignore:with several shards")

SLURM = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_PROCID": 2, "SLURM_NTASKS": 3}
OTHER_STEP = SLURM | {"SLURM_PROCID": 0, "SLURM_NTASKS": 2}
THIRD_OF_THREE = {
    "torchrun": {"RANK": 2, "WORLD_SIZE": 3, "LOCAL_RANK": 0},
    "torchrun under srun": OTHER_STEP | {"RANK": 2, "WORLD_SIZE": 3},
    "lightning": {"WORLD_SIZE": 3, "NODE_RANK": 0, "LOCAL_RANK": 2},
    "srun": SLURM,
    "srun with fewer tasks than the job": SLURM | {"SLURM_NTASKS": 8, "SLURM_STEP_NUM_TASKS": 3},
    "srun with WORLD_SIZE": SLURM | {"WORLD_SIZE": 3, "LOCAL_RANK": 0},
    "open mpi under slurm": OTHER_STEP | {"OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_SIZE": 3},
    "mpich": {"PMI_RANK": 2, "PMI_SIZE": 3},
}
ALONE = {
    "nothing": {},
    "a batch script": {"SLURM_JOB_ID": 7, "SLURM_PROCID": 0, "SLURM_NTASKS": 3},
    "salloc's shell": SLURM | {"SLURM_STEP_ID": 4294967290, "SLURM_PROCID": 0},
}


@pytest.fixture
def launch(monkeypatch):
    def set_variables(variables=None, **more):
        for name, value in ((variables or {}) | more).items():
            monkeypatch.setenv(name, str(value))

    return set_variables


@pytest.mark.parametrize("launcher", THIRD_OF_THREE | ALONE)
def test_the_shard_comes_from_the_launcher(connect, dataset, launch, launcher):
    shard = {"shard_id": 2, "num_shards": 3} if launcher in THIRD_OF_THREE else {}
    expected = connect(train(dataset, size=4, **shard)).run()
    launch((THIRD_OF_THREE | ALONE)[launcher])
    assert connect(train(dataset, size=4, shard_from_env=True)).run() == expected


@pytest.mark.parametrize(("has_terminal", "batches"), [(True, 6), (False, 2)])
def test_a_slurm_shell_is_one_rank_but_a_step_that_it_starts_is_not(
    dataset, launch, tmp_path, has_terminal, batches
):
    launch(SLURM, SLURM_PTY_PORT=40000, SLURM_PROCID=0)
    train(dataset, size=4, shard_from_env=True).serialize(filename=tmp_path / "p.bin")
    ends = os.openpty()
    # The first terminal that the leader of a session opens becomes its own.
    path = os.ttyname(ends[1]) if has_terminal else os.devnull
    session = {"start_new_session": True, "preexec_fn": lambda: os.open(path, os.O_RDWR)}
    python = script("print(len(train(sys.argv[1], shard_from_env=True)))", dataset, **session)
    assert int(python.communicate()[0]) == batches
    assert f"{batches} batches in an epoch" in cli("run", tmp_path / "p.bin", **session).stdout
    for end in ends:
        os.close(end)


@pytest.mark.parametrize(
    "variables",
    [
        {"RANK": 3, "WORLD_SIZE": 3},
        {"RANK": "first", "WORLD_SIZE": 3} | SLURM,
        {"RANK": 1},
        {"WORLD_SIZE": 3},
        {"WORLD_SIZE": 4, "NODE_RANK": 1, "LOCAL_RANK": 0},
        SLURM | {"SLURM_PROCID": 3},
    ],
)
def test_variables_that_give_no_rank_are_refused_only_if_it_is_needed(
    connect, dataset, launch, variables
):
    launch(variables)
    with pytest.raises(feedline.Error, match="shard_from_env needs integers with 0 <= "):
        connect(train(dataset, shard_from_env=True)).run()
    assert connect(train(dataset)).length() == 6


def test_ranks_of_one_model_must_say_how_they_shard(connect, dataset, launch, files):
    whole = connect(train(dataset)).run()
    launch(SLURM)  # These tasks may be unrelated runs.
    assert connect(train(dataset)).run() == whole
    launch(RANK=1, WORLD_SIZE=2)
    with pytest.raises(feedline.Error, match=r"shard_from_env=True.*num_shards=1"):
        connect(train(dataset)).run()
    assert connect(train(dataset, num_shards=1)).run() == whole
    assert connect(as_version_1(train(dataset))).run() == whole
    assert connect(build(lambda: fn.readers.file(files=files)[1])).length() == 22


def test_a_pipeline_built_before_the_launcher_started_takes_its_rank(dataset, launch):
    expected = next(iter(train(dataset, shard_id=1, num_shards=2)))
    pipe, unsharded = train(dataset, shard_from_env=True), train(dataset)
    assert len(pipe) == len(unsharded) == 6
    launch(RANK=1, WORLD_SIZE=2)
    assert len(pipe) == 3
    np.testing.assert_array_equal(next(iter(pipe))[0], expected[0])
    for _ in range(2):
        with pytest.raises(feedline.Error, match="shard_from_env=True"):
            next(iter(unsharded))


def test_ranks_with_their_own_data_draw_differently_unless_seeded(launch, files):
    def draws(data, **settings):
        found = []
        for rank in range(3):
            launch(RANK=rank, WORLD_SIZE=3)
            pipe = build(lambda: (fn.random.normal(), *data(rank)), 2, **settings)  # noqa: B023
            found.append(pipe.run()[0].as_array().tobytes())
        return len(set(found))

    def fed(_rank):
        return [fn.external_source(lambda: [1, 2])]

    assert draws(fed) == draws(lambda _: []) == 3
    assert draws(lambda rank: fn.readers.file(files=files[rank::3], num_shards=1)) == 3
    assert draws(lambda _: fn.readers.file(files=files, num_shards=1)) == draws(fed, seed=0) == 1


def test_ranks_on_one_daemon_do_not_list_differently(connect, dataset, tmp_path):
    root = shutil.copytree(dataset, tmp_path / "growing")

    def rank(number):
        client = connect(train(root, shard_id=number, num_shards=2))
        client.length()
        return client

    first = rank(0)
    late = shutil.copy(root / "class0/00.jpg", root / "class0/late.jpg")
    with pytest.raises(feedline.Error, match="shard 1 lists 23 samples, but shard 0 lists 22"):
        rank(1)
    late.unlink()
    second = rank(1)
    # Another run may start on the new listing while those two are at work.
    shutil.copy(root / "class0/00.jpg", late)
    assert rank(1).state()["dataset_size"] == rank(0).state()["dataset_size"] == 23
    assert first.state() == second.state()


def test_ranks_on_different_daemons_compare_through_torch(dataset, new_daemon, tmp_path):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    grown = shutil.copytree(dataset, tmp_path / "grown")
    shutil.copy(grown / "class0/00.jpg", grown / "class0/late.jpg")
    source = """
        import json, warnings, feedline, torch.distributed as dist
        warnings.simplefilter("ignore")
        rank, store, address, root, grown = int(sys.argv[1]), *sys.argv[2:]
        early = train(root, shard_from_env=True, address=address, seed=-1)
        early.build()
        dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)

        def outcome(pipe):
            # Rank 0 goes first, and needs no other rank to start.
            if rank == 1:
                dist.barrier()
            try:
                return [[int(i) for b in pipe for i in b.indices], pipe.state_dict()["seed"]]
            except feedline.Error as error:
                return str(error)
            finally:
                if rank == 0:
                    dist.barrier()

        def make(root=root, **settings):
            return train(root, **{"shard_from_env": True, "address": address} | settings)

        pipes = [early, make([root, grown][rank]), make(shuffle_seed=rank)]
        pipes.append(make(shard_from_env=False))
        print(json.dumps([outcome(pipe) for pipe in pipes]))
        dist.barrier()
    """
    ranks = [
        script(source, rank, tmp_path / "store", new_daemon().address, dataset, grown)
        for rank in range(2)
    ]
    zero, one = (json.loads(rank.communicate(timeout=200)[0]) for rank in ranks)
    assert sorted(zero[0][0] + one[0][0]) == list(range(22))
    assert zero[0][1] == one[0][1] != 0
    assert len(zero[1][0]) == len(zero[2][0]) == 11
    assert "this rank lists 23 samples, but another lists 22" in one[1]
    assert "the same shuffle_seed" in one[2]
    assert "num_shards=1" in zero[3]
