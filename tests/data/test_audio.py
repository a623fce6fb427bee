import numpy as np
import pytest
import soundfile
import soxr

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data import audio
from glmt_lobes.data.audio import read_audio, stream_audio


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.5, 0.5, shape).astype(np.float32)


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (8000, 2), (44100, 2), (48000, 5)])
def test_blocks_give_what_one_pass_gives(tmp_path, monkeypatch, rate, channels):
    monkeypatch.setattr(audio, "_BLOCK_VALUES", 999)
    samples = noise(rate, channels)
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    read = read_audio(tmp_path / "a.wav", 16000)
    assert read.dtype == np.float32 and len(list(stream_audio(tmp_path / "a.wav", 16000))) > 10
    np.testing.assert_allclose(read, soxr.resample(samples.mean(axis=1), rate, 16000), atol=1e-6)


def test_a_span_is_read_to_the_sample(tmp_path):
    samples = noise(16000)
    soundfile.write(tmp_path / "a.wav", samples, 16000, "FLOAT")
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav", 16000, 0.25, 0.5), samples[4000:12000])
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav", 16000, 0.75, 5.0), samples[12000:])


def test_mp3_has_no_glitch_between_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "_BLOCK_VALUES", 4000)
    soundfile.write(tmp_path / "a.mp3", noise(48000), 16000)
    whole, _ = soundfile.read(tmp_path / "a.mp3", dtype="float32")
    np.testing.assert_allclose(read_audio(tmp_path / "a.mp3", 16000), whole, atol=1e-5)


def test_flac_of_unstated_length_is_read_to_its_end(tmp_path):
    soundfile.write(tmp_path / "a.flac", noise(20000), 16000)
    content = bytearray((tmp_path / "a.flac").read_bytes())
    content[22:26] = bytes(4)  # The sample count, which an encoder writing to a pipe leaves at zero.
    (tmp_path / "a.flac").write_bytes(content)
    assert len(read_audio(tmp_path / "a.flac", 16000)) == 20000


def test_a_file_that_outlasts_its_header_is_not_cut_short_silently(tmp_path):
    soundfile.write(tmp_path / "a.mp3", noise(80000), 16000)
    (tmp_path / "a.mp3").write_bytes((tmp_path / "a.mp3").read_bytes() * 2)
    with pytest.raises(GlmtError, match=r"goes on after the 5\.0 s.*ffmpeg -i"):
        read_audio(tmp_path / "a.mp3", 16000)


def test_the_content_decides_the_format_not_the_name(tmp_path):
    soundfile.write(tmp_path / "a.flac", noise(100), 16000)
    assert len(read_audio((tmp_path / "a.flac").rename(tmp_path / "\udce9.raw"), 16000)) == 100


@pytest.mark.parametrize(
    ("value", "rate", "message"), [(np.nan, 16000, "NaN"), (32767, 16000, "outside"), (0.1, 16, "16 Hz")]
)
def test_nonsense_is_refused(tmp_path, value, rate, message):
    soundfile.write(tmp_path / "a.wav", np.full(100, value, np.float32), rate, "FLOAT")
    with pytest.raises(GlmtError, match=message):
        read_audio(tmp_path / "a.wav", 16000)


def test_an_unreadable_file_says_why(tmp_path):
    (tmp_path / "memo.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(100))
    with pytest.raises(GlmtError, match=r"memo\.m4a as WAV, FLAC, Ogg or MP3.*ffmpeg -i"):
        read_audio(tmp_path / "memo.m4a", 16000)
    with pytest.raises(GlmtError, match=r"gone\.wav: No such file"):
        read_audio(tmp_path / "gone.wav", 16000)
