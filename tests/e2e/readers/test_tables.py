"""Quotes, cells with several labels, blanks, ids and large integers in tables and lists."""

import csv
import io
import json
import random

import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import as_version_1, build

SEVERAL = {"named_labels": True, "num_labels": -1}


@pytest.fixture
def root(tmp_path):
    for letter in "abcd":
        (tmp_path / f"{letter}.jpg").write_text(letter)
    return tmp_path


def table(root, text, **arguments):
    (root / "table.csv").write_bytes(text.encode())
    return build(lambda: fn.readers.csv(path=root / "table.csv", **arguments), 10)


def listed(root, text, **arguments):
    (root / "list.txt").write_text(text)
    return build(lambda: fn.readers.file(file_list=root / "list.txt", **arguments), 10)


def read(pipe):
    return {bytes(c).decode(): label.tolist() for c, label in zip(*pipe.run(), strict=True)}


def names(pipe):
    by_label = {label: name for name, label in pipe.class_map().items()}
    return [[by_label[label] for label in labels] for labels in read(pipe).values()]


def quoted(rows, delimiter=","):
    """As pandas writes them, which is with this module."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def with_labels(root, cells, **arguments):
    rows = [(f"{letter}.jpg", cell) for letter, cell in zip("abcd", cells, strict=False)]
    return table(root, quoted([("path", "label"), *rows]), **arguments)


def speech(sentences, order):
    rows = [(f"{'abcd'[i]}.jpg", sentence, str(i)) for i, sentence in enumerate(sentences)]
    return [[row[column] for column in order] for row in [("path", "text", "label"), *rows]]


IN_ORDER = {"a": [0], "b": [1], "c": [2], "d": [3]}
COLUMN_ORDERS = [(0, 1, 2), (1, 0, 2), (2, 0, 1)]


@pytest.mark.parametrize("delimiter", "\t|")
@pytest.mark.parametrize(
    "sentences",
    [
        ['"Stay here.', "It snowed.", 'Then he left."', "Fine."],
        ['"Stay," he said.', '"Why?"', 'A 5" nail', '"Never closed'],
        ['"', '"', '""', '"""'],
    ],
)
def test_a_quotation_mark_in_an_unquoted_table_merges_no_rows(root, sentences, delimiter):
    for order in COLUMN_ORDERS:
        text = "".join(delimiter.join(row) + "\n" for row in speech(sentences, order))
        assert read(table(root, text)) == IN_ORDER
    assert read(as_version_1(table(root, text))) == IN_ORDER


def test_quotation_marks_in_two_sentences_merge_no_cells(root):
    text = 'path\ten\tde\tlabel\na.jpg\t"Stay.\tBleib."\t7\n'
    assert read(table(root, text, label_dtype=types.FLOAT)) == {"a": [7]}


@pytest.mark.parametrize("delimiter", "\t|,")
def test_a_quoted_table_keeps_line_ends_and_delimiters_in_its_cells(root, delimiter):
    sentences = ["two\nlines", '"Stay," he said.', "w_x\ny_z".replace("_", delimiter), "\n\n"]
    for order in COLUMN_ORDERS:
        assert read(table(root, quoted(speech(sentences, order), delimiter))) == IN_ORDER


def test_quotes_that_enclose_rows_of_a_csv_are_refused_until_quoting_is_set(root):
    text = 'path,text,label\na.jpg,"Stay,0\nb.jpg,here",1\n'
    with pytest.raises(feedline.Error, match=r"line 2: .*next row, on line 3.*quoting="):
        table(root, text).build()
    assert read(table(root, text, quoting="none")) == {"a": [0], "b": [1]}
    assert read(table(root, text, quoting="standard")) == {"a": [1]}


