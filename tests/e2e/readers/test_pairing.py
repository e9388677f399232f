"""Readers side by side: which file of one meets which of the other."""

import json
import unicodedata

import numpy as np
import pytest

import feedline
from feedline import fn
from harness import as_version_1, build

IDS = range(1, 13)


def write(root, names):
    """Each file holds its place in `names`."""
    for place, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(bytes([place]))
    return root


def side_by_side(*readers):
    return build(lambda: tuple(fn.readers.file(**reader)[0] for reader in readers), 100)


def folders(root, *names, **arguments):
    readers = [{"file_root": write(root / f"side{i}", side)} for i, side in enumerate(names)]
    return side_by_side(*readers[:-1], readers[-1] | arguments)


def places(pipe):
    return [[int(sample[0]) for sample in output] for output in pipe.run()]


def numbered(pattern, ids=IDS):
    return [pattern.format(i=i, group=i % 2 * 9 + 1, frame=i // 2, word="z" * i) for i in ids]


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("{i}.png", "{i}_mask.png"),
        ("{i}.jpg", "{i:05}.png"),
        ("img_{i:03}.JPG", "Mask-{i}.png"),
        ("{i}.png", "{i}x2.png"),
        ("{i}_jpg.rf.{word}3.jpg", "{i}.png"),
        ("{i}.png", "{i}_{group}_0.{frame}.png"),
        ("clean_fileid_{i}.wav", "book_{frame}_snr{group}_fileid_{i}.wav"),
        ("case_{i}_0000.tif", "case_{i}.tif"),
        ("{word}.png", "{word}zone.png"),
        ("{word}.{i}.jpg", "{word}.{i}.seg.png"),
        ("um_{i:02}.png", "um_road_{i}.png"),
        ("c{group}/c_{i:02}_leftImg8bit.png", "c{group}/c_{i}_gtFine_labelIds.png"),
        ("{group}/{frame}.jpg", "{group}_gt/{frame}.png"),
        ("{group}/image_2/{frame}.png", "{group}_right/image_3/{frame}.png"),
        ("case{i}/image.png", "case{i:03}/labels/all.png"),
        ("video{group}/{frame}.jpg", "video{group}_{frame}.png"),
        ("class{group}/{i}.jpg", "{i}.png"),
        ("caf\u00e9{word}.png", unicodedata.normalize("NFD", "caf\u00e9{word}_z.png")),
    ],
)
def test_names_that_correspond_are_paired(tmp_path, images, masks):
    first, second = places(folders(tmp_path, numbered(images), numbered(masks)))
    assert first == second
    assert sorted(first) == list(range(len(IDS)))


def test_version_1_and_pair_by_position_keep_the_listed_order(tmp_path):
    images, masks = numbered("{i}.png"), numbered("{i}_mask.png")
    listed = [[side.index(name) for name in sorted(side)] for side in (images, masks)]
    assert listed[0] != listed[1]
    assert places(as_version_1(folders(tmp_path, images, masks))) == listed
    assert places(folders(tmp_path, images, masks, pair_by="position")) == listed
    roots = [{"file_root": tmp_path / "side0"}, {"file_root": tmp_path / "side1"}]
    assert places(side_by_side(roots[0] | {"pair_by": "position"}, roots[1])) == listed


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (
            numbered("{i}_mask.png", [*IDS[:6], *IDS[7:], 40]),
            r'no partner for ".*/7\.png", nor for ".*/40_mask\.png".*pair_by="position"',
        ),
        (
            [*numbered("{i}_mask.png", IDS[1:]), "legend.png"],
            r'no partner for ".*/1\.png", nor for ".*/legend\.png"',
        ),
        (numbered("{i}.png", range(10, 22)), r'no partner for ".*/1\.png" and 8 more'),
        (numbered("{i}_mask.png", IDS[:-1]), r'".*/12\.png"\. .*length \(12 and 11\)'),
    ],
)
def test_names_that_correspond_in_part_are_refused(tmp_path, masks, message):
    with pytest.raises(feedline.Error, match=message):
        folders(tmp_path, numbered("{i}.png"), masks).build()


def test_equal_frame_numbers_do_not_hide_a_missing_video(tmp_path):
    images, masks = (
        [f"{video}/{frame}.png" for video in videos for frame in range(3)]
        for videos in (["ant", "bee", "cat"], ["ant", "cat", "dog"])
    )
    with pytest.raises(feedline.Error, match=r"bee/0\.png.*dog/0\.png"):
        folders(tmp_path, images, masks).build()


