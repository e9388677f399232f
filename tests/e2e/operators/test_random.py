import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import build, sample


def draws(define, count=64, **settings):
    return build(define, count, **settings).run()[0].as_array()


def test_distributions_have_their_moments():
    flips = draws(lambda: fn.random.coin_flip(probability=0.2), 20_000)
    assert (flips.dtype, set(flips)) == (np.int32, {0, 1})
    assert flips.mean() == pytest.approx(0.2, abs=0.012)
    uniform = draws(lambda: fn.random.uniform(range=[2, 5], shape=[500]))
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 1]), [2, 2.75, 5], atol=0.03)
    chosen = draws(lambda: fn.random.uniform(values=[1, 5, 9], shape=[500], dtype=types.INT8))
    np.testing.assert_allclose([np.mean(chosen == v) for v in (1, 5, 9)], 1 / 3, atol=0.012)
    normal = draws(lambda: fn.random.normal(mean=3, stddev=2, shape=[500]))
    np.testing.assert_allclose(np.quantile(normal, [0.1587, 0.5, 0.9772]), [1, 3, 7], atol=0.12)


def test_uniform_never_rounds_up_to_the_end_of_its_range():
    assert draws(lambda: fn.random.uniform(range=[2**23, 2**23 + 2])).max() < 2**23 + 2


def test_shape_comes_from_an_input_or_another_operator():
    assert sample(lambda: fn.random.normal(np.zeros((2, 5), np.uint8))).shape == (2, 5)

    def define():
        shape = fn.random.uniform(values=[0, 1, 4], shape=[2], dtype=types.INT32)
        return fn.random.normal(shape=shape), shape

    noise, shapes = build(define, 16).run()
    assert noise.shape() == [tuple(shape) for shape in shapes]


def test_draws_depend_on_seeds_and_type_but_not_on_names_or_other_operators():
    def crowded():
        fn.random.uniform()  # Unused.
        other = fn.random.normal()
        return fn.random.uniform(name="renamed"), other

    plain = draws(fn.random.uniform)
    np.testing.assert_array_equal(draws(crowded), plain)
    np.testing.assert_array_equal(draws(fn.random.uniform, seed=0), plain)
    assert not np.any(draws(fn.random.uniform, seed=1) == plain)


def test_two_operators_draw_alike_only_with_equal_seeds():
    a, b, c, d = build(
        lambda: tuple(fn.random.uniform(seed=s) for s in (None, None, 4, 4)), 8
    ).run()
    assert not np.any(a.as_array() == b.as_array())
    np.testing.assert_array_equal(c, d)


def test_a_pipeline_without_a_reader_is_endless():
    pipe = build(fn.random.uniform, 4)
    stream = np.concatenate([pipe.run()[0].as_array() for _ in range(16)])
    np.testing.assert_array_equal(stream, draws(fn.random.uniform))
    with pytest.raises(TypeError, match="no reader"):
        len(pipe)


@pytest.mark.parametrize(
    ("value", "arguments", "expected"),
    [
        (3, {}, np.int32(3)),
        (True, {}, np.True_),
        ([[0.5], [1]], {}, np.float32([[0.5], [1]])),
        (2**40 + 1, {}, np.int64(2**40 + 1)),
        (0.1, {"dtype": types.FLOAT64}, np.float64(0.1)),
        (np.uint8(7), {"shape": [2, 3]}, np.full((2, 3), 7, np.uint8)),
        (np.float16([np.inf, 1]), {}, np.float16([np.inf, 1])),
        ([], {}, np.float32([])),
    ],
)
def test_constants_lose_nothing(value, arguments, expected):
    result = sample(lambda: types.Constant(value, **arguments))
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: types.Constant(300, types.UINT8), "300 does not fit in uint8"),
        (lambda: types.Constant([1, 2], shape=[3]), "does not hold 2 values"),
        (lambda: types.Constant([1, 2], layout="HW"), "a letter for each axis"),
        (lambda: types.Constant(1, shape=[2**30] * 3), "too large"),
        (lambda: fn.random.uniform(range=[2, 1]), "lower bound"),
        (lambda: fn.random.uniform(values=[]), "1 or more"),
        (lambda: fn.random.normal(shape=[-1]), "must be from 0"),
    ],
)
def test_a_bad_argument_is_explained(define, message):
    with pytest.raises(feedline.Error, match=message):
        sample(define)
