"""What users store must open, and mean the same, in every later release. Never regenerate these."""

import json

import numpy as np
import pytest

from changed_defaults import program, rest_of_epoch, write_dataset
from feedline import Pipeline, fn
from harness import ROOT, build, cli, pillow

SAMPLES = ROOT / "tests/samples"


def stored_pipeline(monkeypatch):
    monkeypatch.chdir(SAMPLES)  # Its reader names files there.
    return Pipeline.deserialize(filename="pipeline-v1.bin")


def test_a_version_1_pipeline_and_checkpoint_give_the_batch_they_gave(monkeypatch):
    pipe = stored_pipeline(monkeypatch)
    pipe.load_state_dict(json.loads((SAMPLES / "checkpoint-v1.json").read_text()))
    batch = pipe.run()
    expected = json.loads((SAMPLES / "batch-v1.json").read_text())
    assert (batch.epoch, batch.indices.tolist()) == (expected["epoch"], expected["indices"])
    for output, values in zip(batch, expected["outputs"], strict=True):
        assert [array.tolist() for array in output] == values


def stored_json(name):
    return json.loads((SAMPLES / name).read_text())


@pytest.fixture
def _beside_the_dataset(tmp_path, monkeypatch):
    write_dataset(tmp_path / "data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_beside_the_dataset")
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_pipeline_keeps_the_defaults_of_its_version(version):
    pipe = Pipeline.deserialize(filename=SAMPLES / f"defaults-pipeline-v{version}.bin")
    pipe.load_state_dict(stored_json(f"defaults-checkpoint-v{version}.json"))
    assert rest_of_epoch(pipe) + rest_of_epoch(pipe) == stored_json(
        f"defaults-batches-v{version}.json"
    )


@pytest.mark.usefixtures("_beside_the_dataset")
@pytest.mark.filterwarnings("ignore:the checkpoint is from a release")
@pytest.mark.parametrize("is_built", [False, True])
def test_a_version_1_checkpoint_keeps_its_samples_and_labels_in_todays_program(connect, is_built):
    def labels(client):
        batches = client.loop()
        real = [~np.array(batch["is_padding"]) for batch in batches]
        found = [np.frombuffer(batch["outputs"][1], np.int32) for batch in batches]
        return [[[label] for label in f[r].tolist()] for f, r in zip(found, real, strict=True)]

    expected = [batch[1] for batch in stored_json("defaults-batches-v1.json")]
    first, second = connect(program()), connect(program())
    if is_built:
        assert first.state()["dataset_size"] == 7
    first.load(stored_json("defaults-checkpoint-v1.json"))
    assert labels(first) == expected[:1]
    second.load(first.state())
    assert labels(second) == expected[1:]


@pytest.mark.usefixtures("_beside_the_dataset")
@pytest.mark.parametrize(("line", "samples"), [("", 6), ("version: 1", 6), ("version: 2", 7)])
def test_a_spec_has_the_defaults_of_its_version(tmp_path, line, samples):
    reader = "{op: readers.file, file_root: data, outputs: x}"
    (tmp_path / "s.yaml").write_text(f"{line}\nbatch_size: 1\noperators: [{reader}]\noutputs: x\n")
    result = cli("validate", "s.yaml", check=True)
    assert result.stdout.startswith(f"{samples} samples")
    assert ('add "version: 2"' in result.stderr) == (not line)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_spec_validates(version):
    result = cli("validate", f"spec-v{version}.yaml", cwd=SAMPLES, check=True)
    assert result.stdout.splitlines() == [
        "5 samples, 2 batches in an epoch",
        "output 0: float16 [4, 4, 3] HWC",
        "output 1: int32 [1]",
    ]


def test_the_order_for_a_seed_is_fixed():
    def define():
        names = [SAMPLES / "ramp.png"] * 1000
        return fn.readers.file(files=names, random_shuffle=True)[1]

    pipe = build(define, 8, seed=42)
    pipe.set_epoch(3)
    np.testing.assert_array_equal(pipe.run().indices, [603, 827, 45, 107, 951, 95, 818, 204])


def test_a_version_1_spec_with_arithmetic_and_a_conditional_runs(tmp_path):
    cli("run", "branches-v1.yaml", "--preview", tmp_path / "grid.png", cwd=SAMPLES, check=True)
    grid = pillow(tmp_path / "grid.png", "L")
    np.testing.assert_array_equal(grid[4:20, 4:20], pillow(SAMPLES / "ramp.png", "L"))
    assert grid[4:12, 152:160].max() == 100  # A cell is as wide as its caption.