@pytest.mark.parametrize(
    "show", [str, json.dumps, lambda x: str(tuple(x)), lambda x: str(np.array(x))]
)
def test_a_printed_list_is_split(root, show):
    words = [["sea lion", 'it\'s, "odd"'], ["caf\u00e9"], [], ["sea lion"] * 30]
    numbers = [[1, -2], [3], [], list(range(40))]
    assert names(with_labels(root, map(show, words), **SEVERAL)) == words
    assert list(read(with_labels(root, map(show, numbers), num_labels=-1)).values()) == numbers
    lines = f"a.jpg {words[0]}\nb.jpg\t{words[1]}\n"
    assert names(listed(root, lines, **SEVERAL)) == words[:2]


@pytest.mark.parametrize(
    ("cells", "arguments", "expected"),
    [
        (["red round", "red"], {"label_separator": " "}, [["red", "round"], ["red"]]),
        (["red round", "red"], {"label_separator": "|"}, [["red round"], ["red"]]),
        (["a b", "b a"], {"class_map": ["a", "b", "b a"]}, [["a", "b"], ["b a"]]),
        (["red round"], {"num_labels": 2}, [["red", "round"]]),
        (["sea lion", "cat|dog"], {}, [["sea lion"], ["cat", "dog"]]),
        (["ox, wild|cat"], {"label_separator": "|"}, [["ox, wild", "cat"]]),
        (
            ["[cat, dog]", "{cat,ox}", "[np.str_('ox')]"],
            {},
            [["cat", "dog"], ["cat", "ox"], ["ox"]],
        ),
        (
            ["sea lion", "[noise]", "(0, 18)"],
            {"num_labels": 1},
            [["sea lion"], ["[noise]"], ["(0, 18)"]],
        ),
    ],
)
def test_names_in_a_cell_are_split_where_that_is_clear(root, cells, arguments, expected):
    assert names(with_labels(root, cells, **SEVERAL | arguments)) == expected


@pytest.mark.parametrize(
    ("cell", "arguments", "message", "in_version_1"),
    [
        ("red round", {}, "one class or several; set label_separator", ["red round"]),
        ("ox, wild|cat", {}, "set label_separator", ["ox", "wild", "cat"]),
        ("['a' ... 'z']", {}, "cannot read the list", ["['a' ... 'z']"]),
        ("['a', 'b']", {"num_labels": 1}, "got the list.*set num_labels", ["['a', 'b']"]),
    ],
)
def test_a_cell_in_doubt_is_refused(root, cell, arguments, message, in_version_1):
    pipe = with_labels(root, [cell], **SEVERAL | arguments)
    assert names(as_version_1(pipe)) == [in_version_1]
    with pytest.raises(feedline.Error, match=message):
        pipe.build()


def test_a_list_takes_another_separator_only_when_it_is_named(root):
    text = "a.jpg sea lion,cat\nb.jpg cat\n"
    with pytest.raises(feedline.Error, match=r"line 1: .*label_separator"):
        listed(root, text, **SEVERAL).build()
    assert names(listed(root, text, **SEVERAL, label_separator=",")) == [
        ["sea lion", "cat"],
        ["cat"],
    ]
    assert names(as_version_1(listed(root, text, **SEVERAL))) == [["sea", "lion,cat"], ["cat"]]
    assert read(listed(root, "a.jpg 1,2", num_labels=2, label_separator=",")) == {"a": [1, 2]}


def test_a_blank_float_label_is_nan(root):
    text = "path,x,y\na.jpg,,0.5\nb.jpg,2,\n"
    found = read(table(root, text, label_columns=["x", "y"], label_dtype=types.FLOAT))
    np.testing.assert_array_equal(list(found.values()), [[np.nan, 0.5], [2, np.nan]])
    with pytest.raises(feedline.Error, match="set label_dtype to a float"):
        table(root, text, label_columns="x").build()
    with pytest.raises(feedline.Error, match="the label is empty"):
        table(root, text, label_columns="x", label_dtype=types.FLOAT, balance_classes=True).build()


