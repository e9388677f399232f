"""What is in force while a pipeline is being defined: its names, and the branch being traced."""

from __future__ import annotations

import contextvars
import itertools
import os
import sys
from typing import Any

from feedline._tracing._operators import Operator, Output

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def callers_line() -> str:
    """The innermost line outside this package."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Fork:
    """A predicate inside a branch, and the two branches that it opens."""

    def __init__(self, parent: Branch, predicate: Output) -> None:
        self.parent = parent
        self.predicate = predicate
        self.line = callers_line()
        self.sides = {True: Branch(self, True), False: Branch(self, False)}
        self.splits: dict[Output, Operator] = {}  # By the node split.


class Branch:
    """The samples for which some conditions hold."""

    def __init__(self, fork: Fork | None = None, side: bool = True) -> None:
        self.fork = fork
        self.side = side
        # Nodes of the parent branch, as they are here.
        self.entered: dict[Output, Output] = {}


ROOT = Branch()


class Scope:
    """One pipeline's. It does not refer to the pipeline, and no node refers to it."""

    def __init__(
        self, label: str, tag: str = "", *, conditionals: bool = False, address: str | None = None
    ) -> None:
        self.label = label
        self.address = address
        self.conditionals = conditionals
        self.preserved: list[Operator] = []
        self.branch = ROOT
        self.forks: dict[tuple[Branch, Output], Fork] = {}
        # For each branch being traced, the items and attributes assigned in it, and old values.
        self.journals: list[dict[Any, object]] = []
        # Objects changed in ways that cannot be undone: in each such branch, and in ended ones.
        self.changed: list[dict[int, tuple[object, str]]] = []
        self.spoiled: dict[int, tuple[object, str]] = {}
        self._tag = tag
        self._numbers = itertools.count()

    def next_name(self, kind: str) -> str:
        return f"__{kind}_{self._tag}{next(self._numbers)}"


DETACHED = Scope("no pipeline", "detached_")
current: contextvars.ContextVar[Scope] = contextvars.ContextVar("scope", default=DETACHED)
