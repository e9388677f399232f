"""What users store must open, and mean the same, in every later release. Never regenerate these."""

import json

import numpy as np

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


def test_a_version_1_spec_validates():
    result = cli("validate", "spec-v1.yaml", cwd=SAMPLES, check=True)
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
    assert grid[4:12, 24:32].max() == 100
