"""Elementwise functions of nodes and numbers. `fn.math` also has those behind + - * / and %."""

from feedline.fn.math import (
    abs,
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cbrt,
    ceil,
    clamp,
    cos,
    cosh,
    exp,
    fabs,
    floor,
    fpow,
    log,
    log2,
    log10,
    max,
    min,
    pow,
    rsqrt,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)  # fmt: skip

__all__ = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "clamp",
    "cos", "cosh", "exp", "fabs", "floor", "fpow", "log", "log2", "log10", "max", "min", "pow",
    "rsqrt", "sin", "sinh", "sqrt", "tan", "tanh",
]  # fmt: skip
