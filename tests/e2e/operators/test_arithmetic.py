"""Arithmetic and indexing against numpy, on the CPU and the GPU."""

import itertools
import operator
import random

import numpy as np
import pytest

import feedline
from feedline import fn, math, newaxis, types
from harness import build, sample

# These are the types that DALI and numpy both have.
DTYPES = [types.to_numpy_type(dtype) for dtype in types.DALIDataType if dtype != types.BFLOAT16]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
BITWISE = [operator.and_, operator.or_, operator.xor]
SHIFTS = [operator.lshift, operator.rshift]
NUMERIC = [operator.add, operator.sub, operator.floordiv, operator.mod, operator.pow]
BINARY = [
    *COMPARISONS,
    *BITWISE,
    *SHIFTS,
    *NUMERIC,
    operator.mul,
    operator.truediv,
    math.min,
    math.max,
]


def promote(a, b):
    """DALI's table, which is numpy's but for an integer with a float, and uint64 with a sign."""
    floats = [dtype for dtype in (a, b) if dtype.kind == "f"]
    if floats:
        return np.result_type(*floats)
    return np.dtype(np.int64) if np.result_type(a, b).kind == "f" else np.result_type(a, b)


def model(function, a, b):
    """numpy's result under our rules for types, or None where we refuse or are inexact."""
    dtype = promote(a.dtype, b.dtype)
    if function in COMPARISONS and dtype.kind != "f":
        return np.asarray(function(a.astype(object), b.astype(object)), bool)
    if function is operator.truediv and dtype.kind != "f":
        dtype = np.dtype(np.float32)
    if dtype.kind == "b" and function in NUMERIC + SHIFTS:
        return None
    if dtype.kind == "f" and function in [*BITWISE, *SHIFTS, operator.pow]:
        return None
    a, b = a.astype(dtype), b.astype(dtype)
    if function in (operator.floordiv, operator.mod) and dtype.kind != "f" and not b.all():
        return None
    if function is operator.pow:
        return np.where(b < 0, 0, np.power(a, np.maximum(b, 0))).astype(dtype)
    return np.asarray({math.min: np.minimum, math.max: np.maximum}.get(function, function)(a, b))


def random_array(generator, dtype, shape):
    count = int(np.prod(shape))
    if dtype.kind == "f":
        pool = [-7.5, -2, -0.3, 0.0, 0.7, 1, 3, 100.25, 6e4, np.inf, np.nan]
    elif dtype.kind == "b":
        pool = [False, True]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = [x for x in (low, -7, -1, 1, 2, 3, 7, 31, 64, 100, high - 1, high) if x >= low]
    return np.array(generator.choices(pool, k=count), dtype).reshape(shape)


def random_expression(generator, depth, full_shape, device, fed):
    """A node, and the array that it must equal."""
    while True:
        if depth == 0 or generator.random() < 0.15:
            shape = [generator.choice([1, n, n]) for n in full_shape][generator.randrange(4) :]
            array = random_array(generator, generator.choice(DTYPES), shape)
            if not shape and array < 2**62:
                return types.Constant(array[()]), array
            fed[name := f"leaf{len(fed)}"] = array
            return fn.external_source(name=name, device=generator.choice(["cpu", device])), array
        left, a = random_expression(generator, depth - 1, full_shape, device, fed)
        if generator.random() < 0.15:
            choices = {"b": [abs, operator.invert], "f": [abs, operator.neg]}
            unary = generator.choice(
                choices.get(a.dtype.kind, [abs, operator.neg, operator.invert])
            )
            return unary(left), np.asarray(unary(a))
        reused = generator.random() < 0.1
        right, b = (
            (left, a)
            if reused
            else random_expression(generator, depth - 1, full_shape, device, fed)
        )
        for function in generator.sample(BINARY, len(BINARY)):
            # numpy leaves open which zero the smaller of 0.0 and -0.0 is.
            if function in (math.min, math.max) and np.any((a == 0) & (b == 0)):
                continue
            if (expected := model(function, a, b)) is not None:
                return function(left, right), expected


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(8))
def test_random_expressions_agree_with_numpy(device, seed):
    generator = random.Random(seed)
    fed, nodes, expected = {}, [], []
    with feedline.Pipeline(1) as pipe:
        for _ in range(40):
            shape = generator.choice([(2, 3, 4), (3, 1, 5), (7, 50, 3), (2, 2, 600)])
            node, array = random_expression(generator, generator.randint(1, 4), shape, device, fed)
            nodes.append(node)
            expected.append(array)
        pipe.set_outputs(*nodes)
    for name in {op.name for op in pipe._message.operators} & fed.keys():
        pipe.feed_input(name, [fed[name]])
    for output, array in zip(pipe.run(), expected, strict=True):
        np.testing.assert_array_equal(output.as_cpu().at(0), array, strict=True)


