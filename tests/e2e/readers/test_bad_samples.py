"""One bad file never ends a run, and a slow or hung one holds up nobody else."""

import concurrent.futures
import os
import re
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

import feedline
from containers import write_records, write_tar
from feedline import fn
from feedline import tfrecord as tfrec
from harness import FAULTY_STORAGE, build, cli, wait_until
from pipelines import decode, train

pytestmark = pytest.mark.filterwarnings("ignore:with several shards")


def joined(batches, key="indices"):
    return [item for batch in batches for item in batch[key]]


@pytest.fixture
def eight(tmp_path, files):
    """Makes eight images, each a class of its own, of which some are empty."""

    def make(*bad):
        for index in range(8):
            (tmp_path / f"data/{index}").mkdir(parents=True, exist_ok=True)
            (tmp_path / f"data/{index}/a.jpg").write_bytes(
                b"" if index in bad else files[index].read_bytes()
            )
        return tmp_path / "data"

    return make


@pytest.mark.parametrize(("policy", "count"), [("skip", 7), ("replace", 8)])
def test_ranks_keep_equal_steps_and_labels_stay_with_their_images(connect, eight, policy, count):
    clean = {
        batch["indices"][0]: batch["outputs"][0]
        for batch in connect(train(eight(), batch_size=1)).loop()
    }
    root = eight(3)
    shards = [
        connect(train(root, shard_id=r, num_shards=2, shuffle_seed=1, on_error=policy)).loop()
        for r in (0, 1)
    ]
    assert [len(batches) for batches in shards] == [1, 1]
    batches = shards[0] + shards[1]
    assert len(joined(batches)) == count
    assert np.frombuffer(b"".join(b["outputs"][1] for b in batches), np.int32).tolist() == joined(
        batches
    )
    images = np.split(np.frombuffer(b"".join(b["outputs"][0] for b in batches), np.uint8), count)
    assert (
        sum(bytes(image) == clean[i] for i, image in zip(joined(batches), images, strict=True)) == 7
    )


@pytest.mark.parametrize("policy", ["skip", "replace"])
def test_resume_stays_exact_and_each_file_is_reported_once(connect, eight, new_daemon, policy):
    daemon = new_daemon()
    pipe = train(eight(2, 5), batch_size=3, on_error=policy)
    client = connect(pipe, daemon)
    states, batches = zip(*((client.state(), client.run()) for _ in range(9)), strict=True)
    assert sum(batch.pop("tolerated") for batch in batches) == 2
    assert daemon.streams("bad_samples") == [2]
    daemon.kill()
    daemon.start()
    for state, expected in zip(states[::-1], batches[::-1], strict=True):
        client.load(state)
        assert client.run() == expected | {"tolerated": 0}


def test_if_a_whole_batch_fails_it_holds_one_substitute_marked_as_padding(connect, eight):
    batches = connect(decode(sorted(eight(2, 3).glob("*/*")), batch_size=2, on_error="skip")).run
    assert [batches()["is_padding"] for _ in range(3)] == [[False, False], [True], [False, False]]


@pytest.mark.parametrize("policy", ["skip", "replace"])
def test_a_wholly_bad_dataset_stops_at_once(connect, eight, policy):
    client = connect(train(eight(*range(8)), on_error=policy))
    with pytest.raises(feedline.Error, match=r"16 substitutes in a row failed.*a\.jpg.*empty"):
        client.run()
    with pytest.raises(
        feedline.Error, match=r"8 of 8 samples have failed.*max_failure_share=0.5.*a\.jpg"
    ):
        client.run()


@pytest.mark.parametrize(
    ("bad", "share", "good_batches"), [(2, None, None), (3, None, 7), (3, 1, None), (1, 0.2, 7)]
)
def test_the_share_of_failures_is_judged_after_32_samples(connect, eight, bad, share, good_batches):
    paths = sorted(eight(*range(bad)).glob("*/*"))[:4] * 50
    client = connect(decode(paths, on_error="skip", max_failure_share=share))
    for _ in range(good_batches or 50):
        client.run()
    if good_batches:
        with pytest.raises(feedline.Error, match=f"{8 * bad} of 32 samples have failed"):
            client.run()


def test_a_batch_error_lists_every_sample_that_failed(eight):
    with pytest.raises(feedline.BatchError) as caught:
        decode(sorted(eight(1, 3).glob("*/*"))).run()
    assert [str(error).split("/")[-2] for error in caught.value.failures] == ["1", "3"]


@pytest.fixture
def seventh_is_corrupt(tmp_path, files):
    """Ten samples as a folder, a tar and a TFRecord file: each reader, by its name for that one."""
    pytest.importorskip("tfrecord", reason="needs the dev extra")
    contents = [
        path.read_bytes()[: 900 if index == 6 else None] for index, path in enumerate(files[:10])
    ]
    (tmp_path / "folder").mkdir()
    for index, data in enumerate(contents):
        (tmp_path / f"folder/{index}.jpg").write_bytes(data)
    write_tar(tmp_path / "a.tar", [(f"{index}.jpg", data) for index, data in enumerate(contents)])
    write_records(tmp_path / "a.tfrecord", [{"image/encoded": (data, "byte")} for data in contents])
    feature = {"image/encoded": tfrec.FixedLenFeature([], tfrec.string, "")}
    shuffle = {"random_shuffle": True}
    return {
        "folder/6.jpg": lambda: fn.readers.file(file_root=tmp_path / "folder", **shuffle)[0],
        "a.tar:6.jpg": lambda: fn.readers.webdataset(
            paths=tmp_path / "a.tar", ext="jpg", **shuffle
        ),
        "a.tfrecord:record 6": lambda: fn.readers.tfrecord(
            path=tmp_path / "a.tfrecord", features=feature, **shuffle
        )["image/encoded"],
    }


