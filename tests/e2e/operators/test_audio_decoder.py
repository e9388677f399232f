"""decoders.audio against the soundfile package, which also writes its inputs."""

import io

import numpy as np
import pytest
import soundfile

import feedline
from feedline import fn, types
from harness import assert_same, run_batch


def tones(rate, *hertz, seconds=0.5):
    return np.sin(2 * np.pi * np.outer(np.arange(rate * seconds) / rate, hertz)) / 2


def encode(sound, rate=16000, form="WAV", coding=None):
    file = io.BytesIO()
    soundfile.write(file, sound, rate, coding, format=form)
    return file.getvalue()


def decode(data, **options):
    outputs = run_batch(lambda x: fn.decoders.audio(x, **options), [np.frombuffer(data, np.uint8)])
    return [output[0] for output in outputs]


KINDS = [("WAV", c) for c in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW")]
KINDS += [("WAVEX", "PCM_16"), ("FLAC", "PCM_16"), ("OGG", "VORBIS"), ("OGG", "OPUS")]


@pytest.mark.parametrize(("form", "coding"), KINDS)
def test_each_kind_decodes(form, coding):
    data = encode(tones(16000, 440, 1000), form=form, coding=coding)
    expected, _ = soundfile.read(io.BytesIO(data), dtype="float32")
    sound, rate = decode(data)
    assert (sound.dtype, rate) == (np.float32, 16000)
    np.testing.assert_allclose(sound, expected, atol=1e-4)
    np.testing.assert_allclose(decode(data, downmix=True)[0], expected.mean(1), atol=1e-4)
    np.testing.assert_allclose(decode(data, dtype=types.INT16)[0] / 32768, expected, atol=2e-4)


def test_integers_come_back_exactly():
    sound = np.int16([[-32768], [-1], [0], [32767]])
    assert_same(decode(encode(sound, form="FLAC"), dtype=types.INT16)[0], sound)


@pytest.mark.parametrize("rate", [8000, 15000, 44100])
def test_resampling_keeps_the_tones(rate):
    sound, given = decode(encode(tones(16000, 440, 1000)), sample_rate=rate)
    assert given == rate
    np.testing.assert_allclose(sound[200:-200], tones(rate, 440, 1000)[200:-200], atol=1e-3)


def test_what_the_new_rate_cannot_hold_is_removed():
    sound, _ = decode(encode(tones(16000, 7000)), sample_rate=8000)
    assert np.abs(sound[200:-200]).max() < 1e-3


@pytest.mark.parametrize("frames", [0, 1])
def test_the_shortest_sounds_decode(frames):
    data = encode(np.zeros((frames, 2)))
    assert decode(data)[0].shape == (frames, 2)
    assert decode(data, sample_rate=32000, downmix=True)[0].shape == (2 * frames,)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", {}, "the file is empty"),
        (b"<html>Not found</html>", {}, "not a WAV, FLAC or Ogg"),
        (encode(tones(16000, 440))[:-999], {}, "cut short"),
        (encode(tones(16000, 440), form="FLAC")[:-999], {}, "cut short|damaged"),
        (encode(tones(16000, 440, seconds=9), form="OGG")[:-999], {}, "cut short"),
        (encode(tones(16000, 440)), {"max_samples": 7999}, "max_samples=7999"),
        (encode(tones(16000, 440)), {"sample_rate": 1e9}, "factor of 256"),
    ],
    ids=["empty", "text", "cut wav", "cut flac", "cut ogg", "too long", "too fast"],
)
def test_bad_sounds_are_explained(data, options, message):
    with pytest.raises(feedline.BatchError, match=message):
        decode(data, **options)


def test_bad_vorbis_headers_never_reach_libsndfile_which_would_leak():
    data = encode(tones(16000, 440), form="OGG")
    for bad in (data[:58], data[:999], data[:200] + b"damage" + data[206:], data[:30] + data):
        with pytest.raises(feedline.BatchError, match="Vorbis headers are cut short or damaged"):
            decode(bad)


@pytest.mark.parametrize("unknown", [b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x00\xf0\xff\x7f"])
def test_a_wav_that_was_written_to_a_pipe_decodes(unknown):
    data = encode(tones(16000, 440))
    assert_same(decode(data[:4] + unknown + data[8:40] + unknown + data[44:])[0], decode(data)[0])
