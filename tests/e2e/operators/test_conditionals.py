"""Conditions on nodes against the same code run on plain numbers, sample by sample."""

import collections
import functools
import linecache
import random
import sys
import types as python_types

import numpy as np
import pytest

import feedline
from feedline import fn, pipeline_def, types
from feedline.conditionals import convert
from feedline.v1 import graph_pb2
from harness import build

VALUES = np.arange(-4, 20, dtype=np.int32)


def traced(function):
    @pipeline_def(batch_size=len(VALUES), enable_conditionals=True)
    def define():
        return function(fn.external_source([VALUES]))

    return define()


def results(pipe):
    return list(zip(*(output.as_cpu().as_array().tolist() for output in pipe.run()), strict=True))


def assert_agrees(function):
    expected = [function(int(x)) for x in VALUES]
    assert [convert(function)(int(x)) for x in VALUES] == expected  # Plain Python stays plain.
    assert results(traced(function)) == [e if isinstance(e, tuple) else (e,) for e in expected]


def as_notebook_cell(source, name):
    """IPython keeps a cell's source only in linecache."""
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), namespace := {"__name__": "__main__"})
    return namespace["f"]


class RandomProgram:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def number(self, depth=2):
        atoms = ["x", "a", "b", "d['k']", "l[1]", "o.v", str(self.random.randint(0, 9))]
        if depth == 0 or self.random.random() < 0.3:
            return self.random.choice(atoms)
        form = self.random.choice(
            ["({} + {}) % 11", "({} * 3 - {}) % 7", "({} if {c} else {})", "g({}, {})"]
        )
        return form.format(
            self.number(depth - 1), self.number(depth - 1), c=self.condition(depth - 1)
        )

    def condition(self, depth=2):
        if depth == 0 or self.random.random() < 0.4:
            form = self.random.choice(
                ["{} > {}", "x % 3", "1 < {} < 8", "{} != {}", "True", "x > 9"]
            )
            return form.format(self.number(0), self.number(0))
        form = self.random.choice(["({} and {})", "({} or {})", "(not {})"])
        return form.format(self.condition(depth - 1), self.condition(depth - 1))

    def block(self, depth, in_loop=False):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.random()
            if depth > 0 and kind < 0.45:
                for head in ["if {}:", "elif {}:", "else:"][:: self.random.choice([1, 2, 3])]:
                    lines.append(head.format(self.condition()))
                    lines += ["    " + line for line in self.block(depth - 1, in_loop)]
            elif depth > 0 and kind < 0.55:
                lines.append("for _ in range(2):")
                lines += ["    " + line for line in self.block(depth - 1, True)]
            elif depth < 3 and kind > 0.85:
                jump = "continue" if in_loop and kind > 0.92 else f"return {self.number()}, d['k']"
                return [*lines, jump]
            else:
                target = self.random.choice(
                    ["a =", "b +=", "d['k'] =", "l[1] +=", "o.v =", "a = b ="]
                )
                lines.append(f"{target} {self.number()}")
        return lines

    def source(self):
        body = [
            "a, b, d, l, o = x, 1, {'k': 2}, [0, x], Box()",
            *self.block(3),
            "return a + b, l[1] + o.v",
        ]
        helpers = "class Box:\n    v = 5\n"
        helpers += "def g(p, q):\n    if p > q:\n        return p - q\n    return q\n"
        return helpers + "def f(x):\n" + "".join(f"    {line}\n" for line in body)


@pytest.mark.parametrize("seed", range(6))
def test_random_nests_of_conditions_agree_with_plain_python(seed):
    for case in range(25):
        source = RandomProgram(seed * 100 + case).source()
        try:
            assert_agrees(as_notebook_cell(source, f"<cell {seed} {case}>"))
        except Exception:
            print(source)
            raise


Point = collections.namedtuple("Point", "x y")


class Base:
    def step(self, x):
        return x + 1 if x % 2 else x


class Augment(Base):
    def __init__(self):
        self.__factor = 3

    def __call__(self, x):
        if x > 5:
            return super().step(x) * self.__factor
        return functools.partial(self.step, x)()


def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@logged
def set_item(target, x):
    if x > 10:
        target["new"] = x
        return
    target["new"] = -x


def containers(x):
    if x > 3:
        result = {"p": Point(x, 1), "l": [x + 1, (2, x)], "same": "text"}
    else:
        result = {}
        result.update(p=Point(0, x), l=[5, (x, x)], same="text")
        result["l"][0] = 6
    assert result["same"] == "text"
    return result["p"].x, result["p"].y, result["l"][0], *result["l"][1]


