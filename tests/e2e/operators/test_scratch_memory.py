"""An operator's temporary memory counts against the daemon's limit.

Each sample here has a small input and a small output, but needs more than the limit in between.
"""

import io
import wave

import numpy as np
import pytest
from PIL import Image

import feedline
from feedline import fn, types
from harness import build


def zeros(*shape, dtype=np.float32, layout=None):
    zero = types.Constant(np.zeros([1] * len(shape), dtype), layout=layout)
    return fn.pad(zero, shape=list(shape))


def content(file):
    return types.Constant(np.frombuffer(file.getvalue(), np.uint8))


def many_channels():
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((256, 2, 44100, 0, "NONE", ""))
        sound.writeframes(bytes(256 * 2 * 10))
    return fn.decoders.audio(content(file), sample_rate=16000)[0]


def wide_image(kind, mode, width):
    file = io.BytesIO()
    Image.new(mode, (width, 1)).save(file, kind)
    return fn.decoders.image_crop(content(file), crop=[1, 1])


HUNGRY_SAMPLES = {
    "strips of a resize": lambda: fn.resize(
        zeros(1, 2**20, 1, dtype=np.uint8, layout="HWC"), size=[1, 2**13]
    ),
    "table of a resize": lambda: fn.resize(
        zeros(1, 2**18, 1, layout="HWC"), size=[1, 8], interp_type=types.INTERP_LANCZOS3
    ),
    "table of a volume's resize": lambda: fn.resize(
        zeros(1, 1, 2**18, 1, layout="DHWC"), size=[1, 1, 8], interp_type=types.INTERP_LANCZOS3
    ),
    "transform": lambda: fn.spectrogram(zeros(10), nfft=65521),
    "mel filters": lambda: fn.mel_filter_bank(zeros(400_000, 1)),
    "regions to erase": lambda: fn.erase(
        zeros(*[1] * 16), axes=[0], anchor=zeros(2**14), shape=zeros(2**14)
    ),
    "resampler": many_channels,
    "rows of libpng": lambda: wide_image("PNG", "RGBA", 400_000),
    "rows of libjpeg": lambda: wide_image("JPEG", "CMYK", 65_000),
}


@pytest.mark.parametrize("name", HUNGRY_SAMPLES)
def test_temporary_memory_is_refused_beyond_the_limit(name, new_daemon):
    daemon = new_daemon("--memory-limit", "3MiB")
    with pytest.raises(feedline.BatchError, match="--memory-limit"):
        build(HUNGRY_SAMPLES[name], address=daemon.address, prefetch_queue_depth=1).run()
    assert len(build(HUNGRY_SAMPLES[name]).run()[0]) == 1  # The usual limit has room.
