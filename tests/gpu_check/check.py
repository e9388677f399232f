"""Tests and times the GPU path on a real card. See docs/developers/gpu-check.md."""

import argparse
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path

import check_setup
import check_speed
import check_tests
from check_report import FAILED, REHEARSAL, Report

from harness import BUILD, EMULATOR

# Each part's limits add up to under 10 minutes, as do those of the first two together.
PARTS: dict[str, Callable[[Report, Path], None]] = {
    "setup": check_setup.setup,
    "tests": lambda report, _: check_tests.tests(report),
    "sanitizers": lambda report, _: check_tests.sanitizers(report),
    "speed": check_speed.speed,
    "training": check_speed.training,
}


def find_images(report: Report) -> Path:
    """The bundle's, or else synthetic ones."""
    if (BUILD / "images").is_dir():
        return BUILD / "images"
    folder, count = report.scratch / "images", 4 if report.rehearsal else 128
    report.run([sys.executable, "examples/make_pictures.py", folder, "--count", count], 60)
    report.say(f"The images are {count} synthetic ones.")
    return folder


def run(report: Report, parts: list[str]) -> int:
    commit = BUILD / "commit"
    report.say(REHEARSAL if report.rehearsal else f"Built from {commit.read_text().strip()}.")
    os.environ["FEEDLINE_TEST_LOGS"] = str(report.daemon_logs)
    report.part = parts[0]
    images = find_images(report)
    for part in parts:
        report.part = part
        try:
            PARTS[part](report, images)
        except Exception as error:
            traceback.print_exc()
            report.add(part, FAILED, repr(error)[:200])
        finally:
            report.keep_daemon_logs()
    return report.finish(parts)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__, allow_abbrev=False)
    parser.add_argument("logs", nargs="?", type=Path, help="a folder; by default a new one")
    parser.add_argument("--parts", default=",".join(PARTS), help="by default %(default)s")
    parser.add_argument("--rehearse", action="store_true", help="with the emulator for a GPU")
    options = parser.parse_args()
    parts = options.parts.split(",")
    if unknown := set(parts) - PARTS.keys():
        parser.error(f"there is no part {', '.join(sorted(unknown))}; there are {', '.join(PARTS)}")
    if options.rehearse and not EMULATOR.exists():
        parser.error("a rehearsal needs the emulator: run scripts/build with the CUDA 13 toolkit")
    logs = (options.logs or Path(tempfile.mkdtemp(prefix="gpu-check-"))).absolute()
    logs.mkdir(parents=True, exist_ok=True)
    # So that a run that is stopped still ends its commands and keeps the daemons' logs.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        sys.exit(run(Report(logs, Path(scratch), options.rehearse), parts))


if __name__ == "__main__":
    main()
