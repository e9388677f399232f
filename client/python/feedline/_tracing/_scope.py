"""The state of a pipeline's definition: the names in use, and the branch being traced."""

from __future__ import annotations

import contextvars
import itertools
import os
import sys
from typing import Any

from feedline._tracing._operators import Operator, Output

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def callers_line() -> str:
    """Returns "FILE:LINE" for the innermost caller outside this package."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Fork:
    """A condition inside a branch, with the two branches that it opens."""

    def __init__(self, parent: Branch, predicate: Output) -> None:
        self.parent = parent
        self.predicate = predicate
        self.line = callers_line()
        self.sides = {True: Branch(self, True), False: Branch(self, False)}
        # This maps each output that enters either branch to the operator that splits it.
        self.splits: dict[Output, Operator] = {}


class Branch:
    """A part of the graph that runs only for the samples that meet the conditions around it."""

    def __init__(self, fork: Fork | None = None, side: bool = True) -> None:
        self.fork = fork
        self.side = side
        # This maps outputs of the parent branch to the outputs that stand for them in this one.
        self.entered: dict[Output, Output] = {}


ROOT = Branch()


class Scope:
    """The tracing state of one pipeline.

    It does not refer to the pipeline, and no node refers to it.
    """

    def __init__(
        self,
        label: str,
        tag: str = "",
        *,
        conditionals: bool = False,
        address: str | None = None,
        reconnect_timeout: float = 0,
    ) -> None:
        self.label = label
        self.address = address
        self.reconnect_timeout = reconnect_timeout
        self.conditionals = conditionals
        self.preserved: list[Operator] = []
        self.branch = ROOT
        self.forks: dict[tuple[Branch, Output], Fork] = {}
        # Each branch being traced has a journal, which maps the items and attributes that it has
        # assigned to their old values.
        self.journals: list[dict[Any, object]] = []
        # These hold the objects that were changed in ways that cannot be undone, by `id`. `changed`
        # has an entry for each branch being traced, and `spoiled` covers the branches that have
        # ended.
        self.changed: list[dict[int, tuple[object, str]]] = []
        self.spoiled: dict[int, tuple[object, str]] = {}
        self._tag = tag
        self._numbers = itertools.count()

    def next_name(self, kind: str) -> str:
        return f"__{kind}_{self._tag}{next(self._numbers)}"


DETACHED = Scope("no pipeline", "detached_")
current: contextvars.ContextVar[Scope] = contextvars.ContextVar("scope", default=DETACHED)
