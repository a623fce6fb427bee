import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import soundfile
import torch
from speechbrain.inference.interfaces import Pretrained
from speechbrain.utils.fetching import FetchConfig

from glmt_lobes import SoundEventDetector
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.decoding.decode import decode
from tests.inference.tiny import FRONT_ENDS, TOY_MODEL, architecture, assert_near, save_untrained, sounds

SHORT = [("Hum", 0.5, 2.0), ("Beep", 2.5, 3.5)]
# The model's windows start every two seconds.
LONG = [("Beep", 1.5, 2.5), ("Hum", 5.0, 12.5), ("Beep", 17.4, 18.6), ("Hum", 20.0, 21.3)]


@pytest.fixture(scope="module")
def detector():
    return SoundEventDetector.from_hparams(TOY_MODEL, run_opts={"device": "cpu"})


def test_it_is_a_frozen_speechbrain_model(detector):
    assert isinstance(detector, Pretrained)
    assert detector.labels == ("Beep", "Hiss", "Hum", "Siren")
    assert not detector.mods.model.training and not any(p.requires_grad for p in detector.parameters())


@pytest.mark.parametrize("seconds", [0.001, 0.1, 2.71, 4, 6])
def test_a_clip_is_scored_whole_and_in_float32(detector, seconds):
    samples = sounds(seconds, *SHORT)
    frames, clip = detector.mods.model(torch.from_numpy(samples)[None])
    with torch.autocast("cpu", torch.bfloat16):
        (scores,) = detector.score_batch(samples[None])
    np.testing.assert_allclose(scores.frames, frames[0], atol=1e-5)
    np.testing.assert_allclose(scores.clip, clip[0], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_16", 16000, 1),
        ("a.wav", "PCM_24", 44100, 2),
        ("a.wav", "FLOAT", 96000, 6),
        ("a.flac", "PCM_16", 48000, 2),
        ("a.ogg", "VORBIS", 44100, 2),
        ("a.mp3", "MPEG_LAYER_III", 48000, 1),
    ],
)
def test_one_sound_gives_the_same_events_however_it_is_stored(
    detector, tmp_path, name, subtype, rate, channels
):
    soundfile.write(tmp_path / name, np.stack([sounds(4, *SHORT, rate=rate)] * channels, 1), rate, subtype)
    (expected,) = detector.detect_batch(sounds(4, *SHORT))
    assert_near(expected, SHORT)
    lossy = name.endswith(("ogg", "mp3"))
    spans = [(event.label, event.onset, event.offset) for event in expected]
    assert_near(detector.detect_file(tmp_path / name), spans, tolerance=0.05 * lossy)


def test_an_event_across_windows_is_one_event_in_a_file_and_a_stream(detector, tmp_path):
    path = tmp_path / "long.wav"
    soundfile.write(path, np.stack([sounds(21.3, *LONG, rate=44100)] * 2, 1), 44100)
    events = detector.detect_file(path)
    assert_near(events, LONG)
    assert decode(detector.score_file(path), detector.decoding) == events

    # As a sound card does, this fills one buffer again and again.
    chunks = soundfile.blocks(path, out=np.empty((1001, 2), np.float32))
    streamed = list(detector.detect_stream(chunks, sample_rate=44100))
    assert [(event, event.confidence) for event in streamed] == [
        (event, event.confidence) for event in events
    ]


def test_the_network_sees_few_lengths(detector):
    """PyTorch's kernel cache takes memory for each."""
    seen = set()
    with detector.mods.model.register_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].shape)):
        for tenths in range(1, 90, 3):
            detector.detect_batch(sounds(tenths / 10))
    assert 1 < len(seen) <= 12  # Of 30.


def test_padding_changes_no_event(detector):
    clips = [sounds(4, *SHORT), sounds(21.3, *LONG)]
    wavs = torch.ones(2, len(clips[1]))
    wavs[0, : len(clips[0])], wavs[1] = map(torch.from_numpy, clips)
    found = detector.detect_batch(wavs, torch.tensor([4 / 21.3, 1]))
    assert found == [detector.detect_batch(clip)[0] for clip in clips]


