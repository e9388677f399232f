"""A sound is decoded whole or fails, whatever its header says about its length."""

import io
import re
import struct

import numpy as np
import pytest
import soundfile

import feedline
from feedline import fn, types
from harness import as_version_1, assert_same, build, run_batch

NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 9001)
ID3V1 = b"TAG" + b"title".ljust(125, b"\0")
ID3V2 = b"ID3\3\0\0\0\0\0\x14" + bytes(20)


def encode(form, coding=None, sound=NOISE, rate=8000, **options):
    file = io.BytesIO()
    soundfile.write(file, sound, rate, coding, format=form, **options)
    return file.getvalue()


def reference(data):
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        return file.read(file.frames, "float32", always_2d=True)


def decode(*files, **options):
    arrays = [np.frombuffer(data, np.uint8) for data in files]
    return run_batch(lambda x: fn.decoders.audio(x, **options)[0], arrays)[0]


def assert_all_fail(files, message, **options):
    with pytest.raises(feedline.BatchError) as caught:
        decode(*files, **options)
    failures = [str(failure) for failure in caught.value.failures or [caught.value]]
    assert len(failures) == len(files), failures
    assert all(re.search(message, failure) for failure in failures), failures


def with_field(data, offset, layout, value):
    changed = bytearray(data)
    struct.pack_into(layout, changed, offset, value)
    return bytes(changed)


def codings(form):
    """Those that the soundfile package can write and read back."""
    if form == "MP3":
        return ["MPEG_LAYER_III"]
    return [c for c in soundfile.available_subtypes(form) if not c.startswith(("DWVW", "MPEG"))]


UNSTATED = {"IRCAM", "PAF", "PVF"}  # These state no length.
# RAW and SD2 have no header in the file.
FORMS = sorted(soundfile.available_formats().keys() - {"RAW", "SD2"})


def every_coding(form):
    files = [encode(form, coding) for coding in codings(form)]
    if form == "XI":  # libsndfile leaves out the size, which trackers write.
        return [with_field(data, 298, "<I", len(data) - 338) for data in files]
    if soundfile.check_format(form, endian="BIG"):
        files += [encode(form, endian="BIG")]
    return files


@pytest.mark.parametrize("form", FORMS)
def test_every_container_is_read_whole_and_fails_when_cut(form):
    files = every_coding(form)
    for sound, data in zip(decode(*files), files, strict=True):
        np.testing.assert_allclose(sound, reference(data), atol=1e-4)
    if form not in UNSTATED:
        assert_all_fail([data[:end] for data in files for end in (-9, -999)], "cut short|damaged")


def size_field(form, data):
    """The place and the layout of the sound's size, and how many other bytes that size counts."""
    return {
        "WAV": (data.find(b"data") + 4, "<I", 0),
        "RF64": (28, "<Q", 0),
        "W64": (data.find(b"data") + 16, "<Q", 24),
        "AIFF": (data.find(b"SSND") + 4, ">I", 8),
        "CAF": (data.find(b"data") + 4, ">Q", 4),
        "AU": (8, ">I", 0),
    }[form]


@pytest.mark.parametrize("form", ["WAV", "RF64", "W64", "AIFF", "CAF", "AU"])
def test_a_size_that_is_unknown_or_wrong(form):
    data = encode(form, "PCM_16")
    whole = reference(data)
    offset, layout, extra = size_field(form, data)
    unknown = [0, extra, 2**64 - 1, 2**63 - 1] if "Q" in layout else [0, 2**32 - 1, 0x7F000008]
    for sound in decode(*(with_field(data, offset, layout, size) for size in unknown)):
        assert_same(sound, whole)

    too_small = with_field(data, offset, layout, extra + 4000)
    assert_all_fail([too_small], "states 4000 bytes, and 14002 more follow; length_from")
    assert_same(decode(too_small, length_from="data")[0], whole)
    assert_same(decode(too_small, length_from="header")[0][:2000], whole[:2000])
    assert_same(decode(data[:-8000], length_from="data")[0], whole[:-4000])


def test_what_may_follow_a_wav_is_not_sound():
    data, odd = encode("WAV"), encode("WAV", "PCM_U8")
    chunk = b"cue " + struct.pack("<I", 4) + bytes(4)
    endings = [chunk, b"LIST\xff\0\0\0INFO", ID3V1, ID3V2, bytes(300), b"\r\n"]
    for sound in decode(*(data + ending for ending in endings), ID3V2 + data):
        assert_same(sound, reference(data))
    for sound in decode(odd + chunk, odd[:-1] + chunk, odd[:-1]):
        assert_same(sound, reference(odd))
    assert decode(encode("WAV", sound=[]) + chunk)[0].shape == (0, 1)
    assert_all_fail([data + data], "more follow")


def flac_stating(frames):
    return with_field(encode("FLAC"), 22, ">I", frames)


def test_flac_whose_length_is_unknown_or_wrong():
    data = encode("FLAC")
    for sound in decode(flac_stating(0), flac_stating(0) + ID3V1, ID3V2 + data + ID3V1):
        assert_same(sound, reference(data))
    assert_all_fail([flac_stating(0)[:-999], flac_stating(9002)], "cut short")
    assert_all_fail([flac_stating(4096), flac_stating(9000)], "more follow")
    assert_all_fail([flac_stating(0)], "max_samples=5000", max_samples=5000)
    for sound in decode(flac_stating(100), flac_stating(10**6), length_from="data"):
        assert_same(sound, reference(data))


