"""feedline warm and feedline cache, and the cache in the status."""

import os
import re
import sys
from pathlib import Path

import pytest

from caching import cache_of, digests, packs_of, restart, write_images
from harness import ROOT, cli
from pipelines import train


def warm(daemon, root):
    spec = [ROOT / "examples/resnet_train.yaml", "--set", f"root={root}", "--batch-size", 4]
    return cli("warm", *spec, "--address", daemon.address)


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_after_warm_a_job_finds_all_its_samples(caching, tmp_path, extension):
    write_images(tmp_path, 20, [extension], side=240)
    daemon = caching()
    done = warm(daemon, tmp_path)
    assert done.returncode == 0, done.stderr
    assert "sample cache: 20 entries" in done.stdout
    restart(daemon)
    digests(train(tmp_path, address=daemon.address))
    assert (cache_of(daemon)["hit_rate"], cache_of(daemon)["misses"]) == (1, 0)
    status = cli("status", "--address", daemon.address).stdout
    assert re.search(
        r"sample cache: 20 entries in \d+ of 256 MiB, serving 100.0% of samples", status
    )


def test_without_a_sample_cache_warm_takes_one_epoch(caching, tmp_path):
    write_images(tmp_path, 8, ["jpg"])
    done = warm(caching(limit=0), tmp_path)
    assert "epoch 0" in done.stdout
    assert "epoch 1" not in done.stdout
    assert "give --cache-limit" in done.stdout
    assert "indexes on disk: 8 entries" in done.stdout


def test_without_a_folder_both_commands_say_why(new_daemon, pngs):
    daemon = new_daemon("--no-cache-dir")
    done = warm(daemon, pngs)
    assert (done.returncode, "--no-cache-dir" in done.stderr) == (1, True)
    assert "--no-cache-dir" in cli("cache", "--address", daemon.address).stdout
    assert not daemon.cache_home.exists()


def test_clearing_frees_the_disk_under_a_running_job_which_fills_it_again(caching, plain, pngs):
    daemon = caching()
    pipe = train(pngs, address=daemon.address, prefetch_queue_depth=1)
    for _ in range(3 * len(pipe)):
        pipe.run()
    before = packs_of(daemon)
    assert cache_of(daemon)["samples"]["entries"] == 24
    assert cache_of(daemon, "--clear")["samples"]["entries"] <= 4
    assert not any(path.exists() for path in before)
    assert digests(pipe, 2) == digests(train(pngs, address=plain), 5)[72:]
    assert cache_of(daemon)["samples"]["entries"] == 24


def test_a_pipeline_with_python_code_can_be_validated_and_warmed(caching, tmp_path):
    (tmp_path / "data.py").write_text(
        "from feedline import fn, pipeline_def\n"
        "@pipeline_def(batch_size=8)\n"
        "def numbers():\n"
        "    return fn.readers.dataset(list(range(20)), cache='numbers')\n"
    )
    daemon = caching()
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command in ("validate", "warm"):
        done = cli(command, f"{tmp_path}/data.py:numbers", "--address", daemon.address, env=env)
        assert done.returncode == 0, done.stderr
    assert "sample cache: 20 entries" in done.stdout
