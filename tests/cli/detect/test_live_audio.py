import io

import numpy as np
import pytest
import soundfile

from glmt_lobes.cli.detect.live_audio import stream_pipe
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.audio import read_audio
from glmt_lobes.data.decoders.pcm import Encoding, read_wav_header

SAMPLES = np.random.default_rng(0).uniform(-0.5, 0.5, (4410, 2))


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(min(size, 101))


def encoded(**options):
    content = io.BytesIO()
    soundfile.write(content, SAMPLES, 44100, **{"format": "WAV", "subtype": "PCM_16", **options})
    return content.getvalue()


def heard(content, *raw):
    return np.concatenate(list(stream_pipe(Trickle(content), 16000, *raw)))


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT"])
def test_a_pipe_gives_the_files_samples(tmp_path, kind, subtype):
    content = encoded(format=kind, subtype=subtype)
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_array_equal(heard(content), read_audio(tmp_path / "a.wav", 16000))


@pytest.mark.parametrize(
    "size", [0, 0xFFFFFFFF, 0x80000000, 0x7FFFF000], ids=["zero", "ffmpeg", "arecord", "sox"]
)
def test_a_placeholder_size_sets_no_end(size):
    content = encoded()[:40] + size.to_bytes(4, "little") + encoded()[44:]
    assert read_wav_header(io.BytesIO(content))[1] == 0
    np.testing.assert_array_equal(heard(content), heard(encoded()))


def test_tags_after_the_samples_are_not_sound():
    np.testing.assert_array_equal(heard(encoded() + b"LIST" + b"\x7f" * 400), heard(encoded()))


def test_a_stale_length_sets_no_end():
    content = encoded()[:40] + (4000).to_bytes(4, "little") + encoded()[44:]
    np.testing.assert_array_equal(heard(content), heard(encoded()))


def test_bare_samples():
    np.testing.assert_array_equal(heard(encoded(format="RAW"), Encoding(44100, 2)), heard(encoded()))


@pytest.mark.parametrize(
    "content",
    [encoded(format="RAW"), encoded(format="FLAC"), encoded(subtype="IMA_ADPCM"), encoded()[:30]],
    ids=["bare", "flac", "adpcm", "cut"],
)
def test_anything_else_gets_advice(content):
    with pytest.raises(GlmtError, match=r"ffmpeg -i - -f wav -.*--rate"):
        heard(content)
