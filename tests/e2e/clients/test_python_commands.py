"""`pipe.profile()`, and the command line on FILE.py:FUNCTION."""

import json
import os
import re
import runpy
import sys

import numpy as np
import pytest

import feedline
from feedline import Pipeline, fn
from harness import assert_same, build, cli, pillow
from pipelines import train

SCRIPT = """\
import os, pathlib
import numpy as np
from feedline import fn, pipeline_def, types
from neighbour import SIZE
print("imported")

@pipeline_def(batch_size=8)
def train(root: str, size=SIZE):
    jpegs, labels = fn.readers.file(file_root=root)
    images = fn.resize(fn.decoders.image(jpegs), size=[size, size])
    return {"images": fn.crop_mirror_normalize(images, mean=9, std=3), "labels": labels}

@pipeline_def(batch_size=2)
def fed():
    return fn.external_source(lambda: np.ones((2, 5, 5, 3), np.uint8))

def echo(text: "Optional[str]", plain, path: pathlib.Path, word="", flag=False, dtype=types.FLOAT):
    print([text, plain, path, word, flag, dtype.name])
    return fed()

def fails():
    raise KeyError("mine")

def number():
    return 1

def dies():
    os._exit(3)

if __name__ == "__main__":
    raise AssertionError
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, dataset):
    folder = tmp_path_factory.mktemp("script")
    (folder / "code").mkdir()
    (folder / "code/job.py").write_text(SCRIPT)
    (folder / "code/neighbour.py").write_text("SIZE = 32")
    (folder / "2024").symlink_to(dataset)
    return folder


@pytest.fixture
def command(folder):
    def run(name, function, *flags, **variables):
        env = os.environ | {"FEEDLINE_INTERPRETER": sys.executable} | variables
        return cli(name, f"code/job.py:{function}", *flags, cwd=folder, env=env)

    return run


@pytest.fixture
def script(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder / "code")
    return runpy.run_path(str(folder / "code/job.py"))


def test_a_profile_has_a_row_for_each_line(script, folder, dataset, tmp_path):
    profile = script["train"](dataset).profile(2, trace=tmp_path / "trace.json")
    rows = {row.line.removeprefix(f"{folder}/code/job.py:"): row for row in profile.rows}
    assert {line: row.operators for line, row in rows.items()} == {
        "9": ("readers.file",),
        "10": ("decoders.image", "resize"),
        "11": ("crop_mirror_normalize",),
    }
    assert rows["10"].source == SCRIPT.splitlines()[9].strip()
    assert profile.rows == sorted(profile.rows, key=lambda row: -row.seconds)
    assert profile.samples >= 16
    shares = re.findall(r"([\d.]+)% +[\d.]+  job\.py:\d+ +\w", str(profile))
    assert sum(map(float, shares)) == pytest.approx(100, abs=0.2)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    resizes = [event["args"] for event in events if event.get("cat") == "resize"]
    assert {span["position"] for span in resizes} >= set(range(16))
    assert {span["line"] for span in resizes} == {rows["10"].line}


def test_a_profile_leaves_the_pipeline_where_it_was(dataset):
    pipe = train(dataset, seed=None)
    pipe.profile(7)  # This passes the end of an epoch, which an unseeded pipeline would skip.
    batches = [pipe.run(), pipe.profile(1), pipe.run()][::2]
    for batch, expected in zip(batches, train(dataset, seed=0), strict=False):
        assert_same(batch[0].as_array(), expected[0].as_array())


def test_a_profile_computes_what_is_cached_and_waits_for_nobody(dataset):
    ahead = train(dataset)
    assert len([ahead.run() for _ in range(6)]) == 6
    assert train(dataset, lockstep=2).profile(2).samples >= 8


def test_a_pipeline_without_lines_has_a_row_for_each_operator(dataset):
    profile = Pipeline.deserialize(train(dataset).serialize()).profile(1)
    assert re.search(r"  Decoder +decoders.image_random_crop$", str(profile), re.MULTILINE)


def test_a_profile_does_not_use_up_a_source():
    def numbers():
        yield from np.arange(3).reshape(3, 1, 1)

    pipe = build(lambda: fn.external_source(numbers) + 1)
    assert pipe.profile().samples == 3
    assert [batch[0].at(0).item() for batch in pipe] == [1, 2, 3]
    with pytest.raises(feedline.Error, match="cannot be copied"):
        build(lambda: fn.external_source(numbers())).profile()


def test_run_profiles_a_function_by_line(command, folder):
    flags = ["--set", "root=2024", "--batch-size", 11, "--epochs", 2, "--trace", "trace.json"]
    result = command("run", "train", *flags)
    assert (result.returncode, result.stderr) == (0, "imported\n")
    assert 'output "images": float32 [3, 32, 32] CHW\n' in result.stdout
    assert re.findall(r"epoch (\d): 22 images in 2 batches", result.stdout) == ["0", "1"]
    assert sorted(re.findall(r"% +[\d.]+  job\.py:(\d+) ", result.stdout)) == ["10", "11", "9"]
    assert re.search(r"^limit: \w+\nwrote trace.json$", result.stdout, re.MULTILINE)
    assert json.loads((folder / "trace.json").read_text())["traceEvents"]


def test_a_function_and_its_serialized_form_have_one_preview(command, script, dataset, tmp_path):
    script["train"](dataset).serialize(filename=tmp_path / "stored")
    cli("run", tmp_path / "stored", "--preview", tmp_path / "stored.png", check=True)
    command("run", "train", "--set", "root=2024", "--preview", tmp_path / "function.png")
    drawn = [pillow(tmp_path / name).astype(int) for name in ("stored.png", "function.png")]
    np.testing.assert_allclose(*drawn, atol=1, strict=True)


def test_run_feeds_sources_and_reads_values_by_their_parameters(command):
    values = ["text=1", "plain=[1, 2.5]", "path=3", "word=4", "flag=true", "dtype=float16"]
    result = command("run", "echo", "--batches", 3, *(f"--set={value}" for value in values))
    assert "['1', [1, 2.5], PosixPath('3'), '4', True, 'FLOAT16']" in result.stderr
    assert "epoch 0: 6 images in 3 batches" in result.stdout


def test_the_other_commands_take_a_function_too(command, new_daemon):
    address = new_daemon().address
    assert command("graph", "fed").stdout.startswith("digraph")
    assert command("validate", "fed").stdout == "output 0: uint8 [?, ?, ?]\n"
    command("submit", "train", "--name", "job", "--set", "root=2024", "--address", address)
    assert Pipeline.attach("job", address=address).run()["labels"].at(0) == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run trian", "has no 'trian'; did you mean 'train'"),
        ("run train", "needs its argument 'root'; give it with --set root=VALUE"),
        ("validate train --set root=absent", r"feedline: /.*job\.py:9: .*No such file"),
        ("run fails", r'last\):\n  File ".*job\.py", line 22, in fails\n.*\nKeyError'),
        ("run number", "type int, not a pipeline"),
        ("run dies", "exited with status 3 before"),
        ("submit fed --name fed", "cannot be serialized"),
    ],
)
def test_mistakes_are_explained(command, words, message):
    result = command(*words.split())
    assert result.returncode == 1
    assert re.search(message, result.stderr)


def test_a_missing_function_file_or_interpreter_is_explained(command, tmp_path):
    assert "as in job.py:FUNCTION" in cli("run", "job.py").stderr
    assert "absent.py: No such file" in cli("run", "absent.py:train").stderr
    assert "cannot start /absent" in command("run", "fed", FEEDLINE_INTERPRETER="/absent").stderr
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"')
    bare.chmod(0o700)
    assert "no feedline package" in command("run", "fed", FEEDLINE_INTERPRETER=str(bare)).stderr
