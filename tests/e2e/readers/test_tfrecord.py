import gzip
import os

import numpy as np
import pytest

import feedline
from containers import spoil, write_record_index, write_records
from feedline import fn, ops
from feedline import tfrecord as tfrec
from harness import build, cli

pytest.importorskip("tfrecord", reason="needs the dev extra")

LABEL = {"label": tfrec.FixedLenFeature([1], tfrec.int64, -1)}


def reader(path, features=LABEL, batch_size=100, settings=(), **arguments):
    def define():
        found = fn.readers.tfrecord(path=path, features=features, **arguments)
        return tuple(found[key] for key in features)

    return build(define, batch_size, **dict(settings))


def read(*args, **kwargs):
    return [[array.tolist() for array in output] for output in reader(*args, **kwargs).run()]


def labelled(numbers):
    return [{"label": (number, "int"), "filler": (b"x" * number, "byte")} for number in numbers]


def test_what_the_tfrecord_package_writes_reads_back(tmp_path, files):
    random = np.random.default_rng(0)
    boxes = [random.random((index % 4, 4), np.float32) for index in range(22)]
    numbers = random.integers(-(2**63), 2**63 - 1, (22, 2, 3))
    examples = [
        {
            "image/encoded": (path.read_bytes(), "byte"),
            "boxes": (boxes[index].ravel().tolist(), "float"),
            "numbers": (numbers[index].ravel().tolist(), "int"),
            "index": (index, "int"),
        }
        for index, path in enumerate(files)
    ]
    write_records(tmp_path / "0.tfrecord", examples[:9])
    write_records(tmp_path / "1.tfrecord", examples[9:])
    features = {
        "image/encoded": tfrec.FixedLenFeature((), tfrec.string, ""),
        "boxes": tfrec.VarLenFeature([4], tfrec.float32, 0.0),
        "numbers": tfrec.FixedLenFeature([2, 3], tfrec.int64, 0),
        "index": tfrec.FixedLenFeature([], tfrec.int64, -1),
    }
    batch = reader(f"{tmp_path}/{{0..1}}.tfrecord", features).run()
    assert list(map(bytes, batch[0])) == [path.read_bytes() for path in files]
    for ours, theirs in zip(batch[1], boxes, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    np.testing.assert_array_equal(batch[2].as_array(), numbers, strict=True)
    assert batch[3].as_array().tolist() == list(range(22))
    assert batch.paths[10] == f"{tmp_path}/1.tfrecord:record 1"


@pytest.fixture
def uneven(tmp_path):
    examples = [
        {"label": (7, "int"), "x": ([], "float"), "words": (b"one", "byte")},
        {"x": ([1], "float"), "words": ([b"a", b"bcd"], "byte")},
        {"label": ([], "int"), "x": ([1, 2, 3], "float")},
    ]
    write_records(tmp_path / "uneven.tfrecord", examples)
    return tmp_path / "uneven.tfrecord"


def test_features_may_be_missing_empty_or_repeated(uneven):
    features = LABEL | {
        "x": tfrec.VarLenFeature(tfrec.float32, 0.0),
        "words": tfrec.VarLenFeature(tfrec.string, ""),
    }
    labels, xs, words = read(uneven, features, missing_feature_behavior="default")
    assert (labels, xs) == ([[7], [-1], [-1]], [[], [1], [1, 2, 3]])
    assert [list(map(bytes, rows)) for rows in words] == [[b"one"], [b"a\0\0", b"bcd"], []]
    pair = {"pair": tfrec.FixedLenFeature([2], tfrec.float32, [0.5, 2])}
    with pytest.warns(UserWarning, match='none of the 3 records tried has the feature "pair"'):
        assert read(uneven, pair, missing_feature_behavior="default") == [[[0.5, 2]] * 3]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (
            {"label": tfrec.FixedLenFeature([1], tfrec.int64)},
            'record 1".*no feature "label".*it has "words", "x"',
        ),
        (
            {"x": tfrec.FixedLenFeature([], tfrec.float32, 0)},
            'record 2".*"x" has 3 values.*VarLenFeature',
        ),
        ({"words": tfrec.FixedLenFeature([], tfrec.string, "")}, 'record 1".*"words" has 2 values'),
        ({"x": tfrec.VarLenFeature([2], tfrec.float32)}, r'record 1".*has 1 values.*\[\?, 2\]'),
        ({"x": tfrec.VarLenFeature(tfrec.int64)}, '"x" holds float32, not int64'),
        (
            {"wrods": tfrec.FixedLenFeature([], tfrec.string, "")},
            '"wrods".*record 0" has "label", "words", "x"',
        ),
        ({"label": tfrec.FixedLenFeature([3], tfrec.int64, [1, 2])}, "one int64 or one for each"),
        ({"label": tfrec.FixedLenFeature([-1], tfrec.int64)}, "expected a type, a shape"),
        ({"label": "int64"}, "must be a dict of tfrecord.FixedLenFeature"),
    ],
)
def test_a_feature_that_does_not_fit_is_named_with_its_record(uneven, features, message):
    with pytest.raises(feedline.Error, match=message):
        read(uneven, features, missing_feature_behavior="default")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("damage", "message", "left"),
    [
        (
            lambda p, at: spoil(p, at[1] + 20),
            r"record 1.*record at byte \d+ fails its checksum",
            [0, 2, 3],
        ),
        (
            lambda p, at: spoil(p, at[1]),
            r"record 1.*length at byte \d+ fails its checksum",
            [0, 2, 3],
        ),
        (lambda p, at: spoil(p, 9), "record 0.*length at byte 0", [1, 2, 3]),
        (lambda p, at: os.truncate(p, at[3] + 15), r"record 3.*truncated at byte \d+", [0, 1, 2]),
        (lambda p, at: os.truncate(p, at[3] + 5), r"record 3.*truncated at byte \d+", [0, 1, 2]),
    ],
)
def test_damage_is_found_and_skipping_moves_past_it(tmp_path, damage, message, left):
    path = tmp_path / "a.tfrecord"
    damage(path, [offset for offset, _ in write_records(path, labelled(range(4)))])
    with pytest.raises(feedline.BatchError, match=rf"a\.tfrecord:{message}"):
        read(path)
    assert read(path, settings={"on_error": "skip"}) == [[[number] for number in left]]


