"""Writes feedline.fn and the operator reference from the daemon's schemas."""

import argparse
import json
import shutil
import subprocess
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

MODULE_HEADER = '''"""Operators. Generated from the daemon's schemas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from feedline import _graph, _plugins, _readers, types
from feedline._graph import Input
from feedline.data_node import DataNode
from feedline.tfrecord import Feature
'''

# Type checkers do not see it, or they would accept any name.
MODULE_FOOTER = """

if not TYPE_CHECKING:

    def __getattr__(name):
        return _plugins.find({prefix!r}, name)
"""

OLD_NAMES = {
    "audio_decoder": "decoders.audio",
    "coco_reader": "readers.coco",
    "coin_flip": "random.coin_flip",
    "file_reader": "readers.file",
    "image_decoder": "decoders.image",
    "image_decoder_crop": "decoders.image_crop",
    "image_decoder_random_crop": "decoders.image_random_crop",
    "image_decoder_slice": "decoders.image_slice",
    "normal_distribution": "random.normal",
    "numpy_reader": "readers.numpy",
    "tfrecord_reader": "readers.tfrecord",
    "transform_translation": "transforms.translation",
    "uniform": "random.uniform",
}
# The starts of the names that fn.experimental has too, and the defaults that differ there.
EXPERIMENTAL = ("decoders.image", "equalize", "filter", "peek_image_shape")
EXPERIMENTAL_DEFAULTS = {"adjust_orientation": True, "image_type": "RGB"}

HAND_WRITTEN = {
    "external_source": "from feedline._sources import external_source as external_source"
}

# What _readers.py takes beyond the schema's type.
READERS_TAKE = {
    "class_map": "Mapping[str, int]",
    "features": "Mapping[str, Feature]",
    "labels": "Sequence[Sequence[float]]",
}

REFERENCE_HEADER = """# Operators

Generated from the schemas by `scripts/format`. In Python an operator is `fn.NAME`; C++ and specs
use the name itself. Each also takes `name` and `device`. Without `device`, an operator runs on the
GPU if an input is there. An argument marked *per sample* may be the output of a CPU operator.
*By copying* means that it runs on the CPU, between copies from and to the GPU.
In `fn.experimental`, `adjust_orientation` is on by default.
[graphs.md](graphs.md#batch-operators) explains batch operators.
"""


def devices(op: Schema) -> list[str]:
    own = [device.removeprefix("DEVICE_").lower() for device in op["devices"]]
    return own + ["gpu"] * op["gpu_by_copying"]


def annotation(arg: Schema) -> str:
    kind: str = arg["type"]
    if kind.startswith("DALI"):
        kind = f"types.{kind} | str"
    elif arg["choices"]:
        kind = f"Literal{arg['choices']}"
    elif kind == "str":
        kind = "str | PathLike[str]"
    if arg["is_list"]:
        kind = f"{kind} | Sequence[{kind}]" + (" | _graph.Array" if "str" not in kind else "")
    return kind + (" | DataNode" if arg["per_sample"] else "")


def python_default(arg: Schema, defaults: Mapping[str, object]) -> str:
    """None leaves the default to the daemon. Only the client can keep an operator, though."""
    if arg["name"] in defaults:
        return f" | None = {defaults[arg['name']]!r}"
    if arg["name"] == "preserve" and arg["default_text"] == "true":
        return " = True"
    return "" if arg["required"] else " | None = None"


def argument_doc(arg: Schema) -> str:
    default = f" Default: {arg['default_text']}." if arg["default_text"] else ""
    return f"{arg['name']}: {arg['doc']}{default}"


