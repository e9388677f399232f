"""Computes padded log-mel features for speech recognition, as Jasper and RNN-T take them."""

import argparse
import math

from feedline import fn, pipeline_def
from feedline.data_node import DataNode

RATE = 16000


@pipeline_def(batch_size=16, seed=1)
def features(root: str, device: str = "cpu") -> tuple[DataNode, DataNode, DataNode]:
    files, labels = fn.readers.file(file_root=root, shuffle_after_epoch=True, name="Reader")
    speed = fn.random.uniform(range=[0.85, 1.15])
    sound, _ = fn.decoders.audio(files, sample_rate=speed * RATE, downmix=True)
    begin, length = fn.nonsilent_region(sound, cutoff_db=-60)
    sound = fn.slice(sound, begin, length, axes=[0])
    if device == "gpu":
        sound = sound.gpu()

    sound = fn.preemphasis_filter(sound + fn.random.normal(sound, stddev=1e-5))
    power = fn.spectrogram(sound, nfft=512, window_length=320, window_step=160)
    mel = fn.mel_filter_bank(power, sample_rate=RATE, nfilter=80)
    logs = fn.to_decibels(mel, multiplier=math.log(10), reference=1.0, cutoff_db=math.log(1e-20))
    logs = fn.normalize(logs, axes=[1])
    # This masks two bands of frequencies, as SpecAugment does.
    logs = fn.erase(
        logs,
        axes=[0],
        anchor=fn.random.uniform(range=[0, 60], shape=[2]),
        shape=fn.random.uniform(range=[0, 20], shape=[2]),
    )
    return fn.pad(logs, axes=[1], align=16), logs.shape()[1], labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    for logs, frames, _ in features(**vars(parser.parse_args())):
        print(logs.as_cpu().as_array().shape, frames.as_array().tolist())


if __name__ == "__main__":
    main()
