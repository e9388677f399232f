"""Which of a folder's files are listed, and names in two Unicode forms."""

import io
import os
import unicodedata

import numpy as np
import pytest
import soundfile
from PIL import Image

import feedline
from feedline import fn
from harness import as_version_1, build


def nfd(text):
    return unicodedata.normalize("NFD", text)


def write(root, *names):
    """Each file holds its own name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(os.fsencode(name))


def reader(**arguments):
    return build(lambda: fn.readers.file(**arguments), 100)


def listed(pipe):
    return [os.path.basename(path) for path in pipe.run().paths]


def read(pipe):
    return [(os.fsdecode(bytes(c)), int(label[0])) for c, label in zip(*pipe.run(), strict=True)]


def test_the_default_filters_take_images_and_sounds_and_no_side_files(tmp_path):
    old = ["a.JPG", "a.wav"]
    new = ["b.GIF", "b.jfif", "b.Jpe", "b.avif", "b.opus", "b.MP3", "b.aiff", "b.sph", "b.m4a"]
    write(tmp_path, *old, *new, "a.txt", "a.json", "a.jpg.xmp", "Thumbs.db", "README")
    assert listed(reader(file_root=tmp_path)) == sorted(old + new)
    assert listed(as_version_1(reader(file_root=tmp_path))) == old


@pytest.mark.parametrize("name", ["b.heic", "b.JXL", "b.exr"])
def test_an_image_that_cannot_be_decoded_is_a_named_bad_sample(tmp_path, name):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")
    write(tmp_path, name)
    with pytest.raises(feedline.BatchError, match=name):
        build(lambda: fn.decoders.image(fn.readers.file(file_root=tmp_path)[0]), 2).run()


def test_a_file_with_no_extension_is_taken_by_its_content(tmp_path):
    images = {"JPEG": "a.jpg?w=9", "PNG": "b.2024"} | {
        k: k for k in ["GIF", "BMP", "PPM", "TIFF", "WEBP"]
    }
    sounds = ["WAV", "FLAC", "OGG", "MP3", "AIFF", "AU", "CAF", "W64", "RF64", "NIST"]
    for kind, name in images.items():
        Image.new("RGB", (4, 4)).save(tmp_path / name, kind)
    for kind in sounds:
        soundfile.write(data := io.BytesIO(), np.zeros(100), 16000, format=kind)
        (tmp_path / kind).write_bytes(data.getvalue())
    (tmp_path / "a.jpg~").write_bytes((tmp_path / "a.jpg?w=9").read_bytes())
    (tmp_path / "LICENSE").write_text("Use it.", "utf-16")
    (tmp_path / "notes").write_text("BMW and Audi")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "raster.hdr").write_text("ENVI\n")
    (tmp_path / "sky.HDR").write_text("#?RADIANCE\n")
    os.mkfifo(tmp_path / "pipe")
    assert listed(reader(file_root=tmp_path)) == sorted([*images.values(), *sounds, "sky.HDR"])
    assert listed(reader(file_root=tmp_path, file_filters="*.2024")) == ["b.2024"]


def test_raw_photos_and_videos_are_left_out_and_reported(tmp_path):
    write(tmp_path, "cat/a.jpg", "cat/a.NEF", "cat/b.mp4")
    with pytest.warns(UserWarning, match=r'leave out: 2, such as "cat/a\.NEF"'):
        assert listed(reader(file_root=tmp_path)) == ["a.jpg"]


def test_a_link_to_a_folder_above_is_reported(tmp_path):
    write(tmp_path, "train/cat/a.jpg", "b.jpg")
    (tmp_path / "train/cat/more").symlink_to(tmp_path)
    with pytest.warns(UserWarning, match=r'lead to a folder above.*: 1, such as "cat/more"'):
        assert listed(reader(file_root=tmp_path / "train")) == ["a.jpg"]


CLASSES = ["eel", "fox", "\u00e9lan", "\ud55c"]


def test_classes_have_the_same_numbers_in_either_unicode_form(tmp_path):
    write(tmp_path, *(f"{nfd(name)}/a.jpg" for name in CLASSES))
    numbers = {name: label for label, name in enumerate(CLASSES)}
    expected = [(f"{nfd(name)}/a.jpg", label) for name, label in numbers.items()]
    assert reader(file_root=tmp_path).class_map() == numbers
    for class_map in (None, CLASSES, list(map(nfd, CLASSES))):
        assert read(reader(file_root=tmp_path, class_map=class_map)) == expected
    one = reader(file_root=tmp_path, dir_filters=CLASSES[2], class_map=CLASSES)
    assert read(one) == expected[2:3]
    by_bytes = [(f"{name}/a.jpg", label) for label, name in enumerate(sorted(map(nfd, CLASSES)))]
    assert read(as_version_1(reader(file_root=tmp_path))) == by_bytes != expected


def test_a_name_in_two_forms_is_one_class(tmp_path):
    write(tmp_path, "a.jpg")
    rows = f"path,esp\u00e8ce\na.jpg,th\u00e9\na.jpg,{nfd('thé')}\n"
    (tmp_path / "t.csv").write_text(rows, "utf-8")
    options = {"path": tmp_path / "t.csv", "label_columns": nfd("espèce"), "named_labels": True}
    pipe = build(lambda: fn.readers.csv(**options), 2)
    assert [label for _, label in read(as_version_1(pipe))] == [1, 0]
    assert [label for _, label in read(pipe)] == [0, 0]


def test_a_listed_name_finds_its_file_in_either_form(tmp_path):
    on_disk = [nfd("été/한.jpg"), "Zoë/é.jpg", nfd("été/") + "ü.jpg", "ñ.jpg", nfd("ñ.jpg")]
    names = ["été/한.jpg", nfd("Zoë/é.jpg"), "été/" + nfd("ü.jpg"), "ñ.jpg", nfd("ñ.jpg")]
    write(tmp_path, *on_disk)
    (tmp_path / "list").write_text("".join(f"{name} 0\n" for name in names), "utf-8")
    (tmp_path / "t.csv").write_text("path,label\n" + "".join(f"{n},0\n" for n in names), "utf-8")
    for pipe in (
        reader(file_list=tmp_path / "list"),
        reader(files=[tmp_path / name for name in names]),
        build(lambda: fn.readers.csv(path=tmp_path / "t.csv"), 5),
    ):
        assert [name for name, _ in read(pipe)] == on_disk
    with pytest.raises(feedline.BatchError, match="No such file"):
        as_version_1(reader(file_list=tmp_path / "list")).run()
