"""Metrics, logs, `feedline top` and `feedline doctor`, and users' text in all of them."""

import contextlib
import json
import os
import pty
import re
import shutil
import subprocess

import pytest

import feedline
from feedline import fn, v1
from feedline._transport import _connection
from feedline.v1 import service_pb2
from harness import BUILD, EMULATOR, FAULTY_STORAGE, GPU_DAEMON, REAL_GPU, build, cli, wait_until
from network import metrics, scrape
from pipelines import train

ME = f'{{user="{os.geteuid()}"}}'
HOSTILE = 'a"\n[error] b\x1b[2J\x9b1m\u202e\\{}%s'
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def watched(new_daemon):
    return lambda *flags, **options: new_daemon("--metrics", "127.0.0.1:0", *flags, **options)


def test_metrics_count_what_happened_and_outlive_their_streams(watched, damaged_dataset):
    daemon = watched()
    settings = {"address": daemon.address, "on_error": "skip", "batch_size": 11}
    pipes = [train(damaged_dataset, prefetch_queue_depth=1, **settings) for _ in range(2)]
    for pipe in pipes:  # A batch with a bad sample is made again for a client that comes later.
        pipe.build()
    with pytest.warns(feedline.SampleWarning):
        assert [sum(len(batch.indices) for batch in pipe) for pipe in pipes] == [21, 21]
    wait_until(lambda: daemon.streams("batches") == [3, 3])  # One more is prefetched.
    samples, bad = sum(daemon.streams("samples")), sum(daemon.streams("bad_samples"))
    assert metrics(daemon)["feedline_clients" + ME] == 2
    assert metrics(daemon)['feedline_memory_used_bytes{device="host"}'] > 11 * 48 * 48 * 3 * 4
    for pipe in pipes:
        pipe.close()
    wait_until(lambda: metrics(daemon)["feedline_clients" + ME] == 0)
    found = metrics(daemon)
    assert found["feedline_batches_total" + ME] == 6
    assert found["feedline_samples_total" + ME] == samples >= 62
    assert found["feedline_bad_samples_total" + ME] == bad == 2
    assert found["feedline_sharing_ratio"] == 2
    assert found['feedline_operator_samples_total{operator="resize"}'] == samples / 2
    assert 0 < found['feedline_operator_seconds_total{operator="resize"}'] < 30


def test_clients_report_how_long_they_waited(connect, watched, dataset):
    daemon = watched(env=FAULTY_STORAGE | {"FEEDLINE_SLOW_MICROSECONDS": "200000"})
    connect(train(dataset), daemon).run()
    wait_until(lambda: metrics(daemon)["feedline_client_wait_seconds_total" + ME] >= 0.2)


def test_promtool_accepts_the_metrics(watched, dataset, gpu_daemon):
    promtool = shutil.which("promtool", path=f"{BUILD}/tools:{os.environ['PATH']}")
    if not promtool:
        pytest.skip("promtool is not installed; scripts/test fetches it")
    daemon = watched(program=GPU_DAEMON)
    pipe = train(dataset, device="mixed", address=daemon.address)
    pipe.run()
    text = scrape(daemon)
    assert 'operator="gpu_stage"' in text
    assert 'feedline_memory_used_bytes{device="GPU-' in text
    result = subprocess.run(
        [promtool, "check", "metrics"], input=text.encode(), capture_output=True
    )
    assert result.returncode == 0, result.stderr
    manual = (BUILD.parent / "docs/monitoring.md").read_text()
    assert [n for n in re.findall(r"# TYPE (feedline\w+)", text) if f"`{n}`" not in manual] == []


@pytest.fixture
def hostile(tmp_path):
    """A pipeline whose names are, and whose one file is no image."""
    (tmp_path / HOSTILE).mkdir()
    (tmp_path / HOSTILE / os.fsdecode(HOSTILE.encode() + b"\xff.jpg")).write_text("no image")

    def define():
        return fn.decoders.image(fn.readers.file(file_root=tmp_path)[0], name=HOSTILE)

    return lambda daemon: build(define, address=daemon.address)


@pytest.mark.parametrize("form", ["text", "json"])
def test_users_text_stays_text_in_the_log(watched, hostile, form):
    daemon = watched("--log-format", form)
    with pytest.raises(feedline.BatchError):
        hostile(daemon).run()
    assert "[2J" not in scrape(daemon)
    daemon.stop()
    log = daemon.log.read_bytes().decode()
    assert not CONTROLS.search(log)
    lines = log.removesuffix("\n").split("\n")
    if form == "json":
        records = [json.loads(line) for line in lines]
        assert all(record.keys() == {"time", "level", "message"} for record in records)
        assert any("[2J" in r["message"] and r["level"] == "warning" for r in records)
    else:
        assert "[2J" in log
        assert all(re.match(r"\[\d{4}-", line) for line in lines)


