import gzip
import itertools
import lzma
import os
import shlex
import subprocess
import tarfile

import numpy as np
import pytest

import feedline
from containers import spoil, write_tar, write_tar_index
from feedline import fn, types
from harness import build, pillow, public_data


def reader(paths, ext=("jpg", "cls"), batch_size=100, settings=(), **arguments):
    def define():
        return fn.readers.webdataset(paths=paths, ext=list(ext), **arguments)

    return build(define, batch_size, **dict(settings))


def read(*args, **kwargs):
    return [tuple(map(bytes, row)) for row in zip(*reader(*args, **kwargs).run(), strict=True)]


def numbered(count, start=0):
    return [
        (f"{i}.{e}", f"{e}{i}".encode())
        for i in range(start, start + count)
        for e in ("jpg", "cls")
    ]


def rows(indices):
    return [(f"jpg{i}".encode(), f"cls{i}".encode()) for i in indices]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_what_the_webdataset_package_writes_reads_back(tmp_path, files):
    webdataset = pytest.importorskip("webdataset", reason="needs the dev extra")
    with webdataset.ShardWriter(str(tmp_path / "train-%03d.tar"), maxcount=8, verbose=0) as writer:
        for index, path in enumerate(files):
            sample = {"jpg": path.read_bytes(), "cls": index, "box.json": [index, 0.5]}
            writer.write({"__key__": f"sample{index:04}", **sample})
    numbers = {"parse_text": ["cls", "box.json"], "dtypes": [types.UINT8, types.INT64, types.FLOAT]}
    batch = reader(
        f"{tmp_path}/train-{{000..002}}.tar", ["png;jpg", "cls", "box.json"], **numbers
    ).run()
    assert list(map(bytes, batch[0])) == [path.read_bytes() for path in files]
    assert batch[1].as_array().tolist() == [[index] for index in range(22)]
    assert batch[2].at(21).tolist() == [21, 0.5]
    assert batch.paths[9] == f"{tmp_path}/train-001.tar:sample0009.jpg"


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_the_formats_read_alike(tmp_path, form):
    key = "é/" + "d" * 60 + "/" + "n" * (80 if form == tarfile.USTAR_FORMAT else 150)
    write_tar(tmp_path / "a.tar", [(f"{key}.jpg", b"x" * 512), (f"{key}.cls", b"")], form)
    assert read(tmp_path / "a.tar", parse_integers=False) == [(b"x" * 512, b"")]
    assert reader(tmp_path / "a.tar", ["jpg"]).run().paths == [f"{tmp_path}/a.tar:{key}.jpg"]


@pytest.mark.parametrize("form", ["gnu", "oldgnu", "posix", "ustar", "v7"])
def test_what_gnu_tar_makes_of_a_folder_reads_back(tmp_path, form):
    (folder := tmp_path / "data").mkdir()
    for name, data in [*numbered(3), ("._0.jpg", b"fork"), (".DS_Store", b""), ("README", b"")]:
        (folder / name).write_bytes(data)
    os.link(folder / "1.jpg", folder / "3.jpg")
    os.link(folder / "1.cls", folder / "3.cls")
    subprocess.run(
        ["tar", f"--format={form}", "-cf", tmp_path / "a.tar", "-C", folder, "."], check=True
    )
    assert sorted(read(tmp_path / "a.tar", missing_component_behavior="error")) == rows(
        [0, 1, 1, 2]
    )


def test_members_may_come_in_any_order_and_archives_may_be_joined(tmp_path):
    write_tar(tmp_path / "a.tar", sorted(numbered(3), key=lambda member: member[0][::-1]))
    write_tar(tmp_path / "b.tar", [*numbered(2, 2), ("__MACOSX/2.jpg", b""), (".git/2.jpg", b"")])
    (tmp_path / "joined.tar").write_bytes(
        b"".join((tmp_path / n).read_bytes() for n in ("a.tar", "b.tar"))
    )
    assert read(tmp_path / "joined.tar") == read(f"{tmp_path}/{{a,b}}.tar") == rows([0, 1, 2, 2, 3])


