"""The results of Python functions and datasets that have a name for the cache."""

import random

import numpy as np
import pytest

import feedline
from caching import cache_of, digests, packs_of, restart
from feedline import fn
from harness import build

DECLARED = {"output_dtypes": ["int64", "float64"], "output_ndims": [1, 0], "num_outputs": 2}


def counted(log):
    def function(number):
        with log.open("a") as file:
            file.write("x")
        if number == 5:
            raise ValueError("no five")
        return np.arange(int(number), dtype=np.int64), np.float64(number) / 2

    return function


def pipeline(log, address, source=lambda: fn.readers.index(size=12), **arguments):
    def define():
        return fn.python_function(source(), function=counted(log), **DECLARED, **arguments)

    return build(define, 4, address=address, seed=1, on_error="skip", prefetch_queue_depth=1)


@pytest.mark.filterwarnings("ignore::feedline.SampleWarning")
def test_results_are_computed_once_for_a_name_and_failures_each_time(caching, plain, tmp_path):
    daemon, log = caching(), tmp_path / "calls"
    expected = digests(pipeline(tmp_path / "other", plain), 2)
    assert digests(pipeline(log, daemon.address, cache="v1"), 2) == expected
    restart(daemon)
    log.write_text("")
    assert digests(pipeline(log, daemon.address, cache="v1"), 2) == expected
    assert log.read_text() == "xx"

    for pack in packs_of(daemon):
        pack.write_bytes(bytes(pack.stat().st_size))
    assert digests(pipeline(log, daemon.address, cache="v1"), 2) == expected
    assert cache_of(daemon)["samples"]["damaged"] >= 11
    log.write_text("")
    digests(pipeline(log, daemon.address, cache="v2"))
    assert len(log.read_text()) >= 12


def test_nothing_is_kept_without_a_name_or_behind_a_random_input(caching, tmp_path):
    daemon = caching()

    def drawn():
        return fn.readers.index(size=12) * 0 + fn.random.coin_flip()

    digests(
        pipeline(tmp_path / "calls", daemon.address, lambda: fn.readers.index(size=4), share="a")
    )
    digests(pipeline(tmp_path / "calls", daemon.address, drawn, cache="b"))
    assert cache_of(daemon)["samples"]["entries"] == 0


def test_a_dataset_is_kept_by_its_indices(caching):
    daemon = caching()

    def squares(values, seed):
        def define():
            return fn.readers.dataset(values, cache="squares", random_shuffle=True)

        pipe = build(define, 9, seed=seed, address=daemon.address)
        return sorted(pipe.run()[0].as_array().tolist())

    right = [index**2 for index in range(9)]
    assert squares(right, 1) == right
    # The name is a promise that the data is the same, so the second dataset is never read.
    assert squares([-1] * 9, 2) == right


@pytest.mark.parametrize("draw", [random.random, np.random.rand, np.random.default_rng(0).random])
def test_a_function_that_draws_is_refused(draw):
    def define():
        return fn.python_function(
            fn.readers.index(size=4), function=lambda x: x + draw(), cache="c"
        )

    with pytest.raises(feedline.Error, match="draws random numbers"):
        build(define, 2).run()


@pytest.mark.parametrize("kind", ["cache", "share"])
def test_a_dicts_fields_keep_their_names_whatever_their_order(caching, kind):
    daemon = caching()

    def first_field(sample):
        def define():
            return next(iter(fn.readers.dataset([sample] * 4, **{kind: "people"}).values()))

        return build(define, 4, address=daemon.address)

    ages, labels = first_field({"age": 30, "label": 1}), first_field({"label": 1, "age": 30})
    assert ages.run()[0].as_array().tolist() == [30] * 4
    assert labels.run()[0].as_array().tolist() == [1] * 4


def test_datasets_of_different_lengths_under_one_name_are_kept_apart(caching):
    daemon = caching()

    def read(values):
        pipe = build(lambda: fn.readers.dataset(values, cache="digits"), 4, address=daemon.address)
        return pipe.run()[0].as_array().tolist()

    assert (read([1] * 6), read([2] * 4)) == ([1] * 4, [2] * 4)


def test_two_functions_under_one_name_are_refused_but_one_may_be_used_twice():
    def twice(first, second):
        index = fn.readers.index(size=2)
        once = fn.python_function(index, function=first, cache="step")
        return fn.python_function(once, function=second, cache="step")

    with pytest.raises(feedline.GraphError, match="two different functions have cache='step'"):
        build(lambda: twice(np.negative, np.square)).run()
    assert build(lambda: twice(np.negative, np.negative), 2).run()[0].as_array().tolist() == [0, 1]
