import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from harness import BUILD, CLI, ROOT, cli, difference, pillow
from pipelines import train

TRAIN = ROOT / "examples/resnet_train.yaml"
VALIDATE = ROOT / "examples/resnet_validate.yaml"


def test_run_prints_the_rate_of_each_epoch(dataset):
    result = cli("run", TRAIN, "--set", f"root={dataset}", "--epochs", 2, "--batch-size", 8)
    assert (result.returncode, result.stderr) == (0, "")
    assert "output 0: float32 [3, 224, 224] CHW" in result.stdout
    assert re.findall(r"epoch (\d): 22 images in 3 batches, .* images/s", result.stdout) == [
        "0",
        "1",
    ]


def test_run_draws_a_bar_on_a_terminal(dataset):
    ours, theirs = pty.openpty()
    subprocess.run([CLI, "run", TRAIN, "--set", f"root={dataset}"], stderr=theirs, check=True)
    assert re.search(rb"epoch 0 \[#+\] 1/1 +\d+ images/s", os.read(ours, 4096))
    os.close(ours)
    os.close(theirs)


def test_the_preview_shows_the_first_batch(dataset, files, tmp_path):
    grid = tmp_path / "grid.png"
    cli("run", VALIDATE, "--set", f"root={dataset}", "--preview", grid, check=True)
    shown = pillow(grid)
    assert shown.shape == (5 * (228 + 26) + 4, 5 * 228 + 4, 3)  # Two lines of caption take 26 rows.
    expected = np.asarray(Image.open(files[0]).resize((768, 256), Image.BILINEAR))[16:240, 272:496]
    assert difference(shown[4:228, 4:228], expected).mean() < 1


def test_the_cpp_example_runs(dataset):
    assert b"train: 22 images" in subprocess.check_output([BUILD / "examples/resnet", dataset])


def test_validate_needs_no_gpu(dataset):
    result = cli("validate", TRAIN, "--set", f"root={dataset}", "--set", "device=mixed")
    assert result.stdout.splitlines() == [
        "22 samples, 1 batches in an epoch",
        "output 0: float32 [3, 224, 224] CHW on the GPU",
        "output 1: int32 [1]",
    ]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.replace("\n", "\r").encode("utf-32"),
        lambda text: f"last_batch: Partial\n{text}".encode(),
        lambda text: f"---\n{text}\n\n...\n".encode(),
    ],
)
def test_a_spec_reads_alike_however_it_was_saved(dataset, tmp_path, save):
    (tmp_path / "spec.yaml").write_bytes(save(TRAIN.read_text()))
    result = cli("validate", tmp_path / "spec.yaml", "--set", f"root={dataset}")
    assert result.stdout == cli("validate", TRAIN, "--set", f"root={dataset}", check=True).stdout


def test_a_folder_named_like_a_number_or_a_parameter_stays_text(dataset, tmp_path):
    for name in ("007", "${x}", "a=b: [c]"):
        (tmp_path / name).symlink_to(dataset)
        assert "22 samples" in cli("validate", TRAIN, "--set", f"root={name}", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("size: [224, 224]", "sise: [224, 224]", 'did you mean "size"'),
        ("size: [224, 224]", "size: [224, big]", 'expected a number, got "big"'),
        ("size: [224, 224]", "size:", '"size" has no value'),
        ("size: [224, 224]", "\tsize: [224, 224]", "not valid YAML"),
        ("op: resize", "op: rezise", 'did you mean "resize"'),
        ("inputs: jpegs", "inputs: jpgs", 'no earlier operator has an output "jpgs"'),
        ("device: ${device}", "device: cuda", "cpu, mixed or gpu"),
        ("device: ${device}", "device: ${where}", 'no parameter "where"'),
        ("file_root: ${root}", "file_root: /no/such/folder", "No such file"),
        ("mirror: {input: flip}", "mirror: flip", 'expected an integer, got "flip"'),
        ("batch_size: 64", "batch_size: 0", "must be from 1"),
        ("batch_size: 64", "batch_size: many", "expected an integer"),
        ("seed: 1", "sead: 1", 'unknown key "sead"'),
        ("seed: 1", "batch_size: 2", "given twice"),
        ("version: 2", "version: 3", "specs of versions 1 to 2"),
    ],
)
def test_a_specs_errors_give_file_and_line(dataset, tmp_path, old, new, message):
    text = TRAIN.read_text()
    spec = tmp_path / "spec.yaml"
    spec.write_text(text.replace(old, new))
    result = cli("validate", spec, "--set", f"root={dataset}")
    line = text[: text.index(old)].count("\n") + 1
    assert result.returncode == 1
    assert result.stderr.startswith(f"feedline: {spec}:{line}: ")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (",batch_size: 1", "stray character"),
        ("batch_size: 1\n---\nseed: 1", "yaml:3: not valid YAML: the file holds one"),
        ("- a list", "key: value"),
        ("batch_size: 1", '"operators" is missing'),
        ("[" * 100_000, "not valid YAML"),
        ("batch_size: 1\noperators: &x [*x]\noutputs: a", "key: value"),
    ],
    ids=range(7),
)
def test_what_is_no_spec_is_refused(tmp_path, content, message):
    (tmp_path / "spec.yaml").write_text(content)
    result = cli("validate", tmp_path / "spec.yaml")
    assert result.returncode == 1
    assert message in result.stderr


