"""A dataset is listed once for all who ask at the same time, and within the memory limit."""

import concurrent.futures
import os

import pytest

import feedline
from feedline import fn
from harness import FAULTY_STORAGE, build, script, wait_until

MIB = 1 << 20


def write_list(path, lines, header="", separator=" ", ending="\n"):
    rows = (f"folder/n{i % 999:08}/picture_{i:012}.jpg{separator}{i % 999}" for i in range(lines))
    path.write_bytes((header + ending.join(rows)).encode())
    return path


def reads_of(path):
    return len(path.with_name(path.name + ".opens").read_text().splitlines())


def await_askers(path, count):
    """A reader asks for its list's version just before it joins those who are listing it."""
    marker = path.with_name(path.name + ".stats")
    wait_until(lambda: len(marker.read_text().splitlines()) >= count)


@pytest.mark.parametrize("kind", ["list", "table"])
def test_ranks_that_ask_together_share_one_listing(tmp_path, new_daemon, kind):
    daemon = new_daemon("--memory-limit", "48MiB", env=FAULTY_STORAGE)
    form = {"header": "path,label\n", "separator": ","} if kind == "table" else {}
    path = write_list(tmp_path / "all", 200_000, **form)  # It takes 9 MiB.
    for marker in ("all.opens", "all.stats", "all.hangs"):
        (tmp_path / marker).touch()

    def rank(index):
        reader = fn.readers.csv if kind == "table" else fn.readers.file
        source = {"path" if kind == "table" else "file_list": path}
        pipe = build(
            lambda: reader(**source, shard_id=index, num_shards=8, name="Reader"),
            address=daemon.address,
        )
        pipe.build()
        return pipe

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        ranks = threads.map(rank, range(8))
        try:
            await_askers(path, 8)
        finally:
            (tmp_path / "all.hangs").unlink()
        ranks = list(ranks)
    assert [pipe.epoch_size("Reader") for pipe in ranks] == [200_000] * 8
    assert reads_of(path) == 1
    assert 9 * MIB < daemon.status()["memory_standing"] < 16 * MIB
    daemon.assert_stayed_within_its_limit()
    for pipe in ranks:
        pipe.close()
    wait_until(lambda: daemon.status()["memory_used"] == 0)


def test_a_later_client_lists_a_folder_anew(tmp_path):
    def size():
        pipe = build(lambda: fn.readers.file(file_root=tmp_path, name="Reader"))
        return pipe, pipe.epoch_size("Reader")

    (tmp_path / "a.jpg").touch()
    _first, before = size()
    (tmp_path / "b.jpg").touch()
    assert (before, size()[1]) == (1, 2)


def test_a_listing_that_is_too_large_is_refused_and_leaves_nothing(tmp_path, new_daemon):
    daemon = new_daemon("--memory-limit", "8MiB")
    path = write_list(tmp_path / "all", 200_000)
    with pytest.raises(feedline.Error, match=r"readers\.file.*listings.*raise --memory-limit"):
        build(lambda: fn.readers.file(file_list=path), address=daemon.address).build()
    wait_until(lambda: daemon.status()["memory_used"] == 0)


@pytest.mark.parametrize("argument", ["file_list", "path", "annotations_file"])
def test_a_large_file_that_is_not_text_is_refused_unread(tmp_path, new_daemon, argument):
    daemon = new_daemon("--memory-limit", "16MiB")
    (path := tmp_path / "weights.bin").touch()
    os.truncate(path, 1000 * MIB)
    reader = {"file_list": fn.readers.file, "path": fn.readers.csv}.get(argument, fn.readers.coco)
    with pytest.raises(feedline.Error, match="is not text"):
        build(lambda: reader(**{argument: path})[0], address=daemon.address).build()
    daemon.assert_stayed_within_its_limit()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_are_counted_across_the_pieces_of_a_long_list(tmp_path, ending):
    # The first line is padded, so that a piece of 1 MiB ends just after the CR of a later one.
    line = "a.jpg 1" + ending
    padding = " " * ((MIB - len("a.jpg 1\r")) % len(line))
    (path := tmp_path / "all").write_bytes((padding + line * 300_000 + "b.jpg x").encode())
    with pytest.raises(feedline.Error, match="line 300001"):
        build(lambda: fn.readers.file(file_list=path)).build()


LISTER = """
    from feedline import fn
    from harness import build
    pipe = build(lambda: fn.readers.file(file_list=sys.argv[1], name="R"), address=sys.argv[2])
    print(pipe.epoch_size("R"))
    """


def test_listing_stops_when_its_client_leaves(tmp_path, new_daemon):
    # Each piece of 1 MiB takes a second to read, so the whole list would take over a minute.
    daemon = new_daemon(env=FAULTY_STORAGE | {"FEEDLINE_SLOW_MICROSECONDS": "1000000"})
    (path := tmp_path / "all").write_text(("x" * 1000 + ".jpg 1\n") * 70_000)
    with script(LISTER, path, daemon.address) as client:
        wait_until(lambda: daemon.status()["memory_standing"] > 60 * MIB)
        client.kill()
    wait_until(lambda: daemon.status()["memory_used"] == 0)


def test_listing_goes_on_for_those_who_stay(tmp_path, new_daemon):
    daemon = new_daemon(env=FAULTY_STORAGE)
    path = write_list(tmp_path / "all", 50_000)
    for marker in ("all.opens", "all.stats", "all.hangs"):
        (tmp_path / marker).touch()
    with script(LISTER, path, daemon.address) as first:
        wait_until((tmp_path / "all.is-read").exists)
        with script(LISTER, path, daemon.address) as second:
            await_askers(path, 2)
            first.kill()
            first.wait()
            assert daemon.status()["memory_standing"] > 0
            (tmp_path / "all.hangs").unlink()
            assert second.stdout.read() == "50000\n"
    assert reads_of(path) == 1
