"""scripts/gpu-check under the emulator: it must say what ran, and fail when it should."""

import importlib.util
import os
import re
import subprocess
import sys

import pytest

from harness import BUILD, EMULATOR, ROOT

sys.path.append(str(ROOT / "tests/gpu_check"))
import check_report
import check_setup
import check_speed
import check_tests

pytestmark = pytest.mark.skipif(
    not EMULATOR.exists() or BUILD != ROOT / "build" or "FEEDLINE_TEST_DAEMON" in os.environ,
    reason="a rehearsal uses the emulated daemon of build/",
)


def rehearse(folder, parts, quirks=""):
    """The exit status, the summary, and the verdict of each row."""
    command = [ROOT / "scripts/gpu-check", folder, "--rehearse", "--parts", parts]
    status = subprocess.run(command, env=os.environ | {"FEEDLINE_EMULATE": quirks}).returncode
    summary = (folder / "summary.txt").read_text()
    return status, summary, dict(re.findall(r"^(\w.*?) +(\w+ ?\w+) +\d+ s  ", summary, re.M))


@pytest.fixture
def report(tmp_path, monkeypatch):
    """As on a real card."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}/tests/support:{ROOT}/tests/gpu_check")
    return check_report.Report(tmp_path, tmp_path, rehearsal=False)


def test_a_rehearsal_runs_the_main_job_and_claims_no_gpu(tmp_path):
    status, summary, rows = rehearse(tmp_path, "setup")
    assert (status, rows.pop("card")) == (0, "NOT RUN")
    assert rows["JPEG engines"] == "passed"
    assert set(rows.values()) == {"passed"}
    assert "no GPU was used" in summary.splitlines()[-1]
    assert "GREEN" not in summary
    assert "decoder nvjpeg-hardware is in use" in (tmp_path / "daemons.log").read_text()


def test_engines_that_decode_wrongly_fail_the_check_though_the_job_runs(tmp_path):
    status, summary, rows = rehearse(tmp_path, "setup", "wrong-hardware")
    assert (status, rows["feedline run"], rows["JPEG engines"]) == (1, "passed", "FAILED")
    assert "RED: JPEG engines failed" in summary


@pytest.mark.parametrize(
    ("card", "usable", "verdict"),
    [
        ("NVIDIA H100 80GB HBM3", True, "FAILED"),
        ("NVIDIA H200", False, "NOT RUN"),
        ("NVIDIA RTX A1000", False, "absent"),
    ],
)
def test_engines_that_decoded_nothing_never_pass(card, usable, verdict):
    decoder = {"name": "nvjpeg-hardware", "usable": usable, "images": 0, "detail": "no engines"}
    assert check_setup.judge_decoder(decoder, card)[0] == verdict


@pytest.mark.parametrize(
    ("verdicts", "status", "conclusion"),
    [
        (["passed", "absent", "MISSED"], 0, "GREEN.*targets missed: 1"),
        (["passed", "NOT RUN"], 2, "INCOMPLETE"),
        (["FAILED", "NOT RUN"], 1, "RED"),
    ],
)
def test_only_a_whole_run_without_failures_is_green(report, verdicts, status, conclusion):
    for verdict in verdicts:
        report.add("row", verdict, "")
    assert report.finish(["tests"]) == status
    assert re.search(conclusion, (report.folder / "summary.txt").read_text())


def test_a_command_that_hangs_is_ended_and_its_output_kept(report):
    outcome = report.run(["sh", "-c", "echo so far; sleep 1000"], 1)
    assert (outcome.problem(), outcome.output) == ("ran out of time", "so far\n")
    assert (report.folder / "check.log").read_text().endswith("\nso far\n")


@pytest.mark.parametrize(
    ("body", "row"),
    [
        ("pass", ("passed", "1 passed, 1 skipped (needs root)")),
        ("pytest.skip('needs root')", ("NOT RUN", "0 passed, 2 skipped (needs root)")),
        ("assert False", ("FAILED", "1 tests failed; see check.log")),
    ],
)
def test_skipped_tests_are_named_and_pass_nothing(report, tmp_path, body, row):
    file = tmp_path / "test_two.py"
    file.write_text(f"import pytest\ndef test_a(): pytest.skip('needs root')\ndef test_b(): {body}")
    assert check_tests.run_tests(report, "row", [file], 200) == row


@pytest.mark.parametrize(
    ("log", "unlaunched", "verdict"),
    [
        ("========= ERROR SUMMARY: 0 errors", set(), "passed"),
        ("========= ERROR SUMMARY: 0 errors", {"WarpJob"}, "NOT RUN"),
        ("========= RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)", set(), "FAILED"),
        ("", set(), "FAILED"),
    ],
)
def test_a_sanitizer_passes_only_if_it_watched_every_kernel(log, unlaunched, verdict):
    assert check_tests.judge_sanitizer("passed", "", log, unlaunched)[0] == verdict


def test_the_kernels_that_the_tests_leave_out_are_named(report):
    report.rehearsal = True
    selection = [*check_tests.group("sanitized"), "-k", "test_scalars_and_empty_tensors_go_up"]
    check_tests.sanitize(report, "memcheck", selection, 15)
    summary = (report.folder / "summary.txt").read_text()
    launched, kernels = map(int, re.search(r"1 passed.* (\d+) of (\d+) kernels", summary).groups())
    assert 0 < launched < kernels
    assert "Warp" in summary.partition(", not ")[2]


def test_every_operator_of_the_kernel_benchmark_runs(report, dataset):
    report.rehearsal = True
    check_speed.benchmark(report, "kernels", 50, dataset, "--work", "kernels")
    assert report.finish(["speed"]) == 0
    assert re.search(r"warp_affine .*Warp", (report.folder / "summary.txt").read_text())


@pytest.mark.skipif(not importlib.util.find_spec("torchvision"), reason="needs torchvision")
def test_the_training_benchmark_runs_on_the_cpu(report, dataset):
    report.rehearsal = True
    check_speed.benchmark(report, "training", 55, dataset, "--work", "resnet", "--trainers", 2)
    assert report.finish(["training"]) == 0
    summary = (report.folder / "summary.txt").read_text()
    assert len(re.findall(r"^ +2 (constant|dataloader|feedline \w+) +\d", summary, re.M)) == 5
    assert re.search(r"target +not judged .* 2 trainers", summary)
