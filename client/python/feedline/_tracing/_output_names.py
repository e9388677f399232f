"""The names that a pipeline's outputs have if its definition returns a dict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from feedline.errors import GraphError


def split(outputs: Sequence[Any]) -> tuple[list[str], list[Any]]:
    """Returns the names and the outputs. There are names only if `outputs` is a single dict."""
    if not any(isinstance(output, Mapping) for output in outputs):
        return [], list(outputs)
    if len(outputs) > 1:
        raise GraphError("a dict of outputs must be the only output; put the others into it")
    (named,) = outputs
    if not named:
        raise GraphError("the dict of outputs is empty")
    for name in named:
        if not isinstance(name, str) or name.encode(errors="replace").decode() != name:
            raise GraphError(f"the name of an output must be text, got {name!r:.200}")
    return list(named), list(named.values())


def check_renaming(own: Sequence[str], given: Sequence[str], argument: str) -> None:
    """Refuses new names that would give one output the name of another, since they go by place."""
    for old, new in zip(own, given, strict=False):
        if new != old and new in own:
            raise GraphError(
                f"{argument} would call the output {old!r} {new!r}, which is another output's "
                f"name; it goes by the order of the pipeline's outputs, which is {list(own)}"
            )
