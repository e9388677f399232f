"""The rules for transforms that choose among others, which become conditionals."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from feedline import fn
from feedline._tracing import _branching
from feedline.data_node import DataNode
from feedline.torch._transforms import _arguments as read
from feedline.torch._transforms._image import Image, Unsupported
from feedline.torch._transforms._rules import compile_step, flatten, name_of, rule

_Branch: TypeAlias = Callable[[Image], Image]


def _kind(image: Image) -> tuple[object, ...]:
    return (image.channels, image.holder, image.dtype, image.scale, image.shift, image.is_converted)


def _either(chance: float, first: _Branch, second: _Branch, image: Image) -> Image:
    """Takes the first branch with that probability, and otherwise the second."""
    if chance in (0, 1):
        return (first if chance else second)(image)
    image = image.unmirrored()
    outcomes: list[Image | Unsupported] = []

    def trace(branch: _Branch) -> DataNode:
        # An exception must wait until the conditional is closed, so that the graph can go on.
        try:
            result = branch(image).unmirrored()
        except Unsupported as refusal:
            outcomes.append(refusal)
            return image.node
        outcomes.append(result)
        return result.node

    coin = fn.random.coin_flip(probability=chance)
    merged = _branching.choose(coin, lambda: trace(first), lambda: trace(second))
    results = []
    for outcome in outcomes:
        if isinstance(outcome, Unsupported):
            raise outcome
        results.append(outcome)
    if _kind(results[0]) != _kind(results[1]):
        raise Unsupported("the kind of its result depends on its draw")
    return results[0].but(node=merged)


def sometimes(chance: float, branch: _Branch, image: Image) -> Image:
    return _either(chance, branch, lambda unchanged: unchanged, image)


def _in_turn(transforms: Sequence[object], image: Image) -> Image:
    for step in [step for transform in transforms for step in flatten(transform)]:
        try:
            image = compile_step(step, image)
        except Unsupported as refusal:
            raise Unsupported(
                f"it holds {name_of(step)}, which cannot be compiled ({refusal})"
            ) from None
    return image


def _one_of(options: Sequence[tuple[float, object]], image: Image) -> Image:
    """Chooses by weight. It halves the options, so that conditionals nest only a few deep."""
    if len(options) == 1:
        return _in_turn([options[0][1]], image)
    halves = options[: len(options) // 2], options[len(options) // 2 :]
    first, second = (sum(weight for weight, _ in half) for half in halves)
    take_first, take_second = (functools.partial(_one_of, half) for half in halves)
    return _either(first / (first + second), take_first, take_second, image)


@rule("RandomApply")
def _random_apply(transform: Any, image: Image) -> Image:
    branch = functools.partial(_in_turn, list(transform.transforms))
    return sometimes(read.probability(transform.p), branch, image)


@rule("RandomChoice")
def _random_choice(transform: Any, image: Image) -> Image:
    count = len(transform.transforms)
    given = read.items("p", [1] * count if transform.p is None else transform.p, [count])
    weights = [read.number("p", weight, 0) for weight in given]
    if not any(weights):
        raise read.refuse("p", transform.p)
    options = zip(weights, transform.transforms, strict=True)
    return _one_of([option for option in options if option[0] > 0], image)
