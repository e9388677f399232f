"""Labels beyond one integer, CSV manifests, class maps and weighted sampling."""

import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import build, cli

NAMES = ["my cat.jpg", "sub/é, b.jpg", "c.jpg"]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in NAMES:
        (tmp_path / name).write_text(name, "utf-8")
    return tmp_path


def read(reader, **arguments):
    contents, labels = build(lambda: reader(**arguments), 100).run()
    return [(bytes(c).decode(), label.tolist()) for c, label in zip(contents, labels, strict=True)]


def from_list(root, text, **arguments):
    (root / "list.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(fn.readers.file, file_list=root / "list.txt", **arguments)


def from_csv(root, text, **arguments):
    (root / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(fn.readers.csv, path=root / "table.csv", **arguments)


@pytest.mark.parametrize(
    ("labels", "declared", "expected", "complaint"),
    [
        (["cat", "ant"], {"named_labels": True}, [[1], [0]], "set named_labels"),
        (["2.5", "-1e3"], {"label_dtype": types.FLOAT}, [[2.5], [-1000]], "set label_dtype"),
        (["1 4 7", "0\t0  2"], {"num_labels": 3}, [[1, 4, 7], [0, 0, 2]], "set num_labels"),
        (["1 4 7", ""], {"num_labels": -1}, [[1, 4, 7], []], "set num_labels"),
        (["b a", "a"], {"num_labels": -1, "class_map": ["b", "a"]}, [[0, 1], [1]], "named_labels"),
        (["", ""], {"num_labels": 0}, [[], []], "line 1"),
        ([2**40, 0], {"label_dtype": types.INT64}, [[2**40], [0]], "fits int32"),
    ],
)
def test_a_declared_kind_of_label_is_read_and_an_undeclared_one_refused(
    root, labels, declared, expected, complaint
):
    text = f"my cat.jpg {labels[0]}\nc.jpg {labels[1]}\n"
    assert from_list(root, text, **declared) == list(zip(NAMES[::2], expected, strict=True))
    with pytest.raises(feedline.Error, match=complaint):
        from_list(root, text)


@pytest.mark.parametrize(
    "content",
    [
        "my cat.jpg 0\r\nsub\\é, b.jpg 1\r\n".encode("utf-16"),
        '"my cat.jpg"\t0.0\n"sub/é, b.jpg"\t+1\t\t\n'.encode(),
    ],
)
def test_a_list_reads_alike_from_windows_and_spreadsheets(root, content):
    assert from_list(root, content) == [(NAMES[0], [0]), (NAMES[1], [1])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("c.jpg 0\nsub/é, b.jpg 1".encode("cp1252"), "line 2: .*save the list as UTF-8"),
        (b"C:\\data\\c.jpg 0", "line 1: .*Windows drive"),
        (b"c.jpg,0", "line 1: .*readers.csv"),
        (b"c.jpg 1.23457E+7", "line 1: .*integer label"),
    ],
)
def test_what_a_list_leaves_in_doubt_is_refused(root, content, message):
    with pytest.raises(feedline.Error, match=message):
        from_list(root, content)


def test_given_labels_may_be_floats_or_several(root):
    given = {"files": NAMES[:2], "file_root": root}
    floats = read(fn.readers.file, **given, labels=[0.5, 2], label_dtype=types.FLOAT)
    several = read(fn.readers.file, **given, labels=[[1, 2], [3, 4]])
    assert [labels for _, labels in floats + several] == [[0.5], [2], [1, 2], [3, 4]]
    with pytest.raises(feedline.Error, match=r"0\.5 does not fit int32"):
        read(fn.readers.file, **given, labels=[0.5, 2])
    with pytest.raises(feedline.Error, match="as many labels"):
        read(fn.readers.file, **given, labels=[[1], [3, 4]])


CLEAN = 'path,label\nmy cat.jpg,0\n"sub/é, b.jpg",1\nc.jpg,2\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").rstrip(),
        "Label\tPath\r\n0\tmy cat.jpg\r\n1\tsub/é, b.jpg\r\n2\tc.jpg\r\n".encode("utf-16"),
        "sep=;\npath;label;\nmy cat.jpg;0;\nsub\\é, b.jpg;1.0;\n;;\nc.jpg;2;\n",
        'My "best" data,,\n\n,path , label\n0, my cat.jpg , 0\n\n'
        '1,"sub/é, b.jpg",TRUE\n,path,label\n2,c.jpg,"2"',
        'path,note,label\nmy cat.jpg,"two\nlines",0\n"sub/é, b.jpg",5" wide,1\nc.jpg,,2\n',
    ],
)
def test_a_manifest_reads_alike_however_it_was_saved(root, content):
    assert from_csv(root, content) == [(name, [index]) for index, name in enumerate(NAMES)]


