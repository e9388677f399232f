"""The helpers that a function calls once _rewrite.py has rewritten it.

If no node is involved, each helper does exactly what the Python that it replaced did.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from feedline._tracing import _scope
from feedline._tracing._branching import (
    DEAD,
    MISSING,
    Trace,
    Tracked,
    choose,
    note_change,
    note_variable,
    use,
)
from feedline._tracing._graph import DataNode, Undefined
from feedline.errors import GraphError

# Rewritten code also reaches these imported helpers through this module.
__all__ = ["choose", "note_change", "note_variable", "use"]

Thunk: TypeAlias = Callable[[], Any]
Flag: TypeAlias = bool | DataNode


def _truth(value: Any) -> Flag:
    return value != 0 if isinstance(value, DataNode) else bool(value)


def both(left: Any, right: Thunk) -> Any:
    """Evaluates `left and right()`."""
    if isinstance(left, DataNode):
        return choose(left, lambda: _truth(right()), lambda: False)
    return left and right()


def either(left: Any, right: Thunk) -> Any:
    """Evaluates `left or right()`."""
    if isinstance(left, DataNode):
        return choose(left, lambda: True, lambda: _truth(right()))
    return left or right()


def negate(value: object) -> Any:
    return choose(value, lambda: False, lambda: True)


def chain(left: object, *links: tuple[Callable[[Any, Any], Any], Thunk]) -> Any:
    """Evaluates `a < b < c`. Each link is a comparison, and a function for its right-hand side."""
    compare, operand = links[0]
    right = operand()
    result = compare(left, right)
    return both(result, lambda: chain(right, *links[1:])) if links[1:] else result


def contains(key: Any, holder: Any) -> bool:
    """Evaluates `key in holder`. Raises GraphError if only one branch has set that key."""
    if isinstance(holder, dict) and _scope.current.get().forks and key in holder:
        use(holder[key])
    return key in holder


def track(owner: object, convert: Callable[[Any], Any]) -> Any:
    """Wraps the target of an assignment inside a branch, so that the assignment can be undone."""
    return Tracked(owner, convert) if _scope.current.get().journals else owner


class Flow:
    """Tracks the `return` and `continue` statements in one call of a rewritten function.

    A `return` or `continue` that only some samples take cannot really jump. It sets a flag here,
    which merges like any variable, and the code that follows runs in the flag's false branch.
    """

    def __init__(self) -> None:
        self._entry = self.branch()
        self.returned: Flag = False
        self.continued: Flag = False
        self.value: object = None

    @staticmethod
    def branch() -> _scope.Branch:
        return _scope.current.get().branch

    def can_return(self, value: object) -> bool:
        self.value = value
        self.returned = self.branch() is not self._entry
        return not self.returned

    def can_continue(self, loop: _scope.Branch) -> bool:
        self.continued = self.branch() is not loop
        return not self.continued

    def check_break(self, loop: _scope.Branch) -> None:
        if self.branch() is not loop:
            raise GraphError(
                f"`break` cannot depend on a node, nor follow a `return` or `continue` that "
                f"does ({_scope.callers_line()})"
            )

    def check_caught(self, at_try: _scope.Branch) -> None:
        if self.branch() is not at_try:
            raise GraphError(
                "an exception left a branch of a condition on a node, where it was raised once "
                f"while tracing and not for some samples ({_scope.callers_line()})"
            )

    def must_leave_loop(self, is_while: bool) -> bool:
        """Ends one iteration of a loop, and returns whether all samples have returned."""
        self.continued = False
        if is_while and isinstance(self.returned, DataNode):
            raise GraphError(
                f"`return` inside `while` cannot depend on a node ({_scope.callers_line()})"
            )
        return self.returned is True


_RETURNED, _CONTINUED, _VALUE = "`return`", "`continue`", "the returned value"


class If:
    """One run of an `if` statement. `variables` reads each name that its branches assign."""

    def __init__(
        self, flow: Flow, test: object, variables: dict[str, Thunk], outer: tuple[str, ...]
    ) -> None:
        self.traced = isinstance(test, DataNode)
        self.runs_true = self.traced or bool(test)
        self.runs_false = self.traced or not self.runs_true
        if isinstance(test, DataNode):
            self._flow = flow
            self._variables = variables
            self._outer = outer  # These names can still be read after a `return`.
            self._before = self._read()
            self._flow_before = (flow.returned, flow.continued, flow.value)
            self._trace = Trace(test)

    def switch(self) -> list[object]:
        """Ends the true branch. Returns the variables as they were before it."""
        self._true_flags = (self._flow.returned, self._flow.continued)
        self._trace.switch(self._results())
        self._flow.returned, self._flow.continued, self._flow.value = self._flow_before
        return self._assignable(self._before)

    def merge(self) -> list[object]:
        flow = self._flow
        false_flags = (flow.returned, flow.continued)
        merged = self._trace.merge(self._results())
        # Where just the true side jumped, the flag is the predicate, and what follows is simply
        # more of the false branch.
        flow.returned, flow.continued = (
            self._trace.predicate if a is True and b is False else merged[key]
            for key, a, b in zip(
                (_RETURNED, _CONTINUED), self._true_flags, false_flags, strict=True
            )
        )
        flow.value = merged[_VALUE]
        return self._assignable(merged)

    def _read(self) -> dict[str, object]:
        values = {}
        for name, read in self._variables.items():
            try:
                values[name] = read()
            except NameError:
                values[name] = MISSING
        return values

    def _results(self) -> dict[str, object]:
        flow = self._flow
        values = self._read()
        for name, value in values.items():
            if flow.returned is True and name not in self._outer:
                values[name] = DEAD
            elif isinstance(value, _Unset):
                values[name] = MISSING
        return values | {
            _RETURNED: _truth(flow.returned),
            _CONTINUED: _truth(flow.continued),
            _VALUE: DEAD if flow.returned is False else flow.value,
        }

    def _assignable(self, values: dict[str, object]) -> list[object]:
        return [
            _Unset(f"{name} is not set")
            if values[name] is MISSING or values[name] is DEAD
            else values[name]
            for name in self._variables
        ]


class _Unset(Undefined):
    """Takes the place of a variable that is not bound, since assignment cannot unbind it."""