def test_a_key_ends_at_the_first_dot_of_the_base_name(tmp_path):
    names = ["v1.0/a.jpg", "v1.0/a.cls", "b.left.jpg", "photo 2.0.jpg", "c.JPG"]
    write_tar(tmp_path / "a.tar", [(name, name.encode()) for name in names])
    with pytest.warns(UserWarning, match="lack a member: 3 of 4"):
        found = read(tmp_path / "a.tar", missing_component_behavior="skip")
    assert found == [(b"v1.0/a.jpg", b"v1.0/a.cls")]
    found = read(tmp_path / "a.tar", ["left.jpg;0.jpg", "jpg"], missing_component_behavior="empty")
    assert found == [
        (b"", b"v1.0/a.jpg"),
        (b"b.left.jpg", b""),
        (b"photo 2.0.jpg", b""),
        (b"", b"c.JPG"),
    ]
    with pytest.raises(feedline.BatchError, match=r'sample "b" has no "jpg", only "left\.jpg"'):
        read(tmp_path / "a.tar", missing_component_behavior="error")


def test_a_shuffle_spans_all_shards_and_resumes(tmp_path):
    for shard in range(4):
        write_tar(tmp_path / f"{shard}.tar", numbered(50, 50 * shard))
    shards = [
        reader(
            f"{tmp_path}/{{0..3}}.tar", batch_size=20, random_shuffle=True, shard_id=r, num_shards=2
        )
        for r in range(2)
    ]
    first = [pipe.run() for pipe in shards]
    assert set(first[0].indices // 50) == {0, 1, 2, 3}
    resumed = reader(f"{tmp_path}/{{0..3}}.tar", batch_size=7, random_shuffle=True)
    resumed.load_state_dict(shards[0].state_dict())
    seen = [bytes(image) for batch in itertools.chain(first, resumed) for image in batch[0]]
    assert sorted(seen) == sorted(image for image, _ in rows(range(200)))


def test_one_archive_is_split_among_ranks_by_sample(tmp_path):
    write_tar(tmp_path / "a.tar", numbered(5))
    assert read(tmp_path / "a.tar", shard_id=1, num_shards=2) == rows([1, 3])


@pytest.mark.filterwarnings("ignore::feedline.SampleWarning", "ignore:.*since they lack a member")
@pytest.mark.parametrize(
    ("damage", "message", "left"),
    [
        (
            lambda p, at: os.truncate(p, at[8] + 2),
            r"truncated at byte \d+, inside a member",
            [0, 1, 2, 3],
        ),
        (
            lambda p, at: os.truncate(p, at[8] - 9),
            r"truncated inside the header at byte \d+",
            [0, 1, 2, 3],
        ),
        (lambda p, at: spoil(p, at[3] - 500), r"header is damaged at byte 3072", [0, 2, 3, 4, 5]),
    ],
)
def test_damage_is_reported_with_shard_and_offset_and_can_be_skipped(
    tmp_path, damage, message, left
):
    offsets = [
        offset for offset, _, _ in write_tar(tmp_path / "a.tar", numbered(6), tarfile.GNU_FORMAT)
    ]
    damage(tmp_path / "a.tar", offsets)
    with (
        pytest.warns(UserWarning, match=rf"a\.tar.*{message}"),
        pytest.raises(feedline.BatchError, match=rf"a\.tar.*{message}"),
    ):
        read(tmp_path / "a.tar")
    with pytest.warns(UserWarning, match=message):
        skipped = read(
            tmp_path / "a.tar", missing_component_behavior="skip", settings={"on_error": "skip"}
        )
    assert skipped == rows(left)


def test_a_sample_that_lost_a_member_to_damage_fails(tmp_path):
    spoil(tmp_path / "a.tar", write_tar(tmp_path / "a.tar", numbered(3))[3][0] - 500)
    with pytest.warns(UserWarning, match="header is damaged"):
        assert read(tmp_path / "a.tar", settings={"on_error": "skip"}) == rows([0, 2])


@pytest.mark.parametrize(("end", "left"), [(4096, [0, 2, 3, 4, 5]), (20480, [0])])
def test_zeros_in_place_of_members_draw_a_warning(tmp_path, end, left):
    write_tar(tmp_path / "a.tar", numbered(6), tarfile.GNU_FORMAT)
    with (tmp_path / "a.tar").open("r+b") as file:
        file.seek(2048)
        file.write(bytes(end - 2048))
    with pytest.warns(UserWarning, match=f"{end - 2048} bytes of zeros at byte 2048"):
        assert read(tmp_path / "a.tar") == rows(left)


def test_a_key_that_comes_again_keeps_its_neighbours(tmp_path):
    members = [("0.jpg", b"first"), *numbered(1, 1), *reversed(numbered(1))]
    write_tar(tmp_path / "a.tar", members)
    found = read(tmp_path / "a.tar", missing_component_behavior="empty")
    assert found == [(b"first", b""), *rows([1, 0])]


def test_a_symbolic_link_is_its_samples_error(tmp_path):
    (tmp_path / "a.jpg").write_text("a")
    (tmp_path / "b.jpg").symlink_to("a.jpg")
    subprocess.run(["tar", "cf", "a.tar", "a.jpg", "b.jpg"], cwd=tmp_path, check=True)
    with pytest.warns(UserWarning, match=r'"b\.jpg" is a symbolic link.*tar -h'):
        assert read(tmp_path / "a.tar", ["jpg"], settings={"on_error": "skip"}) == [(b"a",)]


def test_an_unclosed_archive_is_read_with_a_warning(tmp_path):
    os.truncate(tmp_path / "a.tar", write_tar(tmp_path / "a.tar", numbered(2))[-1][0] + 512)
    with pytest.warns(UserWarning, match="no end marker"):
        assert read(tmp_path / "a.tar") == rows([0, 1])


def test_an_archive_that_is_replaced_in_mid_run_gives_errors_and_not_wrong_data(tmp_path):
    write_tar(tmp_path / "a.tar", numbered(4, 10))
    pipe = reader(tmp_path / "a.tar")
    pipe.build()
    os.utime(tmp_path / "a.tar")  # That alone is harmless.
    assert len(pipe.run()[0]) == 4
    write_tar(tmp_path / "new.tar", numbered(4, 20))
    (tmp_path / "new.tar").rename(tmp_path / "a.tar")
    assert read(tmp_path / "a.tar") == rows(range(20, 24))
    with pytest.raises(feedline.BatchError, match="the archive has changed"):
        [pipe.run() for _ in range(4)]


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_a_compressed_shard_is_refused_with_the_command_that_unpacks_it(tmp_path, compress):
    write_tar(tmp_path / "a.tar", numbered(2))
    (packed := tmp_path / "it's packed.tar.z").write_bytes(
        compress((tmp_path / "a.tar").read_bytes())
    )
    with pytest.raises(feedline.Error, match="is compressed with") as caught:
        read(packed)
    command = str(caught.value).split("unpack it with: ")[1].split(" (defined at")[0]
    subprocess.run(command, shell=True, check=True)
    assert read(shlex.split(command)[-1]) == rows([0, 1])


def test_webdatasets_own_sample_decodes_once_unpacked(tmp_path):
    (tmp_path / "a.tar").write_bytes(
        gzip.decompress(public_data("webdataset/sample.tgz").read_bytes())
    )
    pipe = build(
        lambda: fn.decoders.image(fn.readers.webdataset(paths=tmp_path / "a.tar", ext="png")), 100
    )
    with tarfile.open(tmp_path / "a.tar") as archive:
        expected = [pillow(archive.extractfile(m)) for m in archive if m.name.endswith(".png")]
    np.testing.assert_array_equal(pipe.run()[0], expected)


def test_a_given_index_is_used_and_checked(tmp_path):
    tar, index = tmp_path / "a.tar", tmp_path / "a.idx"
    places = write_tar(tar, numbered(4))
    write_tar_index(index, places, 2)
    assert read(tar, index_paths=index) == rows(range(4))
    assert reader(tar, index_paths=index).state_dict() == reader(tar).state_dict()
    lines = [" ".join(f"{n[2:]} {o} {s}" for o, s, n in places[i : i + 2]) for i in range(0, 8, 2)]
    index.write_text("\r\n".join(["v1.1 4", *lines]))
    assert read(tar, index_paths=index) == rows(range(4))

    write_tar_index(index, places[:-2], 2)
    with pytest.raises(feedline.Error, match=r'not fit its index.*a\.idx.*leaves out "3.jpg"'):
        read(tar, index_paths=index)
    write_tar_index(index, places[:2] + places[4:], 2)
    with pytest.raises(feedline.Error, match=r'leaves out "1\.jpg"'):
        read(tar, index_paths=index)
    write_tar_index(index, write_tar(tmp_path / "b.tar", numbered(4, 5)), 2)
    with pytest.raises(feedline.Error, match="does not fit its index"):
        read(tar, index_paths=index)
    places[2], places[4] = (places[4][0], *places[2][1:]), (places[2][0], *places[4][1:])
    write_tar_index(index, places, 2)
    with pytest.raises(feedline.BatchError, match=r"1\.jpg.*the index is wrong"):
        read(tar, index_paths=index)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ext": ["jpeg", "cls"]}, 'extension "jpeg"; the archives have "cls", "jpg"'),
        ({"paths": "text"}, r'not a tar archive: it starts with "<html>'),
        ({"paths": "pointer"}, "git lfs pull"),
        ({"paths": "{a..9}.tar"}, r"\{a\.\.9\}\.tar.*No such file"),
        ({"paths": "{0..999}{0..9999}"}, "over 1000000 paths"),
        ({"index_paths": ["x", "y"]}, "names 2 files for 1 shards"),
        ({"index_paths": "text"}, r'text", line 1: expected "v1.2"'),
        ({"dtypes": [types.UINT8]}, "one for each of the 2"),
        ({"dtypes": [types.INT64] * 2}, "4 bytes, which is no whole number of int64"),
        ({"parse_text": "cls"}, 'component "cls": expected a number that fits int32, got "cls0"'),
        ({"missing_component_behavior": "ignore"}, '"empty", "skip" or "error"'),
    ],
)
def test_mistakes_are_explained(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_tar("a.tar", numbered(2))
    (tmp_path / "text").write_text("<html>Not Found")
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(feedline.Error, match=message):
        read(**{"paths": "a.tar"} | arguments)


@pytest.mark.filterwarnings("ignore::feedline.SampleWarning")
def test_a_mapped_shard_gives_its_bytes_until_it_is_cut(tmp_path, new_daemon):
    daemon = new_daemon()
    random = np.random.default_rng(0)
    content = [random.bytes(random.integers(9000, 11000)) for _ in range(256)]
    path = tmp_path / "a.tar"
    write_tar(path, [(f"{i}.jpg", data) for i, data in enumerate(content)])
    settings = {"on_error": "skip", "address": daemon.address}
    pipe = reader(path, ["jpg"], 16, settings, random_shuffle=True)

    def epoch():
        seen = set()
        for batch in pipe:
            assert list(map(bytes, batch[0])) == [content[i] for i in batch.indices]
            seen.update(batch.indices.tolist())
        return seen

    assert all(len(epoch()) == 256 for _ in range(3))
    with open(f"/proc/{daemon.process.pid}/maps") as maps:
        assert str(path) in maps.read()
    with tarfile.open(path) as archive:
        os.truncate(path, archive.getmember("240.jpg").offset_data + 8900)
    epoch()
    assert epoch() == set(range(240))
