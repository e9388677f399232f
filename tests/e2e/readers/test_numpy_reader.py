import itertools
import os

import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import build

# The format has no code for bfloat16.
NPY_TYPES = [types.to_numpy_type(t) for t in types.DALIDataType if t != types.BFLOAT16]
VOLUME = np.arange(4 * 5 * 6).reshape(4, 5, 6)


def read(**arguments):
    return list(build(lambda: fn.readers.numpy(**arguments), 100).run()[0].as_cpu())


@pytest.fixture
def volumes(tmp_path):
    """One array in each byte order and axis order."""
    for index, (dtype, order) in enumerate(itertools.product(["<i2", ">i2"], "CF")):
        np.save(tmp_path / f"{index}.npy", VOLUME.astype(dtype, order))
    return tmp_path


@pytest.mark.parametrize("dtype", NPY_TYPES, ids=str)
def test_every_dtype_in_any_byte_order_axis_order_and_version(tmp_path, dtype):
    array = (VOLUME % 7).astype(dtype)
    for index, (end, order, version) in enumerate(itertools.product("<>", "CF", [1, 2, 3])):
        with (tmp_path / f"{index}.npy").open("wb") as file:
            np.lib.format.write_array(
                file, array.astype(dtype.newbyteorder(end), order), (version, 0)
            )
    np.testing.assert_array_equal(read(file_root=tmp_path), [array] * 12, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 16])
def test_scalars_and_empty_arrays(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.full(shape, 2.5))
    np.testing.assert_array_equal(
        read(files=[tmp_path / "a.npy"])[0], np.full(shape, 2.5), strict=True
    )


def test_files_come_from_a_folder_at_any_depth_or_from_a_list(tmp_path, device):
    (tmp_path / "sub").mkdir()
    for value, name in enumerate(["b.NPY", "sub/case 1.npy", "._b.npy"]):
        with (tmp_path / name).open("wb") as file:
            np.save(file, np.full(value + 1, value))
    assert [a.tolist() for a in read(file_root=tmp_path, device=device)] == [[0], [1, 1]]
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbfsub/case 1.npy\r\n\r\nb.NPY")
    assert [a.tolist() for a in read(file_list=tmp_path / "list.txt")] == [[1, 1], [0]]


@pytest.mark.parametrize(
    ("region", "expected"),
    [
        ({"roi_start": [1, 2, 3]}, VOLUME[1:, 2:, 3:]),
        ({"roi_start": [1, 0, 0], "roi_end": [3, 5, 6]}, VOLUME[1:3]),
        ({"roi_start": [1, 2], "roi_shape": [2, 1], "roi_axes": [-1, 0]}, VOLUME[2:3, :, 1:3]),
        ({"rel_roi_start": [0.5], "rel_roi_shape": [0.25], "roi_axes": [0]}, VOLUME[2:3]),
        ({"rel_roi_end": [1, 0.6, 0.5]}, VOLUME[:, :3, :3]),
        (
            {
                "roi_start": [-2, 3, 0],
                "roi_shape": [4, 9, 6],
                "out_of_bounds_policy": "trim_to_shape",
            },
            VOLUME[:2, 3:],
        ),
        (
            {
                "roi_start": [-1, 3, -2],
                "roi_shape": [3, 4, 9],
                "out_of_bounds_policy": "pad",
                "fill_value": -7,
            },
            np.pad(VOLUME[:2, 3:], [(1, 0), (0, 2), (2, 1)], constant_values=-7),
        ),
        ({"roi_start": [9, 0, 0], "roi_shape": [1, 1, 1], "out_of_bounds_policy": "pad"}, [[[0]]]),
    ],
)
def test_regions(volumes, region, expected):
    np.testing.assert_array_equal(read(file_root=volumes, **region), [expected] * 4)


def test_each_sample_may_have_its_own_region(volumes):
    def define():
        start = fn.random.uniform(values=[0, 1, 2], shape=[3])
        return fn.readers.numpy(file_root=volumes, roi_start=start, roi_shape=[2, 3, 4]), start

    pipe = build(define, 4)
    for arrays, starts in (pipe.run() for _ in range(10)):
        for array, (z, y, x) in zip(arrays, starts.as_array().astype(int), strict=True):
            np.testing.assert_array_equal(array, VOLUME[z : z + 2, y : y + 3, x : x + 4])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda f: np.save(f, VOLUME),
            "int64 with 3 axes, but the dataset's first is int16 with 3",
        ),
        (lambda f: np.save(f, np.int16([1])), "int16 with 1 axes"),
        (lambda f: np.save(f, np.array([{}]), allow_pickle=True), 'dtype is "O"'),
        (lambda f: np.save(f, np.zeros(2, "i4,f4")), "structured"),
        (lambda f: np.save(f, np.zeros(2, complex)), 'dtype is "c16"'),
        (lambda f: np.savez(f, VOLUME), "npz"),
        (lambda f: (np.save(f, VOLUME), f.truncate(200)), "truncated: it has 200 bytes"),
        (lambda f: f.write(b"1,2,3\n"), "not an .npy file"),
    ],
)
def test_a_bad_file_is_named_and_can_be_skipped(volumes, write, message):
    with (volumes / "bad.npy").open("wb") as file:
        write(file)
    with pytest.raises(feedline.BatchError, match=rf"bad\.npy.*{message}"):
        read(file_root=volumes)
    with pytest.warns(feedline.SampleWarning, match=message):
        assert (
            len(build(lambda: fn.readers.numpy(file_root=volumes), 9, on_error="skip").run()[0])
            == 4
        )


def test_a_bad_first_file_does_not_hide_the_type(volumes):
    os.truncate(volumes / "0.npy", 10)
    with pytest.warns(feedline.SampleWarning):
        batch = build(lambda: fn.readers.numpy(file_root=volumes), 9, on_error="skip").run()
    assert batch.indices.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ({"roi_start": [1, 1]}, "has 2 values for 3 axes"),
        ({"roi_shape": [5, 1, 1]}, r"from 0 to 5 does not fit axis 0 of shape \[4, 5, 6\]"),
        ({"roi_start": [3, 0, 0], "roi_end": [2, 1, 1]}, "from 3 to 2"),
        ({"roi_end": [1], "rel_roi_shape": [1]}, "cannot be combined"),
        ({"roi_axes": [3]}, "has 3, but the arrays have 3 axes"),
    ],
)
def test_a_bad_region_is_explained(volumes, region, message):
    with pytest.raises(feedline.Error, match=message):
        read(file_root=volumes, **region)