def test_an_error_names_path_member_or_record_operator_and_cause(seventh_is_corrupt, device):
    for source, reader in seventh_is_corrupt.items():
        where = "mixed" if device == "gpu" else "cpu"
        pipe = build(lambda r=reader, w=where: fn.decoders.image(r(), device=w, name="D"), 2)
        indices, errors = [], []
        for _ in range(5):
            try:
                indices += pipe.run().indices.tolist()
            except feedline.BatchError as error:
                errors.append(str(error))
        assert (len(indices), len(errors)) == (8, 1)
        assert (
            f'{source}": operator "D" (decoders.image): bad JPEG: the file is truncated'
            in errors[0]
        )


def test_scan_lists_what_is_wrong(seventh_is_corrupt, tmp_path):
    for source, path in zip(seventh_is_corrupt, ["folder", "a.tar", "a.tfrecord"], strict=True):
        result = cli("scan", tmp_path / path)
        bad, summary = result.stdout.splitlines()
        assert source in bad
        assert (summary.split(": ")[1], result.returncode) == ("10 samples, 1 bad", 1)
        assert cli("scan", tmp_path / path, "--no-decode").returncode == 0
    assert "several kinds of data; choose --reader file for" in cli("scan", tmp_path).stderr
    assert "webdataset: 10 samples" in cli("scan", tmp_path, "--reader", "webdataset").stdout
    (tmp_path / "flat").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "flat/photo-of-cat.jpg")
    both = cli("scan", tmp_path / "flat", tmp_path / "folder")
    assert (re.findall(r"(\d+) bad", both.stdout), both.returncode) == (["0", "1"], 1)


def test_scan_takes_every_other_kind_of_dataset(eight, tmp_path):
    root = eight(*range(1, 8))
    (root / "empty").mkdir()
    lines = cli("scan", root).stdout.splitlines()
    assert 'no samples: 1, such as "empty"' in lines[0]
    assert (len(lines), lines[-1]) == (9, "readers.file: 8 samples in 9 classes, 7 bad")
    (root / "list.txt").write_text("0/a.jpg 0\ngone.jpg 1\n")
    (root / "table.csv").write_text("image,label\n0/a.jpg,0\ngone.jpg,1\n")
    (root / "coco.json").write_text(
        '{"images": [{"id": 1, "file_name": "0/a.jpg"}, {"id": 2, "file_name": "gone.jpg"}]}'
    )
    for arguments in (["list.txt"], ["table.csv", "--set", "file_column=image"], ["coco.json"]):
        bad, summary = cli("scan", *arguments, cwd=root).stdout.splitlines()
        assert "gone.jpg" in bad
        assert summary.endswith("2 samples, 1 bad")
    (tmp_path / "arrays/inner").mkdir(parents=True)
    np.save(tmp_path / "arrays/inner/a.npy", [1])
    assert (
        cli("scan", tmp_path / "arrays", check=True).stdout == "readers.numpy: 1 samples, 0 bad\n"
    )
    assert "No such file" in cli("scan", tmp_path / "nothing").stderr


@pytest.mark.parametrize("fate", [os.remove, lambda path: os.truncate(path, 100)])
def test_a_file_that_shrinks_or_vanishes_in_mid_read_is_that_samples_error(eight, new_daemon, fate):
    daemon = new_daemon(env=FAULTY_STORAGE)
    paths = sorted(eight().glob("*/*"))
    pipe = decode(paths, on_error="skip", prefetch_queue_depth=1, address=daemon.address)
    (hangs := paths[1].with_suffix(".jpg.hangs")).touch()
    with (
        concurrent.futures.ThreadPoolExecutor(1) as thread,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        first = thread.submit(pipe.run)
        wait_until(paths[1].with_suffix(".jpg.is-read").exists)
        fate(paths[1])
        fate(paths[5])
        hangs.unlink()
        # A file that is removed while it is open can still be read.
        assert first.result().indices.tolist() == ([0, 1, 2, 3] if fate is os.remove else [0, 2, 3])
        assert pipe.run().indices.tolist() == [4, 6, 7]
    assert ("No such file" if fate is os.remove else "shrank") in str(caught[0].message)


def test_a_hung_read_stalls_only_its_own_stream(dataset, tmp_path, new_daemon):
    daemon = new_daemon("--threads", 1, env=FAULTY_STORAGE)
    paths = sorted(shutil.copytree(dataset, tmp_path / "data").glob("*/*"))
    for path in paths[:4]:
        path.with_suffix(".jpg.hangs").touch()
    stalled, sharing = (decode(paths, address=daemon.address) for _ in range(2))
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        try:
            first = thread.submit(stalled.run)
            # All of a batch's reads are under way at once.
            wait_until(lambda: len(list(tmp_path.glob("*/*/*.is-read"))) > 1)
            assert len(list(train(dataset, address=daemon.address))) == 6
            sharing.load_state_dict(sharing.state_dict() | {"position": 4})
            assert [len(sharing.run()[0]) for _ in range(3)] == [4] * 3
            assert not first.done()
        finally:
            for path in paths[:4]:
                path.with_suffix(".jpg.hangs").unlink()
        assert first.result().indices.tolist() == [0, 1, 2, 3]