def test_other_mistakes_are_explained(damaged_dataset, tmp_path):
    assert "No such file" in cli("run", tmp_path / "none.yaml").stderr
    assert "Is a directory" in cli("run", tmp_path).stderr
    assert 'no parameter "rot"' in cli("run", TRAIN, "--set", "rot=x").stderr
    assert "no daemon at unix:/nowhere" in cli("--address", "unix:/nowhere", "status").stderr
    result = cli("run", TRAIN, "--set", f"root={damaged_dataset}")
    assert result.returncode == 1
    assert re.search(r"yaml:16: .*05\.jpg.*truncated", result.stderr)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rnu spec.yaml", 'no command "rnu"; did you mean `feedline run`?'),
        ("--address x stat", "did you mean `feedline status`?"),
        ("valdate", "did you mean `feedline validate`?"),
        ("profile spec.yaml", "did you mean `feedline run --profile`?"),
        ("zebra\x1b", r'no command "zebra\x1b"; the commands are run, warm, validate'),
        ("run spec.yaml --batch_size=8", 'no flag "--batch_size"; did you mean --batch-size?'),
        ("run --epoch 2 spec.yaml", "did you mean --epochs?"),
        ("submit spec.yaml --nmae x", "did you mean --name?"),
        ("status -json", "did you mean --json?"),
        ("top --adress x", "did you mean --address?"),
        ("--verison", "did you mean --version?"),
        ("top --zebra", "`feedline top --help` lists them"),
        ("run a b", "not expected: b"),
        ("ops fn.rezise", "did you mean resize?"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(words, message):
    result = cli(*words.split())
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert message in result.stderr


def test_ops_lists_and_describes():
    assert re.search(r"^decoders\.image +cpu, mixed +Decodes", cli("ops").stdout, re.MULTILINE)
    assert "antialias: bool = true" in cli("ops", "resize").stdout
    assert cli("ops", "nothing").returncode == 1


def test_status_shows_each_stream(dataset, new_daemon):
    daemon = new_daemon("--threads", 3, "--memory-limit", "1GiB")
    pipe = train(dataset, address=daemon.address)
    pipe.run()
    status = daemon.status()
    assert (status["threads"], status["memory_limit"]) == (3, 1 << 30)
    (stream,) = status["streams"]
    assert (stream["client_pid"], stream["dataset_size"]) == (os.getpid(), 22)
    assert f"process {os.getpid()}, epoch 0" in cli("status", "--address", daemon.address).stdout


@pytest.mark.parametrize("example", ["blend.py", "conditional.py"])
def test_the_picture_examples_run(dataset, tmp_path, example):
    subprocess.check_call(
        [sys.executable, ROOT / "examples" / example, dataset, tmp_path / "a.png"]
    )
    strip = pillow(tmp_path / "a.png")
    assert strip.shape == (224, 8 * 224, 3)
    assert strip.std() > 30
