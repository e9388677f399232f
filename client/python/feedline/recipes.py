"""MixUp, CutMix and random erasing. DALI has none of these. See docs/augmentation.md."""

from __future__ import annotations

from collections.abc import Sequence

from feedline import fn, math, types
from feedline._tracing import _seeds
from feedline.data_node import DataNode
from feedline.errors import GraphError


def _height_and_width(images: DataNode) -> DataNode:
    return fn.shapes(images, axis_names="HW", dtype=types.INT32).cpu()


def mixup_or_cutmix(
    images: DataNode,
    targets: DataNode,
    mixup_alpha: float = 0.8,
    cutmix_alpha: float = 1.0,
    switch_prob: float = 0.5,
    prob: float = 1.0,
    per_sample: bool = False,
    seed: int | None = None,
) -> tuple[DataNode, DataNode]:
    """Mixes each image, and its target, with another of its batch.

    images: Of one size, with a layout that has H and W.
    targets: Such as `fn.one_hot` gives; class numbers are refused. They come back as float32.
    mixup_alpha, cutmix_alpha: A sample keeps a share of itself that is drawn from Beta(a, a).
    switch_prob: The chance that it is CutMix.
    prob: The chance that it is either.
    per_sample: Draws for each sample, and not once for the batch.
    """
    for name, alpha in (("mixup_alpha", mixup_alpha), ("cutmix_alpha", cutmix_alpha)):
        if not alpha > 0:
            raise GraphError(f"{name} must be positive; switch_prob turns either off", "", name)

    def shared(draw: DataNode) -> DataNode:
        return draw if per_sample else fn.permute_batch(draw, indices=0)

    def chance(probability: float, purpose: str) -> DataNode:
        own_seed = _seeds.derive(seed, purpose)
        return shared(fn.random.coin_flip(probability=probability, seed=own_seed))

    cuts = chance(switch_prob, "switch")
    spread = cuts * float(cutmix_alpha) + (1 - cuts) * float(mixup_alpha)
    given = shared(fn.random.beta(alpha=spread, beta=spread, seed=_seeds.derive(seed, "share")))
    given *= chance(prob, "whether")

    # CutMix's window has that share of the area, until the edges clip it. MixUp's is everything.
    size = _height_and_width(images)
    place = fn.random.uniform(range=[0, 1], shape=[2], seed=_seeds.derive(seed, "place"))
    centre = math.floor(shared(place) * size)
    reach = math.floor((cuts * math.sqrt(given) / 2 + (1 - cuts)) * size)
    start, end = (
        fn.cast(math.clamp(edge, 0, size), dtype=types.INT32)
        for edge in (centre - reach, centre + reach)
    )
    covered = (end - start) / math.max(size, 1)
    given_inside = cuts + (1 - cuts) * given

    partner = fn.batch_permutation(no_fixed_points=True, seed=_seeds.derive(seed, "partner"))
    return (
        fn.mix_batch(images, indices=partner, weight=1 - given_inside, start=start, end=end),
        fn.mix_batch(
            targets,
            are_targets=True,
            indices=partner,
            weight=1 - given_inside * covered[0] * covered[1],
        ),
    )


def mixup(
    images: DataNode, targets: DataNode, alpha: float = 1.0, seed: int | None = None
) -> tuple[DataNode, DataNode]:
    """Zhang et al., 2018: a blend of two images."""
    return mixup_or_cutmix(images, targets, mixup_alpha=alpha, switch_prob=0, seed=seed)


def cutmix(
    images: DataNode, targets: DataNode, alpha: float = 1.0, seed: int | None = None
) -> tuple[DataNode, DataNode]:
    """Yun et al., 2019: a window of one image in another."""
    return mixup_or_cutmix(images, targets, cutmix_alpha=alpha, switch_prob=1, seed=seed)


def random_erasing(
    images: DataNode,
    probability: float = 0.5,
    area: Sequence[float] = (0.02, 0.33),
    aspect_ratio: Sequence[float] = (0.3, 3.3),
    fill_value: float | Sequence[float] | DataNode = 0,
    seed: int | None = None,
) -> DataNode:
    """Zhong et al., 2020: fills a random window, with one value or one for each channel."""
    anchor, shape = fn.random_crop_generator(
        _height_and_width(images),
        random_area=area,
        random_aspect_ratio=aspect_ratio,
        num_attempts=100,
        seed=_seeds.derive(seed, "window"),
    )
    shape *= fn.random.coin_flip(probability=probability, seed=_seeds.derive(seed, "whether"))
    return fn.erase(images, anchor=anchor, shape=shape, axis_names="HW", fill_value=fill_value)