@pytest.mark.parametrize("front_end", FRONT_ENDS.values(), ids=FRONT_ENDS)
def test_silence_gives_no_events_whatever_the_model_would_guess(tmp_path, front_end):
    save_untrained(tmp_path, architecture(front_end))
    eager = SoundEventDetector.from_hparams(tmp_path)
    for seconds in (0.1, 3, 9.87):
        silence = np.zeros((1, round(16000 * seconds)))
        assert eager.detect_batch(silence, sensitivity=0.99) == [[]]
        assert len(eager.score_batch(silence)[0].frames) == eager.mods.model.frame_count(silence.size)
    (events,) = eager.detect_batch(np.append(sounds(1.5), np.zeros(8 * 16000)), sensitivity=0.99)
    assert events and max(event.offset for event in events) < 1.8


@pytest.mark.parametrize(
    ("wavs", "wav_lens", "message"),
    [
        (np.zeros((1, 800), np.int16), None, "floats"),
        (np.full((1, 800), 20000.0), None, "outside -1 to 1"),
        (np.full((1, 800), np.nan), None, "NaN"),
        (np.zeros((1, 2, 800)), None, r"\[time, channel\]"),
        (np.zeros((1, 0)), None, "no audio"),
        (np.zeros((1, 800)), torch.tensor([800]), "wav_lens"),
        (np.zeros((2, 800)), torch.ones(1), "wav_lens"),
    ],
)
def test_wrong_waveforms_are_refused(detector, wavs, wav_lens, message):
    with pytest.raises(GlmtError, match=message):
        detector.detect_batch(wavs, wav_lens)


def test_a_hub_id_loads_from_the_hubs_cache_without_a_network(tmp_path):
    repository = tmp_path / "models--owner--toy"
    shutil.copytree(TOY_MODEL, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    config = FetchConfig(allow_network=False, huggingface_cache_dir=str(tmp_path))
    assert "Beep" in SoundEventDetector.from_hparams("owner/toy", fetch_config=config).labels


def test_offline_a_savedir_gives_only_the_model_that_was_asked_for(tmp_path):
    config = FetchConfig(allow_network=False, huggingface_cache_dir=str(tmp_path / "cache"))
    repository = tmp_path / "cache/models--owner--toy"
    shutil.copytree(TOY_MODEL, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    for _ in range(2):  # From the hub's cache, and then from savedir alone.
        assert SoundEventDetector.from_hparams("owner/toy", savedir=tmp_path / "kept", fetch_config=config)
        shutil.rmtree(repository, ignore_errors=True)
    with pytest.raises(GlmtError, match="owner/other is not a folder"):
        SoundEventDetector.from_hparams("owner/other", savedir=tmp_path / "kept", fetch_config=config)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    requests = []

    def snapshot_download(name, **options):
        requests.append((name, options))
        if name != "owner/toy":
            raise OSError("404\nRepository Not Found")
        return str(TOY_MODEL)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.chdir(tmp_path)
    return requests


def test_a_hub_id_downloads_data_only(hub):
    detector = SoundEventDetector.from_hparams(
        "owner/toy", savedir="kept", fetch_config=FetchConfig(revision="v2")
    )
    assert "Beep" in detector.labels
    ((_, options),) = hub
    assert (options["revision"], options["token"]) == ("v2", None) and Path("kept/model.json").exists()
    assert "*.py" not in options["allow_patterns"]
    with pytest.raises(GlmtError, match=r"owner/other is not a folder.*404 Repository Not Found"):
        SoundEventDetector.from_hparams("owner/other")


@pytest.mark.parametrize(
    "source", ["best", "./a/b", "../b", "/a/b", "a/b/c", "a/b/", "run/model", "results/typo"]
)
def test_a_missing_folder_is_not_taken_for_a_hub_id(hub, tmp_path, source):
    (tmp_path / "results").mkdir()
    with pytest.raises(GlmtError, match="no model folder"):
        SoundEventDetector.from_hparams(source)
    assert not hub
