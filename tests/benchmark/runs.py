"""One timed run of one loader, in a process of its own."""

import json
import os
import re
import subprocess
from pathlib import Path

from harness import Daemon


def mebibytes(pid, file, key):
    return int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text())[1]) / 1024


def measure(name, python, arguments, scratch, daemon_env=None):
    daemon = Daemon(scratch, env=daemon_env) if name == "feedline" else None
    try:
        request = json.dumps([name, arguments, [daemon.process.pid] if daemon else []])
        env = os.environ | ({"FEEDLINE_ADDRESS": daemon.address} if daemon else {})
        command = [python, Path(__file__).with_name("measure.py"), request]
        result = json.loads(subprocess.check_output(command, env=env).splitlines()[-1])
        if daemon:
            result["peak_mib"] = mebibytes(daemon.process.pid, "status", "VmHWM")
            result["status"] = daemon.status()
        return result
    finally:
        if daemon:
            daemon.stop()