def mp3_frames(sound):
    """The frames of an MP3 of varying bit rate. The first holds the length, and no sound."""
    data = encode("MP3", sound=sound, rate=44100, bitrate_mode="VARIABLE", compression_level=0.4)
    kbps = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320]
    frames = []
    while data:
        size = 1152 // 8 * 1000 * kbps[data[2] >> 4] // 44100 + (data[2] >> 1 & 1)
        frames.append(data[:size])
        data = data[size:]
    assert b"Xing" in frames[0]
    return frames


@pytest.mark.parametrize("order", [1, -1], ids=["loud first", "quiet first"])
def test_mp3_without_its_length_frame(order):
    frames = mp3_frames(np.concatenate([NOISE, np.zeros(30000)])[::order])
    expected, bare = reference(b"".join(frames)), b"".join(frames[1:])
    in_wav = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 0x55, 1, 44100, 0, 1, 0)
    in_wav = b"RIFF\0\0\0\0" + in_wav + b"data" + struct.pack("<I", len(bare)) + bare
    delay = 576 + 529  # The encoder's and the decoder's, which only the length frame tells of.
    for sound in decode(bare, ID3V2 + bytes(9) + bare + ID3V1, in_wav):
        assert len(sound) == 1152 * (len(frames) - 1)
        np.testing.assert_allclose(sound[delay : delay + len(expected)], expected, atol=1e-4)


def test_mp3_that_is_cut_damaged_or_joined():
    frames = mp3_frames(NOISE)
    data, bare = b"".join(frames), b"".join(frames[1:])
    holed = b"".join([*frames[1:4], bytes(len(frames[4])), *frames[5:]])
    assert_all_fail([b"".join(frames[:-1]), bare[:-9], holed], "cut short.*length_from")
    assert len(decode(bare[:-9], length_from="data")[0]) == 1152 * (len(frames) - 2)
    for sound in decode(data + data, data + ID3V1 + ID3V2 + data):
        assert len(sound) == len(NOISE) + 1152 * len(frames)
    assert_all_fail([data + encode("MP3", rate=32000)], "rate or the number of channels changes")


def test_the_links_of_a_chained_ogg_follow_each_other():
    links = [encode("OGG"), encode("OGG", "OPUS", NOISE[:3000]), encode("OGG", sound=NOISE[:77])]
    expected = np.concatenate([reference(link) for link in links])
    for sound in decode(b"".join(links), ID3V1.join([*links, b""])):
        np.testing.assert_allclose(sound, expected, atol=1e-4)
    (integers,) = decode(b"".join(links), dtype=types.INT16)
    np.testing.assert_allclose(integers / 32768, expected, atol=2e-4)
    others = [encode("OGG", rate=16000), encode("OGG", sound=NOISE[1:].reshape(-1, 2))]
    assert_all_fail([links[0] + other for other in others], "chain of sounds that differ")


@pytest.mark.parametrize("coding", ["VORBIS", "OPUS"])
def test_ogg_that_lacks_a_page(coding):
    data = encode("OGG", coding, np.tile(NOISE, 4))
    last = data.rfind(b"OggS")
    assert_all_fail([data[:last], data[:last] + data], "no page that marks its end")
    assert_all_fail([data[:-1] + bytes([data[-1] ^ 1])], "fails its checksum")
    for part in decode(data[:last], data[:-9], length_from="data"):
        np.testing.assert_allclose(part, reference(data[:last]), atol=1e-4)


def test_voc_in_several_blocks_is_refused():
    more = b"\2" + struct.pack("<I", 100)[:3] + bytes(100)
    assert_all_fail([encode("VOC")[:-1] + more + b"\0"], "several blocks")


def test_version_1_ignores_what_follows_the_stated_end(tmp_path):
    (tmp_path / "a.wav").write_bytes(encode("WAV") + b"\x80 some junk")
    pipe = build(lambda: fn.decoders.audio(fn.readers.file(files=[tmp_path / "a.wav"])[0])[0])
    assert_same(np.array(as_version_1(pipe).run()[0].at(0)), reference(encode("WAV")))
    with pytest.raises(feedline.BatchError, match="11 more follow"):
        pipe.run()


LONG = np.random.default_rng(1).uniform(-0.3, 0.3, 100_000)


def test_joined_flac_files_are_not_taken_for_the_first():
    flac = encode("FLAC")
    assert_all_fail([flac + flac], "joins several FLAC files")


@pytest.mark.parametrize("coding", ["VORBIS", "OPUS"])
def test_an_ogg_file_without_its_first_sound_page_fails(coding):
    ogg = encode("OGG", coding, LONG)
    pages = [match.start() for match in re.finditer(b"OggS", ogg)]
    assert_all_fail([ogg[: pages[2]] + ogg[pages[3] :]], "Ogg pages are missing")


def test_an_mp3_with_no_length_that_ends_in_zeros_fails():
    mp3 = encode("MP3", "MPEG_LAYER_III", LONG)
    bare = mp3[mp3.index(mp3[:2], 4) :]
    assert_same(decode(bare + bytes(100)), decode(bare))
    half = len(bare) // 2
    assert_all_fail([bare[:half] + bytes(half)], "no MPEG frame is at byte")


def test_what_follows_the_stated_frames_is_not_taken_for_sound():
    files = [encode(form, "PCM_16") + bytes(5000) for form in ("NIST", "AVR", "MAT5")]
    assert_all_fail(files, "states 9001 frames")