def callables(x):
    target = {}
    set_item(target, x)
    pick = [lambda v: 1 if v > 2 else 0, lambda w: 7 if w > 9 else w]
    return Augment()(x), target["new"], pick[0](x), pick[1](x)


def closures(x):
    total = 0

    def add(amount):
        nonlocal total
        if amount > 4:
            total += amount
            return
        total -= 1

    for extra in range(3):
        add(x + extra)
    return total, sum(x if x > i else 0 for i in range(3))


class Doubled:
    stored = 2

    @property
    def value(self):
        return self.stored

    @value.setter
    def value(self, number):
        self.stored = number * 2


def indirect_assignments(x):
    k, box, log, seen = 1, Doubled(), [], {}

    def helper():
        nonlocal k
        k = 5

    def leave():
        y = x
        try:
            if x > 9:
                y = x * 2
                return
        finally:
            seen["y"] = y

    if x > 2:
        helper()
        box.value = 5
        setattr(box, "other", x)  # noqa: B010
        log.append("true")
    else:
        scratch = np.zeros(2, np.int32)
        scratch[0] = 3
        box.other = int(scratch[0])
        log.append("false")
    leave()
    return k, box.value, box.other, seen["y"], *map(Base().step, [x])


def early_return_of_another_type(x):
    y = x
    if x > 7:
        y = x > 12
        return y * 100
    only_here = y + 1
    return only_here * 2


def short_circuits(x):
    # Division by zero would fail the batch, if a branch that is not taken were computed.
    return x != 0 and 12 // x > 2, x == 0 or 12 % x == 0, 100 // x if x else -1


