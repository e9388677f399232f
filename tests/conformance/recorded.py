"""Stores what DALI gave for each case on the small inputs, so that tests can do without DALI.

The whole results are too large to commit. A case's file is compressed JSON, which holds the graph
that DALI serialized, and for each output the dtypes, the shapes and one of these summaries:

- If the case has no tolerance, each sample has a digest of all its elements.
- If it has a tolerance, each sample has its mean, and its elements at up to MAX_ELEMENTS scattered
  positions. The mean error is taken over those elements.
- If it is random, each element has its distribution function at up to MAX_POINTS points.
"""

import dataclasses
import hashlib
import json
import lzma
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cases import CASES

FOLDER = Path(__file__).parent / "dali_results"
SUFFIX = ".json.xz"
MAX_ELEMENTS = 256
MAX_POINTS = 100
MAX_TYPES = 6  # This covers a batch. The draws of a random case all have one dtype and shape.


class SampleType(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]


@dataclasses.dataclass
class Output:
    """One stored output. Like a list of arrays, it gives the samples' `dtype` and `shape`."""

    types: list[tuple[str, list[int]]]
    summary: list[Any]

    def __iter__(self) -> Iterator[SampleType]:
        return (SampleType(np.dtype(dtype), tuple(shape)) for dtype, shape in self.types)


def path_of(name: str) -> Path:
    """Each module of cases has a folder of its own."""
    return FOLDER / CASES[name][0].__module__ / f"{name}{SUFFIX}"


def digest(sample: np.ndarray) -> str:
    if sample.dtype.kind == "f":
        sample = sample + sample.dtype.type(0)  # This turns -0.0 into 0.0, which it equals.
    return hashlib.sha256(sample.tobytes()).hexdigest()[:16]


def scattered(sample: np.ndarray) -> np.ndarray:
    """Returns up to MAX_ELEMENTS elements. Their positions depend only on the sample's size."""
    if sample.size <= MAX_ELEMENTS:
        return sample.ravel()
    # Multiples of a large prime visit no position twice, and favour no column or channel.
    return sample.ravel()[np.arange(MAX_ELEMENTS) * 2654435761 % sample.size]


def mean(sample: np.ndarray) -> float:
    return float(sample.mean(dtype=np.float64)) if sample.size else 0.0


def as_numbers(values: np.ndarray) -> list[float]:
    """Gives each float the fewest digits that restore it in its own dtype."""
    return [float(str(x)) for x in values] if values.dtype.kind == "f" else values.tolist()


def sorted_draws(samples: Sequence[np.ndarray]) -> np.ndarray:
    """Returns a row for each element, with its draws in ascending order."""
    return np.sort(np.reshape(samples, (len(samples), -1)).T)


def counts(draws: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns how many of the sorted draws are below each point, and how many are not above it."""
    return np.stack([np.searchsorted(draws, points, side) for side in ("left", "right")])


def summarize(samples: Sequence[np.ndarray], tolerance: float, draws: int | None) -> list[Any]:
    if draws:
        rows = sorted_draws(samples)
        ranks = np.linspace(0, draws - 1, MAX_POINTS).astype(int)
        points = [np.unique(row[ranks]) for row in rows]
        return [
            {"points": as_numbers(own), "counts": counts(row, own).tolist()}
            for row, own in zip(rows, points, strict=True)
        ]
    if tolerance:
        return [{"mean": mean(x), "elements": as_numbers(scattered(x))} for x in samples]
    return [{"digest": digest(x)} for x in samples]


def sample_error(ours: np.ndarray, stored: dict[str, Any]) -> float:
    if "digest" in stored:
        return 0 if digest(ours) == stored["digest"] else np.inf
    gaps = scattered(ours).astype(np.float64) - np.array(stored["elements"], ours.dtype)
    # The means cannot differ by more than the mean error, and they cover every element.
    error = np.max([mean(np.abs(gaps)), abs(mean(ours) - stored["mean"])])
    return float(np.nan_to_num(error, nan=np.inf))


def element_distance(draws: np.ndarray, stored: dict[str, Any]) -> float:
    """Returns the Kolmogorov-Smirnov distance at the stored points, in its usual unit."""
    gaps = counts(draws, np.array(stored["points"], draws.dtype)) - stored["counts"]
    return float(np.abs(gaps).max() / np.sqrt(2 * len(draws)))


def error(ours: Sequence[np.ndarray], theirs: Output, draws: int | None) -> float:
    """Returns the largest mean error of a sample, or with `draws` the largest distance."""
    measure, parts = (element_distance, sorted_draws(ours)) if draws else (sample_error, ours)
    return max(measure(*pair) for pair in zip(parts, theirs.summary, strict=True))


def save(name: str, serialized: bytes | None, results: list[list[np.ndarray]] | None) -> None:
    """`serialized` is None if DALI cannot serialize the case, and `results` if DALI refuses it."""
    outputs = results and [
        {
            "types": [(x.dtype.name, x.shape) for x in samples[:MAX_TYPES]],
            "summary": summarize(samples, *CASES[name][1:]),
        }
        for samples in results
    ]
    content = {"graph": serialized and serialized.decode("latin-1"), "outputs": outputs}
    path_of(name).parent.mkdir(parents=True, exist_ok=True)
    path_of(name).write_bytes(lzma.compress(json.dumps(content, separators=(",", ":")).encode()))


def load(name: str) -> tuple[bytes | None, list[Output] | None]:
    """Returns the graph and the outputs, each of which is None if `save` was given None."""
    content = json.loads(lzma.decompress(path_of(name).read_bytes()))
    graph, outputs = content["graph"], content["outputs"]
    return graph and graph.encode("latin-1"), outputs and [Output(**each) for each in outputs]
