"""The cases of tests/conformance, compared with the results that were recorded from DALI."""

import sys

import numpy as np
import pytest

from feedline import fn
from harness import ROOT

sys.path.append(str(ROOT / "tests/conformance"))
import conformance
import fixtures
import recorded
from cases import CASES


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    fixtures.write_small(folder)
    return folder


@pytest.fixture(autouse=True)
def _among_the_inputs(inputs, monkeypatch):
    monkeypatch.chdir(inputs)


@pytest.mark.parametrize("name", CASES)
def test_a_case_agrees_with_dali_unless_it_differs_on_purpose(name):
    assert recorded.path_of(name).exists(), f"run scripts/conformance --record {name}"
    verdicts = conformance.judge(name, *recorded.load(name), recorded.error)
    assert conformance.is_as_planned(name, verdicts), verdicts


def test_every_stored_result_has_a_case():
    assert set(recorded.FOLDER.glob("*/*")) <= set(map(recorded.path_of, CASES))


def test_every_operator_has_a_case():
    assert conformance.left_out() == []


@pytest.mark.parametrize(
    ("name", "operator", "mistake", "verdict"),
    [
        ("joins", "cat", lambda x: fn.erase(x, anchor=[9, 9], shape=[1, 1], axes=[0, 1]), "mean"),
        ("joins", "cat", lambda x: x[1:], "0 is uint8[119, "),
        ("joins", "cat", lambda x: x * 1.0, "0 is float32"),
        ("colour_spaces", "color_space_conversion", lambda x: x ^ np.uint8(1), "mean"),
        ("gaussian_blur", "gaussian_blur", lambda x: fn.cast_like(x * 1.0001, x), "mean"),
        ("gaussian_blur", "gaussian_blur", fn.flip, "mean"),
        ("distributions", "batch_permutation", lambda x: fn.cast_like(x % 150, x), "distance"),
    ],
    ids=["one pixel", "shape", "dtype", "one level", "slight gain", "mirror", "distribution"],
)
def test_a_wrong_operator_is_noticed(monkeypatch, name, operator, mistake, verdict):
    correct = getattr(fn, operator)
    monkeypatch.setattr(fn, operator, lambda *args, **kwargs: mistake(correct(*args, **kwargs)))
    _, expected = recorded.load(name)
    (found,) = conformance.judge(name, None, expected, recorded.error)
    assert found.startswith(f"differs: {verdict}")
