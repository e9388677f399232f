"""What `feedline top` and `feedline status` say about sharing, and about the lack of it."""

import json
import os
import shutil
import subprocess
import tempfile

import numpy as np
import pytest

from feedline import Pipeline, fn, pipeline_def, types
from harness import CLI, Daemon, cli, wait_until
from network import TOKEN, port_of


@pipeline_def(batch_size=4, seed=1)
def job(root, reader=(), resize=(), then=lambda images: images):
    jpegs, _ = fn.readers.file(**{"file_root": root, "random_shuffle": True} | dict(reader))
    images = fn.decoders.image_random_crop(jpegs)
    return then(fn.resize(images, **{"size": [8, 8]} | dict(resize)))


@pytest.fixture(scope="module")
def private_daemon():
    with tempfile.TemporaryDirectory(prefix="feedline-", dir="/tmp") as folder:
        started = Daemon(folder)
        yield started
        started.stop()


@pytest.fixture
def compare(private_daemon, monkeypatch):
    """Builds pipelines, and returns the place of the one nearest to the last, and the reasons."""
    monkeypatch.setenv("FEEDLINE_ADDRESS", private_daemon.address)

    def differences(*pipes):
        for pipe in pipes:
            pipe.build()
        *others, last = private_daemon.status()["pipelines"][-len(pipes) :]
        for pipe in pipes:
            pipe.close()
        wait_until(lambda: not private_daemon.status()["pipelines"])
        return [other["id"] for other in others].index(last["nearest_pipeline"]), last[
            "differences"
        ]

    return differences


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"seed": 2}, ["seed: 2, not 1"]),
        ({"batch_size": 5, "seed": 2}, ["batch_size: 5, not 4", "seed: 2, not 1"]),
        ({"on_error": "skip"}, ["on_error: skip, not raise"]),
        ({"reader": {"random_shuffle": False}}, ["order: sequential, not shuffled"]),
        ({"reader": {"shuffle_seed": 9}}, ["the order's seed: 9, not 1"]),
        (
            {"reader": {"shard_id": 1, "num_shards": 2, "shuffle_seed": 1}},
            ["shard: 1 of 2, not 0 of 1"],
        ),
        ({"resize": {"size": [8, 9]}}, ["resize: size is [8, 9], not [8, 8]"]),
        (
            {"resize": {"interp_type": types.INTERP_CUBIC, "name": "a\x1b"}},
            [r'resize "a\x1b": interp_type is INTERP_CUBIC, not left out'],
        ),
        ({"then": fn.flip}, ["it also has flip"]),
        (
            {"then": lambda images: (images, images)},
            ["the same operators are connected differently, or give other outputs"],
        ),
    ],
)
def test_each_difference_is_named(compare, dataset, change, expected):
    assert compare(job(dataset), job(dataset, **change)) == (0, expected)


def test_an_operator_in_the_middle_is_the_only_difference(compare, dataset):
    longer = job(dataset, then=lambda images: fn.flip(fn.brightness(images, brightness=2)))
    assert compare(longer, job(dataset, then=fn.flip)) == (0, ["it lacks brightness"])


def test_datasets_differ_by_their_arguments_or_their_files(compare, dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        shutil.copytree(dataset, name)
    assert compare(job("a"), job("b")) == (0, ['dataset: file_root is "b", not "a"'])
    earlier = job("a")
    earlier.build()
    os.remove("a/class0/00.jpg")
    assert compare(earlier, job("a")) == (0, ["dataset: 21 samples, not 22"])


def test_an_external_source_is_a_reason(compare):
    fed = pipeline_def(lambda: fn.external_source(lambda: np.zeros((1, 1))), batch_size=1)
    assert compare(fed(), fed()) == (0, ["a pipeline with an external source is never shared"])


def test_a_pipeline_is_compared_with_the_nearest(compare, dataset):
    earlier = [job(dataset / "class0"), job(dataset, seed=2), job(dataset, then=fn.flip)]
    assert compare(*earlier, job(dataset)) == (1, ["seed: 1, not 2"])


def test_a_specs_text_equals_pythons_numbers(compare, tmp_path):
    operators = "[{op: random.uniform, range: [0, 2.0], shape: 3, outputs: x}]"
    (spec := tmp_path / "s.yaml").write_text(
        f"version: 2\nbatch_size: 1\noperators: {operators}\noutputs: x"
    )
    cli("submit", spec, "--name", "numbers", check=True)
    ours = pipeline_def(lambda: fn.random.uniform(range=[0, 2], shape=[4]), batch_size=1)
    assert compare(Pipeline.attach("numbers"), ours())[1] == ["random.uniform: shape is 4, not 3"]


def test_only_a_pipelines_own_user_learns_its_arguments(new_daemon, dataset, tmp_path, monkeypatch):
    tokens = {"ann": TOKEN, "bob": TOKEN[::-1]}
    (tmp_path / "tokens").write_text("".join(f"{name} {text}\n" for name, text in tokens.items()))
    flags = ["--token-file", tmp_path / "tokens", "--data-root", dataset]
    daemon = new_daemon("--listen", "127.0.0.1:0", *flags)
    pipes = [job(dataset, address=daemon.address, seed=7)]
    pipes[0].build()
    for seed, name in enumerate(["ann", "bob", "ann"]):
        monkeypatch.setenv("FEEDLINE_TOKEN", tokens[name])
        pipes.append(job(dataset, address=port_of(daemon), seed=seed))
        pipes[-1].build()

    def seen_by(name):
        monkeypatch.setenv("FEEDLINE_TOKEN", tokens.get(name, ""))
        address = port_of(daemon) if name in tokens else daemon.address
        status = json.loads(cli("status", "--json", "--address", address).stdout)
        return [pipeline["differences"] for pipeline in status["pipelines"]]

    assert seen_by("ann") == [[], ["seed: 2, not 0"]]
    assert seen_by("bob") == [[]]
    assert seen_by("the owner") == [[], [], [], []]


def test_top_shows_current_sharing_and_the_reasons(new_daemon, dataset):
    daemon = new_daemon()
    first, second, other = (job(dataset, address=daemon.address, seed=seed) for seed in (1, 1, 2))
    for _ in range(4):
        first.run()
    second.build()
    other.build()
    wait_until(lambda: daemon.streams("batches")[0] == 6)
    command = [CLI, "top", "--interval", "0.05", "--address", daemon.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as top:
        try:
            sharing = (line.split()[4] for line in top.stdout if line.startswith(f"{1:8} "))
            # Nothing has moved since `top` began. Over the pipeline's life, it would be 1.0x.
            assert next(sharing) == "-"
            second.run()
            assert next(shown for shown in sharing if shown != "-") == "cached"
            reasons = (line for line in top.stdout if line.startswith(("pipeline", "  seed")))
            assert next(reasons) == "pipeline 2 does not share with pipeline 1:\n"
            assert next(reasons) == "  seed: 2, not 1\n"
        finally:
            top.kill()