def test_a_manifests_columns_are_chosen_by_name(root):
    text = "x;image;y;tags\n0,5;c.jpg;2;sea lion|cat\n-1;c.jpg;1e1;\n"
    pairs = {"label_columns": ["y", "x"], "label_dtype": types.FLOAT, "decimal": ","}
    tags = {"label_columns": "tags", "num_labels": -1, "named_labels": True}
    assert from_csv(root, text, file_column="image", **pairs) == [
        ("c.jpg", [2, 0.5]),
        ("c.jpg", [10, -1]),
    ]
    assert from_csv(root, text, file_column="image", **tags) == [("c.jpg", [1, 0]), ("c.jpg", [])]
    assert from_csv(root, "path\nc.jpg\n", num_labels=0) == [("c.jpg", [])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,class\nc.jpg,0", 'no header with the column "path"; the likeliest is "file, class"'),
        ("path,class\nc.jpg,0", 'line 1: the header has no column "label"'),
        ("path,label,label\nc.jpg,0,1", "more than one column"),
        ("path,label\n\nc.jpg,", 'line 3: column "label": the label is empty'),
        ("path,label\nsub/é, b.jpg,1", "line 2: has 3 cells.*needs quotes"),
        ('path,label\nc.jpg,0\n"c.jpg,1\nc.jpg,2\n', "line 3: a quote is opened and never closed"),
        ('path,label,x\nc.jpg,0,"a\nc.jpg,1,b\nc.jpg,2,"c"\n', "line 2: a quote is opened"),
        (
            "path;label\nc.jpg;1,234",
            'line 2: column "label": "1,234" is no number with decimal="."',
        ),
        ("path,label\nc.jpg,#N/A", 'line 2: column "label": expected an integer'),
        ("path,label\n,0", "line 2: .*name is empty"),
        (CLEAN.encode("cp1252"), "line 3: .*UTF-8"),
        ("path,label\n", "lists no files"),
        (b"PK\3\4\0\0", "not text"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_line(root, content, message):
    with pytest.raises(feedline.Error, match=rf"table\.csv.*{message}"):
        from_csv(root, content)


def test_validation_can_use_trainings_class_numbers(tmp_path):
    for name in ("train/1", "train/2", "train/10", "val/1", "val/2", "other/3"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "a.jpg").write_text(name)
    class_map = build(lambda: fn.readers.file(file_root=tmp_path / "train")).class_map()
    assert class_map == {"1": 0, "10": 1, "2": 2}
    for given in (class_map, list(class_map), {"2": 2, "1": 0}):
        found = read(fn.readers.file, file_root=tmp_path / "val", class_map=given)
        assert found == [("val/1", [0]), ("val/2", [2])]
    with pytest.raises(feedline.Error, match='class "3" is not in class_map'):
        read(fn.readers.file, file_root=tmp_path / "other", class_map=class_map)
    build(lambda: fn.readers.file(file_root=tmp_path / "train")).serialize(filename=tmp_path / "p")
    assert "class 1: 10\n" in cli("validate", tmp_path / "p", "--classes").stdout


def weighted(root, batch_size=3, **arguments):
    (root / "table.csv").write_text(
        "path,label,weight\n" + "c.jpg,0,1\nc.jpg,0,0\nc.jpg,1,3\n" * 100
    )
    settings = {key: arguments.pop(key) for key in ("seed", "on_error") if key in arguments}
    return build(
        lambda: fn.readers.csv(path=root / "table.csv", **arguments), batch_size, **settings
    )


def draws(pipe, epochs=1):
    return np.concatenate([batch.indices for _ in range(epochs) for batch in pipe])


@pytest.mark.parametrize(
    ("arguments", "shares"),
    [
        ({"weight_column": "weight"}, [0.25, 0, 0.75]),
        ({"weights": [0, 1, 1] * 100}, [0, 0.5, 0.5]),
        ({"balance_classes": True}, [0.25, 0.25, 0.5]),
    ],
)
def test_samples_are_drawn_in_proportion_to_their_weights(root, arguments, shares):
    found = np.bincount(draws(weighted(root, 300, **arguments), 20) % 3, minlength=3) / 6000
    np.testing.assert_allclose(found, shares, atol=0.02)
    assert ((found == 0) == (np.array(shares) == 0)).all()


def test_weighted_draws_are_pinned_shard_and_resume(root):
    options = {"weight_column": "weight", "shuffle_seed": 1}
    whole = weighted(root, 50, **options)
    whole.run()
    state = whole.state_dict()
    rest = draws(whole)
    assert rest[:6].tolist() == [233, 108, 137, 215, 83, 269]  # Checkpoints depend on these.
    for rank in range(2):
        shard = weighted(root, 25, shard_id=rank, num_shards=2, **options)
        shard.load_state_dict(state)
        np.testing.assert_array_equal(draws(shard), rest[rank::2])
    with pytest.raises(feedline.Error, match="another dataset"):
        weighted(root, balance_classes=True).load_state_dict(state)


@pytest.mark.filterwarnings("ignore::feedline.SampleWarning")
def test_a_substitute_is_never_a_sample_of_no_weight(root):
    reader = {
        "files": ["gone.jpg"] + ["c.jpg"] * 19,
        "file_root": root,
        "weights": [1, 3] + [0] * 18,
    }
    assert set(draws(build(lambda: fn.readers.file(**reader), 20, on_error="replace"), 3)) == {1}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1], "1 values for 300 samples"),
        ([-1] * 300, "has the weight -1"),
        ([0] * 300, "sum above 0"),
    ],
)
def test_bad_weights_are_explained(root, weights, message):
    with pytest.raises(feedline.Error, match=message):
        weighted(root, weights=weights).build()