def plain_control_flow(x):
    found = []
    for i in range(9):
        try:
            if i == 1:
                continue
            if (half := i // 2) > 2:
                break
        finally:
            found.append(i)
    else:
        return 0, 0
    while True:
        if x > 3:
            while True:
                return half, len(found)
        return len(found), x


@pytest.mark.parametrize(
    "function",
    [
        containers,
        callables,
        closures,
        indirect_assignments,
        early_return_of_another_type,
        short_circuits,
    ],
)
def test_python_as_people_write_it(function):
    if function is callables and sys.version_info < (3, 11):
        pytest.skip("Python 3.10 cannot tell apart two lambdas on one line")
    assert_agrees(function)


def test_conditions_on_plain_values_stay_plain():
    assert convert(plain_control_flow)(5) == plain_control_flow(5) == (3, 7)

    @pipeline_def(batch_size=1, enable_conditionals=True)
    def define(flag):
        if flag and "s":
            return fn.random.uniform()
        return fn.random.normal()

    operators = graph_pb2.Pipeline.FromString(define(False).serialize()).operators
    assert [op.type for op in operators] == ["random.normal"]


def test_a_node_is_split_once_for_each_condition():
    @pipeline_def(batch_size=1, enable_conditionals=True)
    def define():
        x, coin = fn.random.uniform(), fn.random.coin_flip()
        y = x * x + x if coin else -x
        return y, (x if coin else x * x)

    kinds = [op.type for op in graph_pb2.Pipeline.FromString(define().serialize()).operators]
    assert (kinds.count("conditional.split"), kinds.count("conditional.merge")) == (1, 2)


def test_images_branch_on_either_device(device, files):
    def steps(images, coin, other):
        if coin:
            images = fn.resize(images, size=[20, 30], interp_type="nearest")
            if other:
                return fn.flip(images.cpu())
        elif other:
            images = images[::2, 5:] // np.uint8(2)
        return fn.flip(images, vertical=other)

    @pipeline_def(batch_size=22, enable_conditionals=True)
    def define():
        images = fn.decoders.image(fn.readers.file(files=files)[0]).to(device)
        coin, other = fn.random.coin_flip(), fn.random.coin_flip()
        each = [steps(images, c, o).cpu() for c in (0, 1) for o in (0, 1)]
        return steps(images, coin, other), coin * 2 + other, *each

    merged, choices, *each = define().run()
    assert set(choices.as_array()) == {0, 1, 2, 3}
    for row, (image, choice) in enumerate(zip(merged.as_cpu(), choices, strict=True)):
        np.testing.assert_array_equal(image, each[choice].at(row))


def test_a_branch_that_no_sample_takes_computes_nothing(device):
    @pipeline_def(batch_size=4, enable_conditionals=True)
    def define():
        if fn.random.coin_flip(probability=0):
            return fn.random.normal(shape=[2**35]).to(device)[:1] * 2  # Beyond any memory limit.
        return types.Constant([0.5])

    assert results(define()) == [([0.5],)] * 4


def test_a_branch_does_not_change_a_samples_draws():
    def draws(probability):
        @pipeline_def(batch_size=32, enable_conditionals=True)
        def define():
            return fn.random.uniform() if fn.random.coin_flip(probability=probability) else 9.0

        return define().run()[0].as_array()

    some = draws(0.5)
    np.testing.assert_array_equal(some[some != 9], draws(1)[some != 9])


def test_cond_needs_neither_source_nor_flag():
    function = eval("lambda x: feedline.cond(x > 3, lambda: (x * 2, 1), lambda: (0, x))")
    pipe = build(lambda: function(fn.external_source([VALUES])), len(VALUES))
    assert results(pipe) == [function(int(x)) for x in VALUES]


def test_nan_counts_as_true():
    assert results(traced(lambda x: 1 if (x - x) / 0 else 0)) == [(1,)] * len(VALUES)


def one_branch_only(x):
    if x:  # blamed
        y = x
    return y


def one_item_only(x):
    holder = python_types.SimpleNamespace()
    if x:  # blamed
        holder.y = x
    return holder.y


def other_dtype(x):
    if x:  # blamed
        x = x * 0.5
    return x


def other_rank(x):
    if x:  # blamed
        x = x[None]
    return x


def not_scalar(x):
    if x[None]:  # blamed
        x = -x
    return x


def on_gpu(x):
    return 1 if x.gpu() else 0  # blamed


def strings(x):
    layout = "CHW" if x else "HWC"  # blamed
    return fn.crop_mirror_normalize(x, output_layout=layout)


def string_item(x):
    mode = {"m": "a"}
    if x:  # blamed
        mode["m"] = "b"
    return x + 100 if mode["m"] == "b" else x


def key_in_one_branch(x):
    found = {}
    if x:  # blamed
        found["mask"] = x
    return 1 if "mask" in found else 0


def changed_in_place(x):
    gains = np.ones(2)
    if x:
        gains *= 5  # blamed
    return x * gains


def caught(x):
    try:
        if x:
            x = {}["a"]
    except KeyError:  # blamed
        x = x + 1
    return x


def no_return(x):
    if x:
        return x
    return None


def escapes(x):
    kept = []
    if x:
        kept.append(x + 1)  # blamed
    return kept[0]


def escapes_unseen(x):
    kept = collections.deque()
    if x:
        kept.appendleft(x + 1)  # blamed
    return kept[0]


def breaks(x):
    for _ in range(3):
        if x:
            break  # blamed
    return x


def reads(x):
    if x:
        x = fn.readers.file(files=["a"])[1][0]  # blamed
    return x


def returns_from_while(x):
    while True:  # blamed
        if x:
            return x


def loops(x):
    while x:
        x = x - 1
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (one_branch_only, "y is set in only one branch"),
        (one_item_only, "'y' is set in only one branch"),
        (other_dtype, "differ in dtype: float32 .* int32"),
        (other_rank, "differ in rank"),
        (not_scalar, "must be a scalar"),
        (on_gpu, "is on the GPU"),
        (strings, "'CHW' in one and 'HWC' in the other"),
        (no_return, "the returned value is .* None"),
        (escapes, "list was changed in place"),
        (escapes_unseen, "exists in only one branch"),
        (string_item, "'b' in one and 'a' in the other"),
        (key_in_one_branch, "'mask' is set in only one branch"),
        (changed_in_place, "ndarray was changed in place"),
        (caught, "an exception left a branch"),
        (breaks, "`break` cannot depend on a node"),
        (returns_from_while, "inside `while`"),
        (reads, "a reader cannot be inside"),
        (loops, "feedline.cond"),
        (eval("lambda x: 1 if x else 0"), "feedline.cond"),
        (feedline.do_not_convert(lambda x: 1 if x else 0), "no value while"),
    ],
)
def test_mistakes_are_refused_at_build_with_the_users_line(function, message):
    with pytest.raises(feedline.Error, match=message) as caught:
        traced(function).build()
    for line in {line for _, _, line in function.__code__.co_lines() if line}:
        if linecache.getline(function.__code__.co_filename, line).endswith("# blamed\n"):
            assert f"{__file__}:{line}" in str(caught.value)


def test_without_the_flag_if_names_the_flag():
    with pytest.raises(TypeError, match="enable_conditionals=True"):
        build(lambda: 1 if fn.random.coin_flip() else 0)
