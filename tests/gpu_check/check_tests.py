"""The parts of scripts/gpu-check that run the end-to-end tests, plainly and under sanitizers."""

import os
import re
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

import pytest
from check_report import FAILED, NOT_RUN, PASSED, Report

import kernel_log
from harness import GPU_DAEMON

CPU_TESTS = [
    f"tests/e2e/{name}.py"
    for name in (
        "operators/test_decoders",
        "operators/test_image_operators",
        "clients/test_formats",
    )
]
SANITIZER = (
    "compute-sanitizer --error-exitcode 9"
    # Some daemons call CUDA late or never, and many run at once.
    " --require-cuda-init no --launch-timeout 0 --max-connections 64"
    # NVIDIA's own kernels are not ours to judge.
    " --kernel-name kns=feedline"
)
TOOLS = {
    # nvJPEG finds out what a card has by making calls that may fail.
    "memcheck": "--tool memcheck --padding 256 --report-api-errors no",
    "racecheck": "--tool racecheck",
}
REHEARSAL_SLOWDOWN = 20


def group(name: str) -> list[str]:
    return ["-p", "check_selection", f"--gpu-group={name}", "tests/e2e"]


def run_tests(
    report: Report,
    name: str,
    selection: Sequence[str],
    seconds: float,
    env: Mapping[str, str] | None = None,
) -> tuple[str, str]:
    """Returns a row's verdict and detail."""
    results = report.scratch / f"{name}.xml"
    workers = min(len(os.sched_getaffinity(0)) // 2, 8)
    command = [sys.executable, "-m", "pytest", "-v", "--tb=short", f"--junit-xml={results}"]
    command += ["-p", "pytest_timeout", "-p", "no:cacheprovider"]
    command += ["-p", "xdist.plugin", f"--numprocesses={workers}"] if workers > 1 else []
    seconds *= REHEARSAL_SLOWDOWN if report.rehearsal else 1
    command.append(f"--timeout={seconds / 2}")  # So that a test that hangs is named.
    outcome = report.run([*command, *selection], seconds, env)
    if outcome.status not in (0, pytest.ExitCode.NO_TESTS_COLLECTED):
        failures = re.findall(r"^(?:FAILED|ERROR) \S+", outcome.output, re.M)
        report.show_end(outcome)
        problem = f"{len(failures)} tests failed" if failures else outcome.problem()
        return FAILED, f"{problem}; see {report.part}.log"

    cases = ElementTree.parse(results).findall(".//testcase")
    skips = [skip.get("message", "") for case in cases for skip in case.findall("skipped")]
    # That a test needs the emulator is no gap on a card.
    reasons = sorted({reason for reason in skips if "emulat" not in reason})
    detail = f"{len(cases) - len(skips)} passed, {len(skips)} skipped"
    detail += f" ({'; '.join(reasons)})" if reasons else ""
    return NOT_RUN if len(cases) == len(skips) else PASSED, detail


def tests(report: Report) -> None:
    for name, selection, seconds in (
        ("operators", group("operators"), 130),
        ("daemons", group("daemons"), 160),
        ("two users", group("users"), 60),
        ("graph capture", group("capture"), 70),
        ("cpu", CPU_TESTS, 50),
    ):
        report.add(name, *run_tests(report, name, selection, seconds))
        report.keep_daemon_logs()


def judge_sanitizer(
    verdict: str, detail: str, daemon_logs: str, unlaunched: set[str]
) -> tuple[str, str]:
    """Passing tests are not enough: the tool must have watched, and every kernel must have run."""
    if "Device not supported" in daemon_logs:
        return NOT_RUN, "compute-sanitizer does not support this device"
    counts = re.findall(r"^=+ (?:ERROR|RACECHECK) SUMMARY: (\d+)", daemon_logs, re.M)
    if findings := sum(map(int, counts)):
        return FAILED, f"{findings} findings; see daemons.log"
    if verdict != PASSED:
        return verdict, detail
    if not counts:
        return FAILED, "compute-sanitizer reported on no daemon"
    if unlaunched:
        return NOT_RUN, f"no findings, but no test launched {', '.join(sorted(unlaunched))}"
    return PASSED, f"no findings in any kernel; {detail}"


def sanitize(report: Report, tool: str, selection: Sequence[str], seconds: float) -> None:
    log = report.scratch / f"{tool}.kernels"
    env = {"FEEDLINE_KERNEL_LOG": str(log)}
    if tool == "memcheck":
        env["FEEDLINE_EXACT_GPU_BUFFERS"] = "1"
    if not report.rehearsal:
        env["FEEDLINE_TEST_WRAPPER"] = f"{SANITIZER} {TOOLS[tool]}"
    verdict, detail = run_tests(report, tool, selection, seconds, env)
    daemon_logs = report.keep_daemon_logs()
    kernels = kernel_log.kernels_in(GPU_DAEMON)
    unlaunched = kernels - kernel_log.launches(log).keys()
    detail += f"; {len(kernels - unlaunched)} of {len(kernels)} kernels launched"
    if not kernels:
        report.add(tool, FAILED, f"found no kernel's name in {GPU_DAEMON}")
    elif not report.rehearsal:
        report.add(tool, *judge_sanitizer(verdict, detail, daemon_logs, unlaunched))
    else:
        detail += f", not {', '.join(sorted(unlaunched))}" if unlaunched else ""
        report.add(tool, FAILED if verdict == FAILED else NOT_RUN, f"without the tool: {detail}")


def sanitizers(report: Report) -> None:
    deadline = time.monotonic() + 560
    for tool in TOOLS:
        if report.rehearsal and tool == "racecheck":
            report.add(tool, NOT_RUN, "without the tool, it would repeat the row above")
        elif report.rehearsal or shutil.which("compute-sanitizer"):
            # racecheck is the slower one, so it also gets the time that memcheck leaves.
            seconds = 270 if tool == "memcheck" else deadline - time.monotonic()
            sanitize(report, tool, group("sanitized"), seconds)
        else:
            report.add(tool, NOT_RUN, "compute-sanitizer is not installed")
