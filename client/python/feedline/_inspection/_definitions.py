"""Makes the pipeline that a user names on the command line as FILE.py:FUNCTION."""

from __future__ import annotations

import ast
import copy
import difflib
import enum
import importlib.util
import inspect
import os
import pathlib
import re
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from feedline.errors import Error
from feedline.pipeline import Pipeline

_WORDS = {"true": True, "false": False, "none": None}
# This matches the annotations of text and of paths, whether or not they may also be None.
_TEXT_ANNOTATION = re.compile(r"((str|(pathlib\.)?Path|(os\.)?PathLike(\[str\])?|None)( \| )?)+")


def _import(path: str) -> ModuleType:
    """Imports the file as `python FILE` would run it, except that its name is not "__main__"."""
    path = os.path.abspath(path)
    name = os.path.basename(path).removesuffix(".py")
    if name in sys.modules:  # The file has the name of another module.
        name = f"_feedline_script_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, os.path.dirname(path))
    sys.argv = [path]
    spec.loader.exec_module(module)
    return module


def _convert(text: str, parameter: inspect.Parameter | None) -> object:
    """Reads the value of a --set by the parameter's annotation or default, or else as a literal."""
    default = None if parameter is None else parameter.default
    annotation = None if parameter is None else parameter.annotation
    if isinstance(default, enum.Enum):
        members = {name.lower(): member for name, member in type(default).__members__.items()}
        if text.lower() not in members:
            raise Error(f"expected one of {', '.join(members)}, got {text!r}")
        return members[text.lower()]
    if isinstance(default, os.PathLike):
        return pathlib.Path(text)
    written = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    written = re.sub(r"(?:typing\.)?Optional\[(.*)\]", r"\1", written)
    if annotation is not None and _TEXT_ANNOTATION.fullmatch(written):
        return text if "str" in written or "PathLike" in written else pathlib.Path(text)
    if isinstance(default, str):
        return text
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _call(function: Any, title: str, settings: Mapping[str, str], batch_size: int) -> object:
    parameters = inspect.signature(function).parameters
    arguments = {name: _convert(text, parameters.get(name)) for name, text in settings.items()}
    # What pipeline_def returns takes the pipeline's settings besides the definition's parameters.
    outer = inspect.signature(function, follow_wrapped=False).parameters.values()
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in outer)
    if batch_size and (takes_any or "batch_size" in parameters):
        arguments["batch_size"] = batch_size
    for name, parameter in parameters.items():
        is_single = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_single and parameter.default is parameter.empty and name not in arguments:
            raise Error(f"{title} needs its argument {name!r}; give it with --set {name}=VALUE")
    return function(**arguments)


def load(path: str, name: str, settings: Mapping[str, str], batch_size: int) -> Pipeline:
    """`name` is a pipeline, a loader around one, or a function or class that returns either."""
    names = vars(_import(path))
    if name not in names:
        close = difflib.get_close_matches(name, names, n=1)
        raise Error(f"{path} has no {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
    title, found = f"{path}:{name}", names[name]
    if callable(found):
        found = _call(found, title, settings, batch_size)
    elif settings:
        raise Error(f"{title} is not a function, so it has no parameters to --set")
    pipeline = found if isinstance(found, Pipeline) else getattr(found, "pipeline", None)
    if not isinstance(pipeline, Pipeline):
        raise Error(
            f"{title} gives an object of type {type(found).__name__}, not a pipeline; if it is a "
            "definition, put @pipeline_def on it"
        )
    if batch_size and pipeline.batch_size != batch_size:
        # The pipeline may have been built already, but a copy of it has not.
        pipeline = copy.copy(pipeline)
        pipeline._set("batch_size", batch_size)
    return pipeline