def function(op: Schema, defaults: Mapping[str, object]) -> str:
    args = op["arguments"]
    is_reader = op["name"].startswith("readers.")
    more = {name: f" | {kind}" for name, kind in READERS_TAKE.items() if is_reader}
    parameters = [
        "*inputs: Input",
        *(
            f"{a['name']}: {annotation(a)}{more.get(a['name'], '')}" + python_default(a, defaults)
            for a in args
        ),
        f"device: Literal{devices(op)} | str | None = None",
        "name: str | None = None",
        # Type checkers refuse any other keyword. At run time the verifier suggests a spelling.
        "**unknown: NoReturn",
    ]
    doc = [textwrap.fill(op["doc"], 96), ""] + [
        textwrap.fill(argument_doc(a), 96, subsequent_indent="    ")
        for a in args
        if not a["ignored"]
    ]
    count = op["outputs"]
    returns = {0: "Any", 1: "DataNode"}.get(count, f"tuple[{', '.join(['DataNode'] * count)}]")
    body = [
        '"""' + "\n".join(doc) + '\n"""',
        "arguments: dict[str, Any] = {"
        + ", ".join(f"{a['name']!r}: {a['name']}" for a in args)
        + "}",
        f"result: {returns} = {'_readers' if is_reader else '_graph'}.call(",
        f"    {op['name']!r}, inputs, arguments | unknown, device, name, outputs={count}",
        ")",
        "return result",
    ]
    return (
        f"def {op['name'].rpartition('.')[2]}(\n"
        + "".join(f"    {parameter},\n" for parameter in parameters)
        + f") -> {returns}:\n"
        + textwrap.indent("\n".join(body), "    ")
    )


def write_functions(operators: list[Schema], folder: Path) -> None:
    modules: dict[str, list[str]] = defaultdict(list)
    for op in operators:
        family = op["name"].rpartition(".")[0]
        modules[family].append(HAND_WRITTEN.get(op["name"]) or function(op, {}))
        if op["name"].startswith(EXPERIMENTAL):
            twin = function(op, EXPERIMENTAL_DEFAULTS)
            modules[f"experimental.{family}".rstrip(".")].append(twin)
    modules[""].append("\n".join(f"{old} = {new}" for old, new in OLD_NAMES.items()))
    shutil.rmtree(folder, ignore_errors=True)
    for module, functions in modules.items():
        package = f"feedline.fn.{module}".rstrip(".")
        imports = "".join(
            f"from {package} import {child} as {child}\n"
            for parent, _, child in (name.rpartition(".") for name in modules)
            if child and parent == module
        )
        text = MODULE_HEADER + imports + "".join(f"\n\n{source}\n" for source in functions)
        path = folder.joinpath(*module.split("."), "__init__.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + MODULE_FOOTER.format(prefix=f"{module}.".lstrip(".")))


def reference_row(arg: Schema) -> str:
    is_dtype = arg["type"] == "DALIDataType"
    kind = "dtype" if is_dtype else ", ".join(arg["choices"]) or arg["type"]
    kind += " list" * arg["is_list"] + ", *per sample*" * arg["per_sample"]
    default = "required" if arg["required"] else arg["default_text"] and f"`{arg['default_text']}`"
    return f"| `{arg['name']}` | {kind} | {default} | {arg['doc']} |"


def reference(operators: list[Schema]) -> str:
    lines = [REFERENCE_HEADER]
    functions = [op for op in operators if op["name"].startswith("math.")]
    for op in operators:
        if op in functions:
            continue
        args = op["arguments"]
        where = ", ".join(devices(op)) + " by copying" * op["gpu_by_copying"]
        names = [old for old, new in OLD_NAMES.items() if new == op["name"]]
        names += [f"experimental.{op['name']}"] * op["name"].startswith(EXPERIMENTAL)
        also = f" Also in Python: {', '.join(f'`{name}`' for name in names)}." * bool(names)
        lines += [f"## {op['name']}", "", f"{op['doc']} Devices: {where}.{also}", ""]
        lines += ["| Argument | Type | Default | Meaning |", "|---|---|---|---|"]
        lines += [reference_row(arg) for arg in args if not arg["ignored"]]
        ignored = ", ".join(f"`{arg['name']}`" for arg in args if arg["ignored"])
        lines += ["", f"Accepted without effect: {ignored}.", ""]
    lines += ["## math.*", "", "See [graphs.md](graphs.md#arithmetic). Devices: cpu, gpu.", ""]
    lines += ["| Operator | Result for inputs `a`, `b`, `c` |", "|---|---|"]
    lines += [f"| `{op['name']}` | {op['doc']} |" for op in functions]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("feedlined")
    parser.add_argument("--functions", type=Path, metavar="FOLDER")
    parser.add_argument("--reference", type=Path, metavar="FILE")
    options = parser.parse_args()
    printed = subprocess.check_output([options.feedlined, "--print-schemas"])
    operators = json.loads(printed)["operators"]
    if options.functions:
        write_functions(operators, options.functions)
    if options.reference:
        options.reference.write_text(reference(operators))


if __name__ == "__main__":
    main()