def test_a_file_with_two_possible_partners_is_refused(tmp_path):
    with pytest.raises(feedline.Error, match="several possible partners"):
        folders(tmp_path, ["1.jpg", "1.png", "10.png"], ["1_m.jpg", "1_m.png", "10_m.png"]).build()


def test_unrelated_names_are_paired_by_position_unless_asked_otherwise(tmp_path):
    horses = numbered("n02381460_{i}.jpg", [1001, 1002, 1003, 1006, 1008, 1009])
    zebras = numbered("n02391049_{i}.jpg", [1003, 1012, 1027, 1041, 1047, 1054])
    assert places(folders(tmp_path, horses, zebras)) == [list(range(6))] * 2
    with pytest.raises(feedline.Error, match="do not correspond"):
        folders(tmp_path, horses, zebras, pair_by="name").build()


def test_a_third_reader_pairs_with_the_one_that_it_corresponds_to(tmp_path):
    sides = numbered("{word}.png"), numbered("{i}.png"), numbered("{i}_depth.png")
    _, second, third = places(folders(tmp_path, *sides))
    assert second == third


def test_a_list_is_reordered_only_on_request_and_keeps_its_labels_and_weights(tmp_path):
    images, masks = numbered("{i}.png"), numbered("{i}_mask.png")
    folder = {"file_root": write(tmp_path / "images", images)}
    listed = {"file_root": write(tmp_path / "masks", masks), "files": masks}
    assert places(side_by_side(listed, folder)) == [list(range(12))] * 2
    for first in (folder, folder | {"files": sorted(images)}):
        with pytest.raises(feedline.Error, match=r'10\.png" would meet .*/2_mask.*pair_by="name"'):
            side_by_side(first, listed).build()

    def define():
        image, _ = fn.readers.file(**folder)
        weights = [float(i in (2, 11)) for i in IDS]
        return image, *fn.readers.file(**listed, labels=list(IDS), weights=weights, pair_by="name")

    batch = build(define, 12).run()
    image, mask, label = (output.as_array().ravel().tolist() for output in batch)
    assert set(label) == {2, 11}
    assert image == mask == [i - 1 for i in label]
    assert batch.paths == [str(tmp_path / f"images/{i}.png") for i in label]


def test_an_error_names_the_mask_that_was_paired(tmp_path):
    pipe = folders(tmp_path, numbered("{i}.png"), numbered("{i}_mask.png"))
    pipe.build()
    (tmp_path / "side1/1_mask.png").unlink()
    with pytest.raises(feedline.BatchError, match=r"side1/1_mask\.png"):
        pipe.run()


def test_pairs_that_the_user_made_stay(tmp_path):
    frames, styles = numbered("frames/{i}.png"), numbered("styles/{i}.png")
    write(tmp_path, frames + styles)
    now, then = ({"file_root": tmp_path, "files": part} for part in (frames[:-1], frames[1:]))
    assert places(side_by_side(now, then)) == [list(range(11)), list(range(1, 12))]
    rows = [f"{frame},{style}" for frame, style in zip(frames, styles[::-1], strict=True)]
    (tmp_path / "pairs.csv").write_text("\n".join(["a,b", *rows]))
    table = {"path": tmp_path / "pairs.csv", "num_labels": 0}
    pipe = build(lambda: tuple(fn.readers.csv(**table, file_column=c)[0] for c in "ab"), 12)
    assert places(pipe) == [list(range(12)), list(range(23, 11, -1))]


def test_arrays_pair_with_images_and_shuffle_with_them(tmp_path):
    write(tmp_path, numbered("{i}.png"))
    for place, name in enumerate(numbered("{i}_y.npy")):
        np.save(tmp_path / name, [place])
    options = {"file_root": tmp_path, "random_shuffle": True}
    pipe = build(lambda: (fn.readers.file(**options)[0], fn.readers.numpy(**options)), 12)
    first, second = places(pipe)
    assert first == second


def test_a_folder_of_masks_follows_a_coco_file(tmp_path):
    names = numbered("{i}.jpg")
    images = [{"id": i, "file_name": f"{i}.jpg", "width": 1, "height": 1} for i in IDS]
    coco = write(tmp_path / "images", names) / "coco.json"
    coco.write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    masks = write(tmp_path / "masks", numbered("{i}.png"))
    readers = [
        lambda: fn.readers.coco(annotations_file=coco)[0],
        lambda: fn.readers.file(file_root=masks)[0],
    ]
    assert places(build(lambda: tuple(read() for read in readers), 12)) == [list(range(12))] * 2
    with pytest.raises(feedline.Error, match="create this reader before that one"):
        build(lambda: tuple(read() for read in readers[::-1])).build()