def test_a_given_index_is_used_and_checked(tmp_path):
    paths, indexes = ([tmp_path / f"{n}.{kind}" for n in "ab"] for kind in ("tfrecord", "idx"))
    for path, index, numbers in zip(paths, indexes, ([1, 2, 3], [3, 2, 1]), strict=True):
        write_record_index(index, write_records(path, labelled(numbers)))
    assert read(paths, index_path=indexes) == read(paths) == [[[1], [2], [3], [3], [2], [1]]]
    assert reader(paths, index_path=indexes).state_dict() == reader(paths).state_dict()
    with pytest.raises(feedline.Error, match=r'a\.tfrecord": does not fit its index ".*b\.idx'):
        read(paths, index_path=indexes[::-1])
    indexes[0].write_text("0 40\n")
    with pytest.raises(feedline.Error, match="the index ends at byte 40"):
        read(paths, index_path=indexes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"records", mtime=0), "compressed with gzip.*gzip -dc"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"some text, and no records", "is not a TFRecord file"),
        (b"", "the files are empty"),
    ],
)
def test_what_is_no_tfrecord_file_is_named(tmp_path, content, message):
    (tmp_path / "a.tfrecord").write_bytes(content)
    with pytest.raises(feedline.Error, match=message):
        read(tmp_path / "a.tfrecord")


def test_a_shuffle_spans_a_file_that_is_sorted_by_class(tmp_path):
    write_records(tmp_path / "a.tfrecord", ({"label": (i // 1000, "int")} for i in range(20_000)))
    pipe = reader(tmp_path / "a.tfrecord", batch_size=256, random_shuffle=True, initial_fill=100)
    assert len(np.unique(pipe.run()[0])) == 20


def test_the_class_api_and_specs_take_features(uneven, tmp_path):
    records = ops.readers.TFRecord(path=uneven, features=LABEL, missing_feature_behavior="default")
    assert build(lambda: records()["label"], 3).run()[0].as_array().tolist() == [[7], [-1], [-1]]
    (tmp_path / "spec.yaml").write_text(
        f"batch_size: 2\noutputs: [x]\noperators:\n- op: readers.tfrecord\n  path: {uneven}\n"
        "  feature_names: [label, x]\n  features: ['int64[1]=-1', 'float32[?]']\n"
        "  outputs: [y, x]\n"
    )
    assert "output 0: float32 [?]" in cli("run", tmp_path / "spec.yaml", check=True).stdout
