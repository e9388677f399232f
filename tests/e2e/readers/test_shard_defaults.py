"""What WebDataset and TFRecord shards give by default, when members are odd or missing."""

import math
import struct

import numpy as np
import pytest

import feedline
from containers import write_records, write_tar
from feedline import fn, types
from feedline import tfrecord as tfrec
from harness import as_version_1, assert_same, build


def lists(pipe):
    return [[array.tolist() for array in output] for output in pipe.run()]


@pytest.fixture
def tar(tmp_path):
    def reader(members, ext, **arguments):
        write_tar(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.tar", members.items())
        return build(lambda: fn.readers.webdataset(paths=path, ext=ext, **arguments), 99)

    return reader


def test_extensions_ignore_case_but_the_exact_spelling_wins(tar):
    members = {"a.jpg": b"\1", "b.JPG": b"\2", "c.JPG": b"\3", "c.jpg": b"\4"}
    assert lists(tar(members, "jpg")) == [[[1], [2], [4]]]
    assert lists(as_version_1(tar(members, "jpg"))) == [[[1], [], [4]]]


def test_a_missing_member_fails_its_sample_or_is_counted(tar):
    members, ext = {"a.x": b"\1", "a.y": b"\2", "b.x": b"\3", "c.y": b"\4"}, ["x", "y"]
    with pytest.raises(feedline.BatchError, match=r'"b" has no "y".*missing_component_behavior'):
        tar(members, ext).run()
    with pytest.warns(UserWarning, match=r'lack a member: 2 of 3, such as "b" in ".*\.tar"'):
        assert lists(tar(members, ext, missing_component_behavior="skip")) == [[[1]], [[2]]]
    with_gaps = [[[1], [3], []], [[2], [], [4]]]
    assert lists(tar(members, ext, missing_component_behavior="empty")) == with_gaps
    assert lists(as_version_1(tar(members, ext))) == with_gaps


def test_what_the_webdataset_package_writes_as_integers_arrives_as_integers(tmp_path):
    webdataset = pytest.importorskip("webdataset", reason="needs the dev extra")
    ext, numbers = ["cls", "cls2", "class", "count", "index", "inx", "id", "fine.cls"], [0, 999, -1]
    with (tmp_path / "a.tar").open("wb") as file, webdataset.TarWriter(file) as writer:
        for number in numbers:
            writer.write({"__key__": f"n{number}"} | dict.fromkeys(ext, number))
    batch = build(lambda: fn.readers.webdataset(paths=tmp_path / "a.tar", ext=ext), 3).run()
    assert len(batch) == len(ext)
    for output in batch:
        assert_same(output.as_array(), np.int32(numbers)[:, None])


def test_cls_is_bytes_only_if_asked_for_or_if_it_is_not_text(tar):
    text = {"a.cls": b"1234", "b.CLS": b"7\n", "a.txt": b"5", "b.txt": b"6"}
    assert lists(tar(text, "cls", dtypes=types.INT64)) == [[[1234], [7]]]
    assert lists(tar(text, ["cls", "txt"], parse_text="txt")) == [[[1234], [7]], [[5], [6]]]
    for pipe in (tar(text, "cls", parse_integers=False), tar(text, "cls", dtypes=types.UINT8)):
        assert lists(pipe) == [[list(b"1234"), list(b"7\n")]]
    assert lists(as_version_1(tar({"a.cls": b"3"}, "cls"))) == [[list(b"3")]]
    binary = {f"{n}.cls": struct.pack("<i", n) for n in (3, 49)}
    assert lists(tar(binary, "cls", dtypes=types.INT32)) == [[[3], [49]]]
    assert lists(tar({"a.id": b"n0144"}, "id")) == [[list(b"n0144")]]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"cat", "parse_integers=False"), (b"", "blank"), (b"5000000000", "set dtypes")],
)
def test_a_cls_that_is_no_label_fails_its_sample(tar, content, message):
    with pytest.raises(feedline.BatchError, match=rf"b\.cls.*{message}"):
        tar({"a.cls": b"3", "b.cls": content}, "cls").run()


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("a::b::{08..10}", ["a", "b", "08", "09", "10"]),
        ("{00..10..4}", ["00", "04", "08"]),
        ("{9..0..-4}", ["9", "5", "1"]),
        ("x{a..e..2}{B..A}", ["xaB", "xaA", "xcB", "xcA", "xeB", "xeA"]),
        ("{train{0..1},val{,2}}", ["train0", "train1", "val", "val2"]),
        ("{x{0..1}}{", ["{x0}{", "{x1}{"]),
        ("{a..b}", ["{a..b}"]),
        ("a::{0..1}", ["a::0", "a::1"]),
    ],
)
def test_lists_and_ranges_of_shards(tmp_path, monkeypatch, pattern, names):
    monkeypatch.chdir(tmp_path)
    for name in names:
        write_tar(name, [("a.txt", name.encode())])
    batch = build(lambda: fn.readers.webdataset(paths=pattern, ext="txt"), 99).run()
    assert [bytes(text).decode() for text in batch[0]] == names


@pytest.fixture
def records(tmp_path):
    """The second record lacks all features."""
    pytest.importorskip("tfrecord", reason="needs the dev extra")
    whole = {"int64": (7, "int"), "float32": (0.5, "float"), "string": (b"\7", "byte")}
    write_records(tmp_path / "a", [whole, {"other": (1, "int")}])

    def reader(dtype, default, key=None, **arguments):
        features = {key or dtype.name: tfrec.FixedLenFeature([], dtype, default)}

        def define():
            return (
                *fn.readers.tfrecord(path=tmp_path / "a", features=features, **arguments).values(),
            )

        return build(define, 2)

    return reader


@pytest.mark.parametrize(
    ("dtype", "default", "expected"),
    [(tfrec.int64, 0, [7, 0]), (tfrec.float32, -1, [0.5, -1]), (tfrec.string, "\1", [[7], [1]])],
)
def test_a_default_that_could_pass_for_data_must_be_asked_for(records, dtype, default, expected):
    with pytest.raises(feedline.BatchError, match=r"record 1.*missing_feature_behavior"):
        records(dtype, default).run()
    assert lists(records(dtype, default, missing_feature_behavior="default")) == [expected]
    assert lists(as_version_1(records(dtype, default))) == [expected]


@pytest.mark.parametrize(
    ("dtype", "default", "expected"),
    [(tfrec.int64, -1, -1), (tfrec.float32, math.nan, math.nan), (tfrec.string, "", [])],
)
def test_a_default_that_marks_a_gap_is_given_and_reported(records, dtype, default, expected):
    with pytest.warns(feedline.SampleWarning, match=r"record 1.*gets its default"):
        np.testing.assert_equal(lists(records(dtype, default))[0][1], expected)
    with pytest.raises(feedline.BatchError, match=r"record 1.*no value"):
        records(dtype, default, missing_feature_behavior="error").run()


def test_a_feature_that_no_record_has_is_refused(records):
    with pytest.raises(
        feedline.Error, match=r'none of the 2 records tried has the feature "lable"'
    ):
        records(tfrec.int64, -1, "lable").build()
    with pytest.warns(UserWarning, match="none of the 2 records"):
        assert lists(as_version_1(records(tfrec.int64, -1, "lable"))) == [[-1, -1]]


@pytest.mark.parametrize("text", ["\ufeff12", '"12"', "tensor(12)", "np.int64(12)", "array([12])"])
def test_a_cls_as_programs_print_it_is_its_number(tar, text):
    assert lists(tar({"a.cls": text.encode()}, "cls")) == [[[12]]]
