#!python
"""Runs the program of this script's name, which the wheel keeps beside its libraries."""

import os
import signal
import sys
from importlib import import_module

folder = next(iter(import_module("feedline_programs").__path__))
program = os.path.join(folder, "bin", os.path.basename(os.path.realpath(__file__)))
# Python ignores these signals, and the program would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
# `feedline run FILE.py:FUNCTION` needs an interpreter that has the package.
os.environ.setdefault("FEEDLINE_INTERPRETER", sys.executable)
os.execv(program, [program, *sys.argv[1:]])
