"""reinterpret and decoders.numpy, against numpy."""

import io

import numpy as np
import pytest

import feedline
from containers import write_tar
from feedline import fn, types
from harness import assert_same, build, epoch, noise, run, run_batch

BYTES = noise(2, 3, 8)
ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4) * 20 - 30


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"dtype": types.INT32}, BYTES.view(np.int32)),
        ({"dtype": types.INT8}, BYTES.view(np.int8)),
        ({"dtype": types.UINT16, "shape": [-1, 6]}, BYTES.view(np.uint16).reshape(-1, 6)),
        ({"dtype": types.UINT16, "rel_shape": [1, -1]}, BYTES.view(np.uint16).reshape(2, -1)),
        ({"dtype": types.INT64, "src_dims": [-1, 0, 1, 2]}, BYTES.view(np.int64)[None]),
        ({"shape": [48]}, BYTES.ravel()),
    ],
)
def test_reinterpret_is_a_view(device, arguments, expected):
    assert_same(run(fn.reinterpret, BYTES, device=device, **arguments), expected)


def test_reinterpret_takes_samples_of_any_length_there_and_back(device):
    floats = [np.arange(count, dtype=np.float64) / 3 for count in (3, 0, 5)]

    def define(data):
        wide = fn.reinterpret(data, dtype=types.FLOAT64)
        return wide * 2, fn.reinterpret(wide, dtype=types.UINT8)

    doubled, again = run_batch(define, [x.view(np.uint8) for x in floats], device)
    for x, twice, same in zip(floats, doubled, again, strict=True):
        assert_same(twice, x * 2)
        assert_same(same, x.view(np.uint8))


def test_any_byte_but_zero_is_true(device):
    flags = run(fn.reinterpret, np.uint8([0, 1, 2, 255]), device=device, dtype=types.BOOL)
    assert_same(flags.view(np.uint8), np.uint8([0, 1, 1, 1]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "last axis has 6 bytes"), ({"shape": [-1]}, "does not hold the 6 bytes")],
)
def test_bytes_that_are_left_over_are_refused(arguments, message):
    with pytest.raises(feedline.Error, match=message):
        run_batch(lambda x: fn.reinterpret(x, dtype=types.FLOAT, **arguments), [noise(6)])


def npy(array, version=None):
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version)
    return out.getvalue()


def encoded(array, version=None):
    return np.frombuffer(npy(array, version), np.uint8)


@pytest.mark.parametrize(
    "array",
    [
        ARRAY,
        np.asfortranarray(ARRAY),
        np.asfortranarray(ARRAY.astype(">i2")),
        ARRAY > 0,
        ARRAY[:, :0],
        np.array(2.5),
    ],
)
def test_an_array_is_decoded_with_its_own_type(array):
    native = array.astype(array.dtype.newbyteorder("="))
    for version in ((1, 0), (3, 0)):
        assert_same(run(fn.decoders.numpy, encoded(array, version)), native)


def test_each_member_of_a_shard_has_its_own_type(tmp_path):
    pairs = [(ARRAY[: i % 2 + 1] + i, noise(i + 1, 5, seed=i)) for i in range(3)]
    members = [
        (f"{i}.{name}.npy", npy(array))
        for i, pair in enumerate(pairs)
        for name, array in zip("xy", pair, strict=True)
    ]
    write_tar(tmp_path / "a.tar", members)

    def define():
        x, y = fn.readers.webdataset(paths=str(tmp_path / "a.tar"), ext=["x.npy", "y.npy"])
        return fn.decoders.numpy(x, layout="CHW"), fn.decoders.numpy(fn.copy(y))

    batch = build(define, 3).run()
    assert batch[0].layout() == "CHW"
    for decoded, pair in zip(zip(*batch, strict=True), pairs, strict=True):
        for actual, expected in zip(decoded, pair, strict=True):
            assert_same(actual, expected)


def from_files(folder, contents, settings=None, **arguments):
    files = [folder / str(i) for i in range(len(contents))]
    for path, content in zip(files, contents, strict=True):
        path.write_bytes(content)

    def define():
        return fn.decoders.numpy(fn.readers.file(files=list(map(str, files)))[0], **arguments)

    return epoch(build(define, len(files), **(settings or {})))


def test_dtype_converts_arrays_of_several_types(tmp_path):
    contents = [npy(ARRAY), npy(np.asfortranarray(ARRAY.astype(">i8")))]
    first, second = from_files(tmp_path, contents, dtype=types.UINT8)
    assert_same(first, np.uint8(ARRAY.clip(0, 255)))
    assert_same(second, first)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (
            [npy(ARRAY), npy(np.int8(ARRAY > 0))],
            "int8, but the first sample is float32; give dtype",
        ),
        ([npy(ARRAY), npy(ARRAY[0])], r"shape \[3, 4\], but the first sample's ndim is 3"),
        ([npy(ARRAY), npy(ARRAY)[:-1]], "truncated"),
        ([b"text that is no array"], r"needs dtype and ndim.*not an \.npy file"),
    ],
    ids=["type", "rank", "cut", "text"],
)
def test_a_bad_array_is_named(tmp_path, contents, message):
    with pytest.raises(feedline.Error, match=message):
        from_files(tmp_path, contents)


@pytest.mark.filterwarnings("ignore")
def test_a_bad_first_sample_can_be_skipped(tmp_path):
    (array,) = from_files(tmp_path, [b"", npy(ARRAY)], {"on_error": "skip"})
    assert_same(array, ARRAY)


def test_fed_bytes_need_their_type():
    with pytest.raises(feedline.Error, match=r"needs dtype and ndim.*external_source"):
        run_batch(fn.decoders.numpy, [encoded(ARRAY)])
    fed = run_batch(lambda x: fn.decoders.numpy(x, dtype=types.FLOAT, ndim=3), [encoded(ARRAY)])
    assert_same(fed[0][0], ARRAY)
