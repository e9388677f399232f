"""The operators that see the whole batch, and the recipes built on them, on both devices."""

import numpy as np
import pytest

import feedline
from feedline import fn, recipes, types
from harness import assert_same, build, epoch, noise, run_batch

RAGGED = [noise(3, 9), noise(7, 2, seed=1), noise(0, 4)]
COUNT = 6
# Every pixel of image i is i.
PLAIN = [np.full((2, 30, 40), i, np.float32) for i in range(COUNT)]


@pytest.mark.parametrize(
    ("arguments", "shapes"),
    [
        ({}, [(7, 9)] * 3),
        ({"axes": [0], "align": 4}, [(8, 9), (8, 2), (8, 4)]),
        ({"shape": [5, -1]}, [(5, 9), (7, 9), (5, 9)]),
        ({"shape": [1, 1], "align": [2, 3]}, [(4, 9), (8, 3), (2, 6)]),
    ],
)
def test_padding_reaches_the_largest_sample(device, arguments, shapes):
    (results,) = run_batch(lambda x: fn.pad(x, fill_value=5, **arguments), RAGGED, device)
    for result, x, shape in zip(results, RAGGED, shapes, strict=True):
        assert_same(
            result, np.pad(x, [(0, n) for n in np.subtract(shape, x.shape)], constant_values=5)
        )


def test_rows_are_permuted(device):
    def define(x):
        rows = fn.batch_permutation(no_fixed_points=True)
        return rows, fn.permute_batch(x, indices=rows), fn.permute_batch(x, indices=[1, 1, 0])

    rows, shuffled, listed = run_batch(define, RAGGED, device)
    assert [int(row) for row in rows] in ([1, 2, 0], [2, 0, 1])
    for result, row in zip(shuffled + listed, [*rows, 1, 1, 0], strict=True):
        assert_same(result, RAGGED[row])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int16])
def test_a_window_is_mixed_with_the_partners(device, dtype):
    images = [noise(9, 50, 3, dtype=dtype, seed=i) for i in range(2)]

    def define(x):
        return fn.mix_batch(x, indices=[1, 0], weight=0.25, start=[2, -5], end=[7, 43])

    (results,) = run_batch(define, images, device, "HWC")
    for result, own, other in zip(results, images, images[::-1], strict=True):
        expected = own.astype(float)
        expected[2:7, :43] = (own * 0.25 + other * 0.75)[2:7, :43]
        np.testing.assert_allclose(result, expected, atol=0 if dtype is np.float32 else 0.5)


def mixed_batches(recipe, device="cpu", batches=30, **options):
    def define():
        images = fn.external_source(lambda: PLAIN, layout="CHW", device=device)
        labels = fn.external_source(lambda: np.arange(COUNT))
        return recipe(images, fn.one_hot(labels, num_classes=COUNT), **options)

    pipe = build(define, COUNT, seed=3)
    return [[np.array(x.as_cpu().as_array()) for x in pipe.run()] for _ in range(batches)]


@pytest.mark.parametrize("recipe", [recipes.mixup, recipes.cutmix, recipes.mixup_or_cutmix])
def test_a_target_says_how_much_of_each_image_is_there(device, recipe):
    shares = set()
    for images, targets in mixed_batches(recipe, device):
        np.testing.assert_allclose(targets.sum(1), 1, atol=1e-6)
        np.testing.assert_allclose(images.mean((1, 2, 3)), targets @ range(COUNT), atol=1e-4)
        (share,) = set(targets.diagonal().tolist())  # One draw for the batch.
        shares.add(share)
        if recipe is recipes.mixup:
            assert np.ptp(images, axis=(1, 2, 3)).max() == 0
        if recipe is recipes.cutmix:
            assert_same(images, images.round())
    assert len(shares) > 20


def test_mixing_follows_its_odds():
    def own_shares(**options):
        batches = mixed_batches(recipes.mixup_or_cutmix, batches=150, per_sample=True, **options)
        return np.concatenate([targets.diagonal() for _, targets in batches])

    assert np.mean(own_shares(prob=0.3, switch_prob=0, mixup_alpha=9) < 1) == pytest.approx(
        0.3, abs=0.05
    )
    # Beta(a, a) has the variance 1 / (8a + 4).
    assert own_shares(switch_prob=0, mixup_alpha=0.25).var() == pytest.approx(1 / 6, abs=0.015)


def test_random_erasing_fills_one_window_of_the_stated_area(device):
    def define(x):
        return recipes.random_erasing(x, 0.6, area=[0.1, 0.3], fill_value=[7, 8], seed=1)

    (results,) = run_batch(define, PLAIN[1:2] * 200, device, "CHW")
    windows = [x[0] == 7 for x in results if (x != 1).any()]
    assert 100 < len(windows) < 140
    for window in windows:
        assert 0.08 < window.mean() < 0.33
        assert window.sum() == window.any(0).sum() * window.any(1).sum()


def mixing_pipeline(root, **settings):
    def define():
        jpegs, labels = fn.readers.file(file_root=root, random_shuffle=True)
        images = fn.resize(fn.decoders.image(jpegs), size=[8, 8])
        return recipes.mixup_or_cutmix(images, fn.one_hot(labels, num_classes=3))

    return build(define, 7, **settings)


def test_mixing_resumes_exactly_in_another_daemon(dataset, new_daemon):
    first = mixing_pipeline(dataset)
    first.run()
    resumed = mixing_pipeline(
        dataset, checkpoint=first.checkpoint(), address=new_daemon("--threads", 1).address
    )
    for _ in range(5):  # The third has one sample.
        for a, b in zip(first.run(), resumed.run(), strict=True):
            assert_same(a.as_array(), b.as_array())


@pytest.mark.filterwarnings("ignore::feedline.SampleWarning")
@pytest.mark.parametrize(("on_error", "count"), [("skip", 21), ("replace", 22)])
def test_a_failed_sample_is_nobodys_partner(damaged_dataset, on_error, count):
    targets = epoch(mixing_pipeline(damaged_dataset, on_error=on_error), 1)
    np.testing.assert_allclose(np.sum(targets, 1), [1] * count, atol=1e-6)


@pytest.mark.filterwarnings("ignore::feedline.SampleWarning")
def test_a_sample_that_fails_after_padding_no_longer_widens_it(files, device):
    def define():
        label = fn.readers.file(files=files[:4])[1][0]
        padded = fn.pad(types.Constant([1, 2, 3], device=device)[:label])
        return padded + fn.slice(types.Constant([0, 0, 0]), start=label, shape=[1], axes=[0])

    results = epoch(build(define, 4, on_error="skip"))
    assert [x.tolist() for x in results] == [[0, 0], [1, 0], [1, 2]]


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda x: fn.permute_batch(x, indices=3), "no row 3 in a batch of 3"),
        (lambda x: fn.permute_batch(x, indices=[0, 1]), "2 values for a batch of 3"),
        (lambda x: fn.mix_batch(x, indices=1, weight=0.5), "resize or pad"),
        (
            lambda x: feedline.cond(fn.random.coin_flip(), lambda: fn.pad(x), lambda: x),
            "inside a conditional",
        ),
        (lambda x: recipes.mixup(x, x, alpha=0), "must be positive"),
    ],
)
def test_mistakes_are_explained(define, message):
    with pytest.raises(feedline.Error, match=message):
        run_batch(define, RAGGED)
