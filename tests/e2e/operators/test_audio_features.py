"""From samples of sound to decibels, against numpy, on both devices."""

import numpy as np
import pytest

import feedline
from feedline import fn
from harness import noise, run, run_batch

SOUNDS = [noise(length, dtype=np.float32) / 128 - 1 for length in (1000, 333, 70)]


def test_silence_is_found_at_both_ends(device):
    sounds = [np.pad(np.ones(30, np.float32), ends) for ends in ((70, 100), (0, 0), (2, 1))]
    found = run_batch(lambda x: fn.nonsilent_region(x, window_length=4), sounds, device)
    assert np.transpose(found).tolist() == [[67, 36], [0, 30], [0, 33]]


@pytest.mark.parametrize(
    ("border", "mode"), [("clamp", "edge"), ("zero", "constant"), ("reflect", "reflect")]
)
def test_preemphasis_subtracts_the_sample_before(device, border, mode):
    (results,) = run_batch(lambda x: fn.preemphasis_filter(x, border=border), SOUNDS, device)
    for result, x in zip(results, SOUNDS, strict=True):
        np.testing.assert_allclose(result, x - 0.97 * np.pad(x, (1, 0), mode)[:-1], atol=1e-6)


@pytest.mark.parametrize(("length", "nfft"), [(64, 64), (40, 64), (25, 45), (53, 211)])
@pytest.mark.parametrize("pads", ["reflect", "constant", None])
def test_a_spectrogram_is_numpys(device, length, nfft, pads):
    def define(x):
        options = {"window_length": length, "nfft": nfft, "window_step": 16}
        options |= {"center_windows": bool(pads), "reflect_padding": pads == "reflect"}
        return fn.spectrogram(x, **options), fn.spectrogram(x, layout="tf", power=1, **options)

    for power, amplitude, x in zip(*run_batch(define, SOUNDS, device), SOUNDS, strict=True):
        wide = np.pad(x, (length // 2, length - length // 2), pads) if pads else x
        frames = np.lib.stride_tricks.sliding_window_view(wide, length)[::16]
        hann = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
        expected = np.abs(np.fft.rfft(frames * hann, nfft))
        np.testing.assert_allclose(amplitude, expected, atol=1e-4)
        np.testing.assert_allclose(power, expected.T**2, atol=1e-3)


@pytest.mark.parametrize("nfft", [65521, 2 * 32749])
def test_a_large_prime_factor_is_within_the_step_limit(nfft):
    """An FFT that takes p steps at each point for a prime factor p would be refused."""
    sound = np.random.default_rng(0).standard_normal(nfft + 19, np.float32)
    options = {"window_length": nfft, "window_step": 1, "center_windows": False}
    result = run(fn.spectrogram, sound, power=1, **options).T
    hann = np.sin(np.pi * (np.arange(nfft) + 0.5) / nfft) ** 2
    expected = np.abs(np.fft.rfft([sound[:nfft] * hann, sound[19:] * hann]))
    np.testing.assert_allclose(result[[0, 19]], expected, rtol=0, atol=2e-6 * expected.max())


@pytest.mark.parametrize("layout", ["ft", "tf"])
def test_mel_filters_are_triangles(device, layout):
    options = {"nfilter": 10, "sample_rate": 8000, "mel_formula": "htk", "normalize": False}
    identity = np.eye(129, dtype=np.float32)
    bank = run(fn.mel_filter_bank, identity, layout=layout, device=device, **options)
    edges = 700 * np.geomspace(1, 1 + 4000 / 700, 12) - 700
    expected = [
        np.interp(np.linspace(0, 4000, 129), edges[i : i + 3], [0, 1, 0]) for i in range(10)
    ]
    np.testing.assert_allclose(bank if layout == "ft" else bank.T, expected, atol=1e-5)


def test_decibels_are_relative_and_bounded_below(device):
    power = np.float32([0, 1e-9, 0.02, 2, 200])
    result = run(fn.to_decibels, power, cutoff_db=-80, device=device)
    np.testing.assert_allclose(result, [-80, -80, -40, -20, 0], atol=1e-4)
    result = run(fn.to_decibels, power, multiplier=20, reference=2, device=device)
    np.testing.assert_allclose(result, [-200, 20 * np.log10(5e-10), -40, 0, 40], atol=1e-4)
    np.testing.assert_allclose(run(fn.to_decibels, power * 0, device=device), -200, atol=1e-3)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda x: fn.spectrogram(x, center_windows=False), "too short"),
        (lambda x: fn.spectrogram(x, nfft=256), "less than window_length"),
        (lambda x: fn.spectrogram(fn.stack(x, x)), "one channel"),
        (lambda x: fn.spectrogram(x > 0), "float32"),
        (lambda x: fn.mel_filter_bank(x, freq_high=1e5), "freq_high"),
    ],
)
def test_mistakes_are_explained(define, message):
    with pytest.raises(feedline.Error, match=message):
        run_batch(define, SOUNDS)
