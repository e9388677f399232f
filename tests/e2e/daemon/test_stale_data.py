"""Files that have changed: after a client goes back, and on one replica of several."""

import tarfile
from types import SimpleNamespace

import pytest

import feedline
from feedline import fn
from harness import build
from network import port_of


def write(folder, count, byte):
    folder.mkdir(exist_ok=True)
    for index in range(count):
        (folder / f"{index:04}.bin").write_bytes(bytes([byte]))


def reader(folder, count, batch_size=4, **settings):
    files = [f"{folder}/{index:04}.bin" for index in range(count)]
    return build(lambda: fn.readers.file(files=files)[0], batch_size, **settings)


def content(batches):
    return b"".join(batch["outputs"][0] for batch in batches)


@pytest.mark.parametrize("how", ["set_epoch", "load"])
def test_a_client_that_goes_back_gets_the_present_bytes(connect, tmp_path, how):
    write(tmp_path, 12, 0)
    client = connect(reader(tmp_path, 12))
    start = client.state()
    for byte in (1, 2, 3):
        assert content(client.loop()) == bytes([byte - 1] * 12)
        write(tmp_path, 12, byte)
        client.set_epoch(0) if how == "set_epoch" else client.load(start)


def test_going_back_computes_only_the_batches_that_changed(connect, new_daemon, tmp_path):
    daemon = new_daemon()
    write(tmp_path, 40, 0)
    client = connect(reader(tmp_path, 40), daemon)
    client.loop()
    (tmp_path / "0005.bin").write_bytes(b"x")
    client.set_epoch(0)
    assert content(client.loop(8)) == bytes(5) + b"x" + bytes(26)
    assert daemon.streams("shared_batches")[0] >= 7


@pytest.fixture
def replicas(new_daemon, tmp_path):
    """Two daemons that each find their own folder, a or b, at /proc/self/cwd."""
    for name in "ab":
        (tmp_path / name).mkdir()
    flags = ("--listen", "127.0.0.1:0", "--data-root", tmp_path)
    ports = [port_of(new_daemon(*flags, cwd=tmp_path / name)) for name in "ab"]
    return SimpleNamespace(address=",".join(ports))


def test_replicas_compare_the_size_of_every_file(connect, replicas, tmp_path):
    for name in "ab":
        write(tmp_path / name, 512, 0)
    (tmp_path / "b/0007.bin").unlink()  # A link counts as the file that it leads to.
    (tmp_path / "b/0007.bin").symlink_to("0008.bin")
    assert content(connect(reader("/proc/self/cwd", 9), replicas).loop(2)) == bytes(8)
    (tmp_path / "b/0301.bin").write_bytes(b"longer")  # At the start only even ones are read.
    with pytest.raises(feedline.Error, match="differs from the first in the sizes of"):
        connect(reader("/proc/self/cwd", 512), replicas).run()


def test_replicas_of_equal_shards_agree(connect, replicas, tmp_path):
    write(tmp_path / "members", 600, 7)
    for name in "ab":
        with tarfile.open(tmp_path / name / "0.tar", "w") as shard:
            for member in sorted((tmp_path / "members").iterdir()):
                shard.add(member, member.name)
    pipe = build(lambda: fn.readers.webdataset(paths=["/proc/self/cwd/0.tar"], ext=["bin"]), 64)
    assert content(connect(pipe, replicas).loop()) == bytes([7] * 600)


def test_replicas_find_a_file_that_changes_while_they_run(connect, replicas, tmp_path):
    for name in "ab":
        write(tmp_path / name, 48, 0)
    client = connect(reader("/proc/self/cwd", 48, batch_size=16), replicas)
    assert content(client.loop() + client.loop()) == bytes(96)
    (tmp_path / "b/0021.bin").write_bytes(b"x")
    with pytest.raises(feedline.Error, match=r"replicas at .* differ in the content of .*0021.bin"):
        [client.loop() for _ in range(6)]  # Four epochs probe every sample of a batch of 16.
