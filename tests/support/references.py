"""Formulas in numpy and Pillow for the steps of the example pipelines."""

import numpy as np
from PIL import Image

MEAN = np.array([0.485, 0.456, 0.406]) * 255
STD = np.array([0.229, 0.224, 0.225]) * 255
TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])


def levels(normalized):
    """Undoes ImageNet's normalization of a CHW image, and returns HWC values from 0 to 255."""
    return np.moveaxis(normalized, 0, -1) * STD + MEAN


def resized(image, height, width, kind=Image.Resampling.BILINEAR):
    return np.asarray(Image.fromarray(image).resize((width, height), kind))


def to_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def turn_colours(image, hue, saturation):
    """Rotates the chroma in YIQ by `hue` degrees, and scales it."""
    cos, sin = saturation * np.cos(np.radians(hue)), saturation * np.sin(np.radians(hue))
    turn = np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])
    return image @ (np.linalg.inv(TO_YIQ) @ turn @ TO_YIQ).T


def blurred(array, sigma, radius, axes):
    """Applies a Gaussian filter along each axis. Beyond its edges, the array is mirrored."""
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)

    def blur(row):
        return np.convolve(np.pad(row, radius, "reflect"), weights / weights.sum(), "valid")

    for axis in axes:
        array = np.apply_along_axis(blur, axis, array)
    return array


def enlarged(array, size, axes):
    """Interpolates along each axis with Keys's cubic. Beyond its edges, the array repeats them."""
    for axis in axes:
        length = array.shape[axis]
        centres = (np.arange(size) + 0.5) * length / size - 0.5
        taps = np.arange(-2, length + 2)
        x = np.abs(centres[:, None] - taps)
        near, far = 1.5 * x**3 - 2.5 * x**2 + 1, -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2
        weights = np.select([x < 1, x < 2], [near, far])
        padded = array.take(taps, axis, mode="clip")
        array = np.moveaxis(np.tensordot(weights, padded, (1, axis)), 0, axis)
    return array


def overlaps(boxes, others):
    """Returns the intersection over union of each box with each of the others."""
    a, b = boxes[:, None], others[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    common = sides.clip(0).prod(-1)
    return common / (sum((x[..., 2:] - x[..., :2]).prod(-1) for x in (a, b)) - common)


def power_spectrogram(sound, window_length, step, nfft):
    """Returns frequencies by frames, for Hann windows that are centred on the steps."""
    hann = np.sin(np.pi * (np.arange(window_length) + 0.5) / window_length) ** 2
    padded = np.pad(sound, window_length // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, window_length)[::step]
    return np.abs(np.fft.rfft(frames * hann, nfft)).T ** 2


def mel_filters(count, rate, nfft):
    """Returns triangles of area 1 on Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    mels = np.linspace(0, 15 + 27 * np.log(rate / 2000) / np.log(6.4), count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(nfft, 1 / rate)
    triples = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, x, [0, 2 / (x[2] - x[0]), 0]) for x in triples])
