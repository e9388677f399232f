"""Pipelines that are submitted under a name."""

import json
import subprocess

import numpy as np
import pytest

import feedline
from feedline import Pipeline
from harness import ROOT, cli, wait_until
from pipelines import train

SPEC = ROOT / "examples/resnet_train.yaml"


@pytest.fixture
def server(new_daemon, monkeypatch):
    started = new_daemon()
    monkeypatch.setenv("FEEDLINE_ADDRESS", started.address)
    return started


def listed():
    return {entry["name"]: entry for entry in json.loads(cli("ls", "--json", check=True).stdout)}


def test_clients_attach_from_any_directory(dataset, server):
    flags = ["--set", f"root={dataset.name}", "--batch-size", 8]
    assert (
        "submitted as r50"
        in cli("submit", SPEC, "--name", "r50", *flags, cwd=dataset.parent).stdout
    )
    first, second = Pipeline.attach("r50"), Pipeline.attach("r50")
    np.testing.assert_array_equal(first.run()[0], second.run()[0])
    assert (len(first), len(Pipeline.attach("r50", batch_size=2))) == (3, 11)
    wait_until(lambda: len(listed()["r50"]["client_pids"]) == 2)
    assert len(server.shared()["streams"]) == 2
    assert cli("ls").stdout.splitlines()[1].split()[:4] == ["r50", "22", "8", "process"]
    assert "22 samples, 3 batches" in cli("run", "--name", "r50", check=True).stdout


def test_an_attached_client_outlives_the_name(dataset, server):
    train(dataset).submit("mine")
    attached, undisturbed = Pipeline.attach("mine"), train(dataset)
    attached.build()
    server.kill()
    server.start()
    assert listed() == {}
    for ours, theirs in zip(attached, undisturbed, strict=True):
        np.testing.assert_array_equal(ours[0], theirs[0])


def test_stop_forgets_the_name_and_ends_clients_only_on_request(dataset, server):
    for name in ("a", "b"):
        train(dataset).submit(name)
    a, b, unnamed = Pipeline.attach("a"), Pipeline.attach("b"), train(dataset)
    for pipe in (a, b, unnamed):
        pipe.run()
    assert "carry on with their own copy: 1" in cli("stop", "a").stdout
    assert list(listed()) == ["b"]
    assert "clients ended: 1" in cli("stop", "b", "--clients").stdout
    with pytest.raises(feedline.Error, match='pipeline "b" was stopped'):
        list(b)
    assert len(list(a)) == len(list(unnamed)) == 5


def test_a_name_is_not_taken_from_another_pipeline(dataset, server):
    train(dataset).submit("mine")
    train(dataset).submit("mine")
    with pytest.raises(feedline.Error, match="feedline stop mine"):
        train(dataset, seed=2).submit("mine")
    assert Pipeline.attach("mine").seed == 1


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["stop", "mien"], 'no pipeline is named "mien"; there are mine'),
        (["run", "--name", "\udcff"], "no pipeline is named"),
        (["run"], "give a SPEC"),
        (["run", SPEC, "--name", "mine"], "excludes"),
        (["run", "--name", "mine", "--set", "a=1"], "no parameters"),
        (["submit", SPEC], "--name is required"),
        (["submit", SPEC, "--name", "a b\x1b"], r'got "a b\x1b"'),
        (["submit", SPEC, "--name", "x", "--set", "root=/no/such"], "No such file"),
    ],
)
def test_mistakes_are_explained(dataset, server, command, complaint):
    train(dataset).submit("mine")
    result = cli(*command, errors="replace")
    assert result.returncode != 0
    assert complaint in result.stderr
    assert list(listed()) == ["mine"]


def test_a_name_keeps_an_idle_daemon_alive(dataset, new_daemon):
    daemon = new_daemon("--idle-exit", "1")
    train(dataset, address=daemon.address).submit("mine")
    with pytest.raises(subprocess.TimeoutExpired):
        daemon.process.wait(1.6)
    cli("stop", "mine", "--address", daemon.address, check=True)
    assert daemon.process.wait(30) == 0


def test_a_spec_takes_the_sharing_settings(dataset, tmp_path, server, monkeypatch):
    settings = "lockstep: 1\njoin_leaders: true\nshard_from_env: yes\n"
    (tmp_path / "spec.yaml").write_text(SPEC.read_text() + settings)
    cli("submit", tmp_path / "spec.yaml", "--name", "x", "--set", f"root={dataset}", check=True)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert Pipeline.attach("x")._message.lockstep == 1
    with pytest.raises(feedline.Error, match="join_leaders"):
        Pipeline.attach("x").build()
    assert len(Pipeline.attach("x", seed=-1, join_leaders=False).run()[0]) == 11
