import librosa
import numpy as np
import pytest
import torch

from glmt_lobes import DomainNormalizer, LogMel


def sound(samples, seed=0):
    random = np.random.default_rng(seed)
    tone = np.sin(2 * np.pi * 440 * np.arange(samples) / 16000)
    return (0.3 * tone + 0.01 * random.standard_normal(samples)).astype(np.float32)


def by_librosa(samples):
    spectrum = librosa.stft(samples, n_fft=2048, hop_length=255, window=np.hamming(2048), pad_mode="reflect")
    mel = librosa.feature.melspectrogram(S=np.abs(spectrum), sr=16000, n_mels=128, fmax=8000, norm=None)
    return librosa.amplitude_to_db(mel, amin=1e-5, top_db=80).T


@pytest.mark.parametrize("samples", [160000, 4000])
def test_log_mel_matches_librosa(samples):
    waveform = sound(samples)
    waveform[samples // 2 :] = 0
    ours = LogMel()(torch.from_numpy(waveform)[None])[0]
    np.testing.assert_allclose(ours, by_librosa(waveform), atol=0.005)


def test_a_loud_clip_does_not_raise_its_neighbours_floor():
    loud = torch.from_numpy(sound(8000))
    quiet = loud * 1e-4
    torch.testing.assert_close(LogMel()(torch.stack([loud, quiet]))[1], LogMel()(quiet[None])[0])


@pytest.mark.parametrize(("samples", "frames"), [(1, 1), (254, 1), (255, 2), (1024, 5), (1025, 5)])
def test_any_length_gives_frames(samples, frames):
    assert LogMel()(torch.rand(1, samples)).shape == (1, frames, 128)


def test_autocast_leaves_features_in_float32():
    waveform = torch.from_numpy(sound(8000))[None]
    with torch.autocast("cpu", torch.bfloat16):
        lowered = LogMel()(waveform)
    assert torch.equal(lowered, LogMel()(waveform))


REAL, SYNTHETIC = (torch.tensor([[0.0], [4.0]]), False), (torch.tensor([[10.0], [18.0]]), True)


@pytest.mark.parametrize(
    ("clips", "separate", "expected"),
    [
        ([REAL, SYNTHETIC], True, [2.0, -2.0]),
        ([REAL, SYNTHETIC], False, [-2 / 46**0.5] * 2),
        ([SYNTHETIC], True, [-2.0, -2.0]),
    ],
)
def test_each_domain_has_its_statistics_and_inference_takes_the_real_ones(clips, separate, expected):
    normalizer = DomainNormalizer(1, separate)
    normalizer.fit(clips)
    sixes = torch.full((2, 1, 1), 6.0)
    assert normalizer(sixes, torch.tensor([False, True])).flatten().tolist() == pytest.approx(expected)
    assert normalizer(sixes).flatten().tolist() == pytest.approx([expected[0]] * 2)
