"""Finds the rule that compiles a transform, if the transform is exactly what the rule is for."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from feedline.torch._transforms._form import Holder
from feedline.torch._transforms._image import Image, Unsupported

Rule: TypeAlias = Callable[[Any, Image], Image]

# These are the modules that have the classes. None of them is imported here.
V1 = "torchvision.transforms"
V2 = "torchvision.transforms.v2"
TIMM = "timm.data.transforms"
TIMM_ERASING = "timm.data.random_erasing"
TIMM_POLICIES = "timm.data.auto_augment"
TORCH = "torch.nn"

_LIBRARIES = ("torch", "torchvision", "timm")
_METHODS = ("__call__", "forward", "transform", "make_params", "get_params")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_SEQUENCES = ((V1, "Compose"), (V2, "Compose"), (TORCH, "Sequential"))
_rules: dict[tuple[str, str], Rule] = {}


def rule(name: str, *modules: str) -> Callable[[Rule], Rule]:
    """Registers a rule for the class of that name in each module, by default torchvision's two."""

    def register(function: Rule) -> Rule:
        _rules.update({(module, name): function for module in modules or (V1, V2)})
        return function

    return register


def is_from(thing: object, module: str, name: str) -> bool:
    """Returns whether `thing` is the library's own class or function of that name."""
    is_there = thing is getattr(sys.modules.get(module), name, None)
    return is_there and str(getattr(thing, "__module__", "")).startswith(module)


def is_v2(transform: object) -> bool:
    return type(transform).__module__.startswith(V2)


def name_of(transform: object) -> str:
    return str(getattr(transform, "__name__", type(transform).__name__))


def check_unaltered(transform: object) -> None:
    """Raises Unsupported if an instance of a library's class may not act as the library wrote."""
    kind = type(transform)
    for name in vars(transform):
        if callable(getattr(kind, name, None)):
            raise Unsupported(f"its method {name} has been replaced")
    for name in _METHODS:
        method = getattr(kind, name, None)
        if method and str(getattr(method, "__module__", "")).partition(".")[0] not in _LIBRARIES:
            raise Unsupported(f"its method {name} has been replaced")
    modules = sys.modules.get("torch.nn.modules.module")
    if hasattr(transform, _HOOKS[0]) and any(
        getattr(transform, name) or getattr(modules, f"_global{name}") for name in _HOOKS
    ):
        raise Unsupported("it has hooks")


def flatten(transform: Any) -> list[Any]:
    """Returns the steps of a transform, however deeply they are nested in `Compose`."""
    if not any(is_from(type(transform), *sequence) for sequence in _SEQUENCES):
        return [transform]
    try:
        check_unaltered(transform)
    except Unsupported:
        return [transform]
    return [step for part in getattr(transform, "transforms", transform) for step in flatten(part)]


def compile_step(transform: object, image: Image) -> Image:
    """Returns the value after one step of `flatten`, or raises Unsupported.

    The operators that a failed step leaves behind feed no output, so they never reach the daemon.
    """
    kind = type(transform)
    known = [key for key in (*_rules, *_SEQUENCES) if is_from(kind, *key)]
    if not known:
        raise Unsupported("it is not a class that Feedline knows")
    check_unaltered(transform)
    # Older transforms keep a tv_tensors.Image or make it a plain tensor, depending on their draws.
    takes_tv_images = is_v2(transform) or known[0][0] == TORCH
    image.require(image.holder is not Holder.TV_IMAGE or takes_tv_images)
    image.require(image.holder is not Holder.NUMPY)
    try:
        return _rules[known[0]](transform, image)
    except AttributeError as error:
        if not is_library_object(error.obj):
            raise
        raise Unsupported(f"this version of it has no attribute {error.name}") from None


def is_library_object(thing: object) -> bool:
    return type(thing).__module__.partition(".")[0] in _LIBRARIES