def test_users_text_stays_text_on_the_terminal_and_in_dot(daemon, hostile, tmp_path):
    hostile(daemon).serialize(filename=tmp_path / "p.bin")
    for words in (
        ["run", tmp_path / "p.bin"],
        ["graph", tmp_path / "p.bin"],
        ["validate", tmp_path / "p.bin", "--classes"],
        ["scan", tmp_path],
        ["run", HOSTILE],
        ["stop", HOSTILE],
        ["ops", HOSTILE],
        ["doctor", "--address", "unix:/" + HOSTILE],
    ):
        result = cli(*words)
        shown = result.stdout + result.stderr
        assert "[2J" in shown, words
        assert not CONTROLS.search(shown), words
        assert "\n[error]" not in shown, words


def test_top_shows_who_waits_for_what(new_daemon, dataset):
    daemon = new_daemon()
    idle = train(dataset, address=daemon.address)
    idle.run()
    early = train(dataset, address=daemon.address, lockstep=2, seed=2)
    early.build()
    wait_until(lambda: daemon.streams("batches")[0] == 3)
    view = cli("top", "-n", 1, "--interval", 0.05, "--address", daemon.address).stdout
    rows = [line.split(None, 9) for line in view.split("WAITS FOR\n")[1].strip().splitlines()]
    who = [str(os.geteuid()), str(os.getpid())]
    assert rows[0] == ["1", *who, "0", "54%", "0", "0%", "0", "0", "client"]
    assert rows[1][-1] == "lockstep to gather"


def test_top_redraws_a_terminal_and_outlasts_a_restart(new_daemon):
    daemon = new_daemon()
    ours, theirs = pty.openpty()
    command = [BUILD / "bin/feedline", "top", "--interval", "0.05", "--address", daemon.address]
    with subprocess.Popen(command, stdout=theirs) as top, contextlib.ExitStack() as cleanup:
        cleanup.callback(top.kill)
        for fd in (ours, theirs):
            cleanup.callback(os.close, fd)
        wait_until(lambda: b"\x1b[H\x1b[Jfeedlined" in os.read(ours, 9999))
        daemon.stop()
        wait_until(lambda: b"no daemon at" in os.read(ours, 9999))
        daemon.start()
        wait_until(lambda: b"WAITS FOR" in os.read(ours, 9999))


def doctor(address, *flags, **variables):
    result = cli("doctor", "--address", address, *flags, env=os.environ | variables)
    return result.returncode, result.stdout


def test_doctor_passes_a_healthy_gpu_setup(gpu_daemon):
    driver = {} if REAL_GPU else {"LD_LIBRARY_PATH": str(EMULATOR.parent)}
    status, report = doctor(gpu_daemon.address, "--gpu", **driver)
    assert status == 0, report
    for subject in ("client driver", "daemon driver", "daemon nvJPEG", "daemon socket"):
        assert re.search(f"^ok +{subject}", report, re.M)


def test_doctor_fails_for_want_of_a_gpu_only_if_one_is_needed(daemon):
    status, report = doctor(daemon.address, CUDA_VISIBLE_DEVICES="")
    assert (status, report.startswith("no GPU  client driver")) == (0, True)
    status, report = doctor(daemon.address, "--gpu", CUDA_VISIBLE_DEVICES="")
    assert (status, report.startswith("FAILED  client driver")) == (1, True)


def test_doctor_says_what_to_fix(new_daemon, tmp_path):
    (tmp_path / "gone").mkdir()
    flags = ("--memory-limit", "900TiB", "--threads", 999, "--data-root", tmp_path / "gone")
    daemon = new_daemon(*flags)
    (tmp_path / "gone").rmdir()
    status, report = doctor(daemon.address)
    assert status == 1
    for fix in ("lower --memory-limit", "lower --threads", "mount it"):
        assert f"fix: {fix}" in report
    daemon.kill()
    assert "has died" in doctor(daemon.address)[1]
    assert "fix: start `feedlined" in doctor(f"unix:{daemon.path}.absent")[1]


def test_a_refusal_names_both_releases_if_they_differ(daemon, monkeypatch):
    def refusal(release):
        monkeypatch.setattr(v1, "RELEASE", release)
        with pytest.raises(feedline.Error, match="no such argument") as caught:
            build(lambda: fn.random.coin_flip(later=1)).build()
        return str(caught.value)

    assert daemon.status()["version"] == feedline.__version__
    assert "release" not in refusal(feedline.__version__)
    assert re.search('client is release "10.0.0" and .* upgrade the daemon', refusal("10.0.0"))
    assert "upgrade the client" in refusal("0.0.1")
    with pytest.raises(feedline.Error, match="refused the request"):
        _connection.call(None, "Later", service_pb2.Join(), service_pb2.Join)
