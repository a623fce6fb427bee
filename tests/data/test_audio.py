import contextlib

import numpy as np
import pytest
import soundfile
import soxr

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.audio import read_audio, stream_audio
from glmt_lobes.data.decoders import audio_file
from glmt_lobes.data.probe import probe_file
from tests.data.corpora import write_media


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.5, 0.5, shape).astype(np.float32)


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (8000, 2), (44100, 2), (48000, 5)])
def test_blocks_give_what_one_pass_gives(tmp_path, monkeypatch, rate, channels):
    monkeypatch.setattr(audio_file, "_BLOCK_VALUES", 999)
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
    monkeypatch.setattr(audio_file, "_BLOCK_VALUES", 4000)
    soundfile.write(tmp_path / "a.mp3", noise(48000), 16000)
    whole, _ = soundfile.read(tmp_path / "a.mp3", dtype="float32")
    np.testing.assert_allclose(read_audio(tmp_path / "a.mp3", 16000), whole, atol=1e-5)


@pytest.mark.parametrize("stated", [0, 5000, 39000])
def test_flac_is_read_past_its_stated_length(tmp_path, stated):
    soundfile.write(tmp_path / "a.flac", noise(40000), 16000)
    whole = soundfile.read(tmp_path / "a.flac", dtype="float32")[0]
    content = bytearray((tmp_path / "a.flac").read_bytes())
    content[22:26] = stated.to_bytes(4)
    (tmp_path / "a.flac").write_bytes(content)
    np.testing.assert_array_equal(read_audio(tmp_path / "a.flac", 16000), whole)
    np.testing.assert_array_equal(read_audio(tmp_path / "a.flac", 16000, 2.0, 0.25), whole[32000:36000])


def written(path, samples, **options):
    soundfile.write(path, samples, 8000, **options)
    return path.read_bytes()


@pytest.mark.parametrize("stated", [0, 1, 8000])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("kind", ["wav", "wavex", "rf64", "w64", "aiff", "caf", "au"])
def test_a_recorder_that_died_loses_no_sound(tmp_path, caplog, kind, subtype, stated):
    """It wrote its header early, and more samples after that."""
    path, samples = tmp_path / f"a.{kind}", noise(24000, 2)
    whole = written(path, samples, subtype=subtype)
    expected = read_audio(path, 8000)
    header = len(whole) - samples.size * {"PCM_16": 2, "PCM_24": 3, "FLOAT": 4}[subtype]
    path.write_bytes(written(path, samples[:stated], subtype=subtype)[:header] + whole[header:])
    np.testing.assert_array_equal(read_audio(path, 8000), expected)
    np.testing.assert_array_equal(read_audio(path, 8000, 2.0, 0.5), expected[16000:20000])
    assert probe_file(path).duration == 3 and not caplog.text


@pytest.mark.parametrize(
    "tail", [b"guan\x00\x00\x01\x00" + b"x" * 2**16, b"ID3\x04" + b"x" * 9999, b"\0"], ids=len
)
def test_metadata_after_the_samples_is_no_sound(tmp_path, tail):
    (tmp_path / "a.wav").write_bytes(written(tmp_path / "a.wav", noise(8001), subtype="PCM_24") + tail)
    assert len(read_audio(tmp_path / "a.wav", 8000)) == 8001


@pytest.mark.parametrize("kind", ["wav", "mp3", "ogg", "flac"])
def test_joined_files_are_read_to_the_end(tmp_path, kind):
    path, options = tmp_path / f"a.{kind}", {"subtype": "PCM_24"} if kind == "wav" else {}
    path.write_bytes(written(path, noise(40000) / 10, **options) + written(path, noise(40000), **options))
    samples = read_audio(path, 8000)
    assert len(samples) == pytest.approx(80000, abs=3000)
    assert samples[-30000:].std() == pytest.approx(10 * samples[:30000].std(), rel=0.25)
    assert read_audio(path, 8000, 8.0, 1.0).std() == pytest.approx(samples[-30000:].std(), rel=0.1)


@pytest.mark.parametrize(
    ("name", "codec", "start"),
    [
        ("a.m4a", "aac", 0),
        ("a.m4a", "alac", 0),
        ("a.caf", "alac", 0),
        ("a.webm", "libopus", 0),
        ("a.mp4", "aac", 0.6),
        ("a.mkv", "flac", 0.6),
        ("a.mov", "pcm_s16le", 0.6),
    ],
)
def test_phones_and_cameras_files_keep_their_times(tmp_path, caplog, name, codec, start):
    samples = np.zeros(6 * 48000)
    samples[4 * 48000 :][:4800] = 0.5 * np.sin(np.arange(4800) / 8)
    path = write_media(tmp_path / name, samples, 48000, codec, start, with_video=start > 0)
    for skipped, duration in [(0, None), (3.5, 2)]:
        heard = read_audio(path, 16000, skipped, duration)
        assert skipped + np.argmax(np.abs(heard) > 0.25) / 16000 == pytest.approx(4 + start, abs=0.002)
    assert not caplog.text


def test_a_playlist_opens_no_other_file(tmp_path):
    soundfile.write(tmp_path / "secret.wav", noise(8000), 8000)
    (tmp_path / "a.avi").write_text("ffconcat version 1.0\nfile secret.wav\n")
    with contextlib.chdir(tmp_path), pytest.raises(GlmtError, match="cannot read"):
        read_audio(tmp_path / "a.avi", 8000)


def test_channels_that_cancel_are_refused_and_one_can_be_picked(tmp_path):
    soundfile.write(tmp_path / "a.wav", noise(8000, 1) * [1, -0.9], 8000, "FLOAT")
    with pytest.raises(GlmtError, match=r"cancel.*--channel"):
        read_audio(tmp_path / "a.wav", 8000)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav", 8000, channel=2), -0.9 * noise(8000), atol=1e-7)
    with pytest.raises(GlmtError, match="no channel 3"):
        read_audio(tmp_path / "a.wav", 8000, channel=3)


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
    with pytest.raises(GlmtError, match=r"memo\.m4a: it is not audio"):
        read_audio(tmp_path / "memo.m4a", 16000)
    with pytest.raises(GlmtError, match=r"gone\.wav: No such file"):
        read_audio(tmp_path / "gone.wav", 16000)


def test_a_title_that_is_not_utf8_does_not_matter(tmp_path):
    path = tmp_path / "a.flac"
    with soundfile.SoundFile(path, "w", 16000, 1) as file:
        file.title = "cafe au lait"
        file.write(np.full(16000, 0.25))
    path.write_bytes(path.read_bytes().replace(b"cafe au", b"caf\xe9 au"))
    assert read_audio(path, 16000).tolist() == [0.25] * 16000