def test_every_pair_of_types_promotes_as_in_dali():
    for a in DTYPES:
        ones = [
            types.Constant(np.ones(2, dtype), types.from_numpy_type(dtype))
            for dtype in [a, *DTYPES]
        ]
        outputs = build(lambda ones=ones: tuple(ones[0] * other for other in ones[1:])).run()
        assert [output.at(0).dtype for output in outputs] == [promote(a, b) for b in DTYPES]


def test_bfloat16_promotes_as_in_pytorch():
    others = [types.BOOL, types.INT64, types.BFLOAT16, types.FLOAT16, types.FLOAT, types.FLOAT64]

    def define():
        one = types.Constant(np.ones(2, np.uint8))
        return tuple(fn.cast(one, dtype=types.BFLOAT16) * fn.cast(one, dtype=t) for t in others)

    expected = [types.BFLOAT16] * 3 + [types.FLOAT] * 2 + [types.FLOAT64]
    assert [output.dtype for output in build(define).run()] == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (lambda x: x + x, np.uint8([144])),
        (lambda x: (x + x) // np.uint8(2), np.uint8([72])),  # It wraps before the next step.
        (lambda x: x + 100, np.int32([300])),
        (lambda x: 2**40 + x, np.int64([2**40 + 200])),
        (lambda x: x * 0.5, np.float32([100])),
        (lambda x: np.float64(0.1) * x, np.float64([0.1 * 200])),
        (lambda x: np.array([1.0, 2.0]) - x, np.float32([-199, -198])),
        (lambda x: [1, 2] << x // 100, np.int32([4, 8])),
        (lambda x: x * True, np.uint8([200])),
        (lambda x: 1 / (x - x), np.float32([np.inf])),
        (lambda x: -x, np.uint8([56])),
        (lambda x: -(2**31) // (x - 201), np.int32([-(2**31)])),
        (lambda x: (x > 0) ^ True, np.array([False])),
        (lambda x: math.clamp(x * 2, 0, 255.0), np.float32([255])),
    ],
)
def test_literals_and_wrapping(device, expression, expected):
    result = sample(lambda: expression(types.Constant(np.uint8([200]), device=device)))
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_math_functions_agree_with_numpy(device, dtype):
    x = np.array([-3, -0.5, 0, 0.25, 1, 2, 9]).astype(dtype)
    real = x.astype(np.float32) if dtype == np.int32 else x
    names = [name for name in math.__all__ if name not in ("abs", "clamp", "min", "max", "pow")]
    renamed = {"rsqrt": lambda a: 1 / np.sqrt(a), "fpow": np.power}

    def apply(function, name, a):
        return function(a, a[::-1]) if name in ("atan2", "fpow") else function(a)

    node = types.Constant(x, types.from_numpy_type(dtype), device=device)
    outputs = build(lambda: tuple(apply(getattr(math, name), name, node) for name in names)).run()
    for name, output in zip(names, outputs, strict=True):
        function = renamed.get(name) or getattr(np, name.replace("a", "arc", name[0] == "a"))
        result = output.as_cpu().at(0)
        assert result.dtype == real.dtype
        tolerance = 4 * np.finfo(real.dtype).eps
        np.testing.assert_allclose(result, apply(function, name, real), tolerance, err_msg=name)


def test_integer_division_by_zero_is_that_samples_error(device):
    def pipeline(**settings):
        pipe = build(lambda: 12 // fn.external_source(name="x", device=device) + 1, 3, **settings)
        pipe.feed_input("x", np.int32([[1, 2], [3, 0], [4, 6]]))
        return pipe

    with pytest.raises(feedline.BatchError, match=r"sample 1.*integer division by zero"):
        pipeline().run()
    with pytest.warns(feedline.SampleWarning):
        assert pipeline(on_error="skip").run()[0].as_cpu().as_array().tolist() == [[13, 7], [4, 3]]


def test_broadcasting_is_per_sample_and_keeps_the_layout(device):
    def define():
        return fn.external_source(name="x", layout="HC", device=device) * np.float32([1, 2, 3])

    pipe = build(define, 2)
    pipe.feed_input("x", [np.ones((2, 1)), np.ones((0, 3))])
    (result,) = pipe.run()
    assert (result.shape(), result.layout()) == ([(2, 3), (0, 3)], "HC")
    pipe.feed_input("x", [np.ones((2, 1)), np.ones((2, 2))])
    with pytest.raises(feedline.BatchError, match=r"sample 3.*\[2, 2\] and \[3\] do not broadcast"):
        pipe.run()


def test_a_chain_of_ten_thousand_builds_and_runs():
    def define():
        x = fn.random.coin_flip(probability=1)
        for _ in range(10_000):
            x = x + 1
        return x

    assert sample(define) == 10_001


def test_an_expression_may_have_more_inputs_than_one_pass_takes(device):
    def define():
        return sum(types.Constant([i, 1], device=device) for i in range(50))

    assert sample(define).tolist() == [1225, 50]


def test_every_slice_of_a_short_axis_agrees_with_python():
    bounds = [None, -7, -5, -1, 0, 1, 3, 5, 2**70]
    slices = [
        slice(*parts) for parts in itertools.product(bounds, bounds, [None, 2, -1, -3, 2**70])
    ]
    x = np.arange(5, dtype=np.int32)
    for start in range(0, len(slices), 60):
        chosen = slices[start : start + 60]
        outputs = build(lambda chosen=chosen: tuple(types.Constant(x)[s] for s in chosen)).run()
        assert [output.at(0).tolist() for output in outputs] == [x.tolist()[s] for s in chosen]


def test_random_indices_agree_with_numpy(device):
    generator = random.Random(1)
    x = np.arange(120, dtype=np.int16).reshape(2, 3, 4, 5)
    items = [0, -1, 1, None, slice(None), slice(1, None), slice(None, None, -1), slice(-1, 0, -2)]
    indices = []
    for _ in range(60):
        index = generator.choices(items, k=generator.randint(0, 4))
        if generator.random() < 0.5:
            index.insert(generator.randint(0, len(index)), ...)
        indices.append(tuple(index))

    def with_nodes(item):
        if isinstance(item, slice):
            return slice(*map(with_nodes, (item.start, item.stop, item.step)))
        return types.Constant(item) if isinstance(item, int) and generator.random() < 0.5 else item

    node = types.Constant(x, device=device)
    outputs = build(lambda: tuple(node[tuple(map(with_nodes, index))] for index in indices)).run()
    for output, index in zip(outputs, indices, strict=True):
        np.testing.assert_array_equal(output.as_cpu().at(0), np.asarray(x[index]), strict=True)


def test_indexing_tracks_the_layout():
    image = types.Constant(np.zeros((2, 3, 4)), layout="HWC")
    outputs = build(lambda: (image[0], image[..., 1, newaxis("X")], image[None], image[1:])).run()
    assert [output.layout() for output in outputs] == ["WC", "HWX", "", "HWC"]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (lambda x: (x > 0) + (x > 1), "not defined on bools"),
        (lambda x: x * 0.5 & 1, "needs integers, got float32"),
        (lambda x: x + np.zeros(4), "do not broadcast"),
        (lambda x: x + types.Constant([1, 2, 3], layout="H"), "layouts HW and H"),
        (lambda x: x + "one", "an operand of math.add"),
        (lambda x: x + 2**64, "an operand of math.add"),
        (lambda x: x[2], "index 2 is outside an axis of 2"),
        (lambda x: x[types.Constant(-3)], "index -3 is outside"),
        (lambda x: x[::0], "step cannot be zero"),
        (lambda x: x[0, 0, 0], "indexes 3 axes"),
        (lambda x: x[..., ...], "more than one ellipsis"),
        (lambda x: x[x > 0], "integer scalar"),
        (lambda x: x[[0, 1]], "an index is made of"),
        (lambda x: x[0.5], "an index is made of"),
        (lambda x: x[(None,) * 15], "over 16 axes"),
        (list, "cannot be unpacked"),
    ],
)
def test_mistakes_are_explained(expression, message):
    with pytest.raises(feedline.Error, match=message):
        sample(lambda: expression(types.Constant(np.ones((2, 3), np.int32), layout="HW")))
