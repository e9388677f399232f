import os
import random
import shutil

import pytest

import feedline
from feedline import fn
from harness import build


def write(root, *names):
    """Each file holds its own name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(os.fsencode(name))


def reader(batch_size=100, address=None, **arguments):
    return build(lambda: fn.readers.file(**arguments), batch_size, address=address)


def read(**arguments):
    contents, labels = reader(**arguments).run()
    return [
        (os.fsdecode(bytes(c)), int(label[0])) for c, label in zip(contents, labels, strict=True)
    ]


@pytest.mark.filterwarnings("ignore:f.* in ")
def test_classes_are_numbered_as_torchvision_does(tmp_path):
    write(tmp_path, "2/b.JPEG", "2/a.png", "10/x/deep.jpg", "10/z.jpg", "1/notes.txt", "stray.jpg")
    write(tmp_path, "2/._a.png", ".ipynb_checkpoints/c.jpg", "__MACOSX/2/a.png")
    expected = [("10/z.jpg", 1), ("10/x/deep.jpg", 1), ("2/a.png", 2), ("2/b.JPEG", 2)]
    assert read(file_root=tmp_path) == expected
    assert read(file_root=tmp_path, file_filters="*.txt") == [("1/notes.txt", 0)]
    only = {"dir_filters": "2", "class_map": ["2"], "case_sensitive_filter": True}
    assert read(file_root=tmp_path, **only) == [("2/a.png", 0)]


def test_a_flat_folder_is_one_class(tmp_path):
    write(tmp_path, "b.jpg", "a.jpg")
    assert read(file_root=tmp_path) == [("a.jpg", 0), ("b.jpg", 0)]


@pytest.mark.filterwarnings("ignore:links in ")
def test_links_are_followed_and_a_loop_repeats_nothing(tmp_path):
    write(tmp_path, "root/cat/a.jpg", "elsewhere/b.jpg")
    (tmp_path / "root/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/cat/self").symlink_to(".")
    (tmp_path / "root/cat/up").symlink_to("..")
    assert read(file_root=tmp_path / "root") == [("root/cat/a.jpg", 0), ("elsewhere/b.jpg", 1)]


@pytest.mark.filterwarnings("ignore:links in ")
def test_a_loop_through_another_class_or_above_the_root_repeats_nothing(tmp_path):
    write(tmp_path, "train/cat/a.jpg", "train/dog/b.jpg", "val/dog/c.jpg")
    (tmp_path / "train/cat/x").symlink_to("../dog")
    (tmp_path / "train/dog/y").symlink_to("../cat")
    (tmp_path / "train/cat/up").symlink_to("../..")
    assert read(file_root=tmp_path / "train") == [("train/cat/a.jpg", 0), ("train/dog/b.jpg", 1)]


@pytest.mark.filterwarnings("ignore::feedline.SampleWarning")
def test_bytes_arrive_whole_however_the_sizes_of_batches_change(tmp_path):
    draw = random.Random(1)
    sizes = [draw.choice([0, 1, 900, 5000, 5000, 5000, 300_000]) for _ in range(400)]
    contents = [draw.randbytes(size) for size in sizes]
    for index, content in enumerate(contents):
        if index % 23 != 7:
            (tmp_path / str(index)).write_bytes(content)

    def define():
        data, _ = fn.readers.file(files=list(map(str, range(400))), file_root=tmp_path)
        return data, data ^ data

    for policy in ("skip", "replace"):
        batches = list(build(define, 4, on_error=policy))
        indices = [index for batch in batches for index in batch.indices]
        assert len(indices) == (400 if policy == "replace" else 382)
        assert [bytes(x) for batch in batches for x in batch[0]] == [contents[i] for i in indices]


def test_given_files_keep_their_order_duplicates_and_any_bytes(tmp_path):
    odd = os.fsdecode(b"caf\xe9\n.jpg")
    write(tmp_path, "a.jpg", odd)
    names = [odd, "a.jpg", "a.jpg"]
    assert read(files=names, file_root=tmp_path) == list(zip(names, [0, 1, 2], strict=True))
    assert read(files=[tmp_path / "a.jpg"], labels=[-7]) == [("a.jpg", -7)]
    assert reader(files=[tmp_path / odd]).run().paths == [str(tmp_path / odd)]


@pytest.mark.parametrize(
    "text",
    [
        "my cat.jpg 0\nsub/photo 2 1\n",
        "\ufeffmy cat.jpg 0\r\n\r\nsub/photo 2 1  ",
        "my cat.jpg\t0\r  sub/photo 2 \t 1\r",
    ],
)
def test_a_list_reads_alike_however_it_was_saved(tmp_path, text):
    write(tmp_path, "my cat.jpg", "sub/photo 2")
    (tmp_path / "sub/list.txt").write_bytes(text.encode())
    shutil.copy(tmp_path / "sub/list.txt", tmp_path)
    expected = [("my cat.jpg", 0), ("sub/photo 2", 1)]
    assert read(file_list=tmp_path / "list.txt") == expected
    assert read(file_list=tmp_path / "sub/list.txt", file_root=tmp_path) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.jpg 0\r\n\r\na.jpg cat", 'line 3: .*integer label.*got "cat"'),
        (b"a.jpg 2.5", "line 1: .*integer label"),
        (b"a.jpg", "line 1: .*integer label"),
        (b"a.jpg 99999999999", "line 1: .*integer label"),
        (b"a.jpg 1 4 7", "line 1: .*several"),
        (b"a.jpg,\x1b[2J", r"a.jpg,\\x1b"),
        ("a.jpg 0".encode("utf-16-le"), "NUL bytes"),
        (b"\n\n", "lists no files"),
    ],
)
def test_a_bad_list_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(feedline.Error, match=rf"list\.txt.*{message}"):
        read(file_list=tmp_path / "list.txt")


def test_relative_paths_start_where_the_pipeline_was_made(tmp_path, monkeypatch):
    write(tmp_path, "data/a.jpg")
    monkeypatch.chdir(tmp_path)
    pipe = reader(file_root="data")
    monkeypatch.chdir("/")
    assert pipe.run().paths == [str(tmp_path / "data/a.jpg")]


def test_a_checkpoint_follows_a_moved_dataset_but_not_a_changed_one(tmp_path):
    write(tmp_path, "old/a/1.jpg", "old/a/2.jpg")
    pipe = reader(1, file_root=tmp_path / "old")
    pipe.run()
    (tmp_path / "old").rename(tmp_path / "new")
    moved = reader(1, file_root=tmp_path / "new")
    moved.load_state_dict(pipe.state_dict())
    assert moved.run().paths == [str(tmp_path / "new/a/2.jpg")]
    (tmp_path / "new/a/2.jpg").rename(tmp_path / "new/a/3.jpg")
    with pytest.raises(feedline.Error, match="another dataset"):
        reader(file_root=tmp_path / "new").load_state_dict(pipe.state_dict())


def test_two_shuffling_readers_stay_paired(files):
    def define():
        return tuple(fn.readers.file(files=f, random_shuffle=True)[1] for f in (files, files[::-1]))

    first, second = (output.as_array().ravel().tolist() for output in build(define, 22).run())
    assert first == second != sorted(first)


def test_shards_do_not_overlap_even_with_a_seed_each(files):
    seen = []
    for rank in range(2):
        pipe = reader(files=files, random_shuffle=True, seed=rank, shard_id=rank, num_shards=2)
        with pytest.warns(UserWarning, match="seed does not affect the order"):
            seen += pipe.run().indices.tolist()
    assert sorted(seen) == list(range(22))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone.jpg", "No such file"), ("pipe.jpg", "not a regular file"), ("a\0.jpg", "NUL")],
)
def test_an_unreadable_file_is_named_and_hangs_nothing(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(feedline.BatchError, match=rf"{name[:1]}.*\.jpg.*readers\.file.*{cause}"):
        read(files=[name], file_root=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs file_root, file_list or files"),
        ({"file_root": "/no/such/folder"}, '"/no/such/folder": cannot open: No such file'),
        ({"file_root": "/proc/self/ns"}, "no files in"),
        ({"files": ["a"], "labels": [1, 2]}, "2 values for 1 files"),
        ({"files": ["a"], "file_list": "b"}, "cannot be combined"),
        ({"files": ["a"], "shard_id": 1}, "less than num_shards=1"),
        ({"files": ["a"], "num_shards": 2}, "cannot split 1 samples"),
    ],
)
def test_a_bad_argument_is_explained(arguments, message):
    with pytest.raises(feedline.Error, match=message):
        read(**arguments)


def test_data_roots_confine_every_way_of_naming_a_file(tmp_path, new_daemon):
    write(tmp_path, "data/a.jpg", "data-private/b.jpg", "more/c.jpg")
    (tmp_path / "data-private/list").write_text("b.jpg 0")
    (tmp_path / "data/out").symlink_to("../data-private/b.jpg")
    (tmp_path / "data/across").symlink_to("../more/c.jpg")
    address = new_daemon("--data-root", tmp_path / "data", "--data-root", tmp_path / "more").address
    allowed = read(files=["a.jpg", "across"], file_root=tmp_path / "data", address=address)
    assert allowed == [("data/a.jpg", 0), ("more/c.jpg", 1)]
    for arguments in [
        {"file_root": tmp_path / "data-private"},
        {"file_list": tmp_path / "data-private/list"},
        {"files": [tmp_path / "data/out"]},
        {"files": [tmp_path / "data/../data-private/b.jpg"]},
    ]:
        with pytest.raises(feedline.Error, match="outside the daemon's --data-root"):
            read(**arguments, address=address)