def test_ids_take_a_suffix(root):
    (root / "007.jpg").write_text("007")
    ids = {"file_suffix": ".jpg"}
    assert read(table(root, "id,label\n007,1\n", file_column="id", **ids)) == {"007": [1]}
    assert read(listed(root, "b\n007\n", num_labels=0, **ids)) == {"b": [], "007": []}
    assert read(build(lambda: fn.readers.file(files=["c"], file_root=root, **ids))) == {"c": [0]}
    with pytest.raises(feedline.Error, match="only be given with file_list or files"):
        build(lambda: fn.readers.file(file_root=root, **ids)).build()


def given(root, labels, dtype):
    files = ["a.jpg", "b.jpg"][: len(labels)]
    return build(
        lambda: fn.readers.file(files=files, file_root=root, labels=labels, label_dtype=dtype), 2
    )


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([2**53 + 1, -(2**63)], types.INT64),
        (np.array([2**63 - 1, 1]), types.INT64),
        ([2**53 + 1, 1e6], types.INT64),
        ([[2**53 + 1, 1.0], [0, 1]], types.INT64),
        ([2**64 - 1, 0], types.UINT64),
        ([0.1, 1e-300], types.FLOAT64),
        ([-np.inf, 1e300], types.FLOAT64),
    ],
)
def test_labels_stay_exact(root, labels, dtype):
    rows = [row if isinstance(row, list) else [row] for row in np.array(labels, object).tolist()]
    assert list(read(given(root, labels, dtype)).values()) == rows
    cells = with_labels(root, map(str, rows), label_dtype=dtype, num_labels=-1)
    assert list(read(cells).values()) == rows


def test_an_integer_that_a_float_may_have_rounded_is_refused(root):
    for pipe in (
        given(root, [float(2**53 + 1)], types.INT64),
        given(root, [2**63], types.INT64),
        with_labels(root, [f"{2**53 + 1}.0"], label_dtype=types.INT64),
    ):
        with pytest.raises(feedline.Error, match=r"fits? int64"):
            pipe.build()
    with pytest.raises(feedline.Error, match='expected a number, got "cat"'):
        given(root, ["cat"], types.INT64).build()


def test_a_number_in_round_brackets_is_not_taken_for_positive(root):
    assert read(with_labels(root, ["(3,)", "[4]"])) == {"a": [3], "b": [4]}
    with pytest.raises(feedline.Error, match=r'line 2.*"\(0.5\)"'):
        with_labels(root, ["(0.5)"], label_dtype=types.FLOAT).build()


def test_a_comma_among_floats_in_a_table_with_semicolons_needs_decimal(root):
    def floats(**arguments):
        text = "path;label\na.jpg;1,5\n"
        return table(root, text, num_labels=-1, label_dtype=types.FLOAT, **arguments)

    with pytest.raises(feedline.Error, match="may separate numbers or be a decimal mark"):
        floats().build()
    assert read(floats(decimal=",")) == {"a": [1.5]}
    assert read(floats(decimal=".")) == read(as_version_1(floats())) == {"a": [1, 5]}


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_read_as_pythons_csv_module_wrote_them(root, seed):
    draw = random.Random(seed)
    pieces = ["word", " ", '"', ",", ";", "\t", "\n", "\r\n", "é", "|", "\n\n"]

    def note():
        return "".join(draw.choices(pieces, k=draw.randrange(6)))

    text = io.StringIO()
    dialect = {"delimiter": draw.choice(",;\t|"), "lineterminator": draw.choice(["\n", "\r\n"])}
    writer = csv.writer(text, quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **dialect)
    writer.writerow(["before", "path", "label", "after"])
    expected = [(draw.choice("abcd"), draw.randrange(1000)) for _ in range(10)]
    for name, label in expected:
        writer.writerow([note(), f"{name}.jpg", label, note()])
        text.write(dialect["lineterminator"] * draw.randrange(2))
    contents, labels = table(root, text.getvalue()).run()
    assert [(bytes(c).decode(), n[0]) for c, n in zip(contents, labels, strict=True)] == expected

    line = text.getvalue().count("\n") + 1
    writer.writerow([note(), "a.jpg", "many", note()])
    with pytest.raises(feedline.Error, match=f'line {line}: column "label"'):
        table(root, text.getvalue()).build()
