import os
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

from glmt_lobes import LogMel
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip, Event, FrameGrid
from glmt_lobes.data.batches import ClipDataset, collate
from glmt_lobes.data.feature_cache import FeatureCache


@pytest.fixture
def clip(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-0.5, 0.5, 32000), 16000)
    return Clip("a.wav", tmp_path / "a.wav", "digest", 0.0, 2.0)


def filled(folder, clips, **settings):
    extractor = LogMel(**settings)
    cache = FeatureCache(folder, extractor, 16000, repr(extractor))
    cache.fill(clips)
    return cache


def test_the_key_is_the_sound_and_the_settings_not_the_name(tmp_path, clip):
    first = filled(tmp_path, [clip]).read(clip)
    assert filled(tmp_path, [clip], n_mels=32).read(clip).shape == (126, 32)
    half = replace(clip, start=1.0, duration=1.0)
    assert len(filled(tmp_path, [half]).read(half)) == 63

    soundfile.write(clip.audio, np.zeros(32000), 16000)
    changed, renamed = replace(clip, digest="other"), replace(clip, name="b.wav", audio=tmp_path / "gone.wav")
    cache = filled(tmp_path, [changed, renamed])
    assert cache.read(changed).max() == -100
    assert torch.equal(cache.read(renamed), first)


def test_a_file_emptied_by_a_power_cut_is_made_again(tmp_path, clip):
    expected = filled(tmp_path, [clip]).read(clip)
    next(tmp_path.rglob("*.npy")).write_bytes(b"")
    assert torch.equal(filled(tmp_path, [clip]).read(clip), expected)


def test_a_cut_file_is_named_and_made_again(tmp_path, clip):
    cache = filled(tmp_path, [clip])
    os.truncate(next(tmp_path.rglob("*.npy")), 4096)
    with pytest.raises(GlmtError, match=r"a\.wav"):
        cache.read(clip)
    assert len(filled(tmp_path, [clip]).read(clip)) == 126


def test_a_batch_tells_unknown_labels_from_silence(tmp_path, clip):
    clips = [
        replace(clip, tags=frozenset("b"), events=(Event("b", 0.5, 1.0), Event("b", 1.5, 1.51))),
        replace(clip, duration=1.0, tags=frozenset(), events=()),
        replace(clip, tags=frozenset("a")),
        clip,
    ]
    dataset = ClipDataset(clips, "ab", FrameGrid(4000, 16000), filled(tmp_path, clips, hop_length=4000))
    batch = collate([dataset[row] for row in range(4)])
    assert batch.has_tags.tolist() == [True, True, True, False]
    assert batch.has_frames.tolist() == [True, True, False, False]
    assert batch.tags.tolist() == [[0, 1], [0, 0], [1, 0], [0, 0]]
    assert batch.frames.nonzero().tolist() == [[0, 2, 1], [0, 3, 1], [0, 6, 1]]
    assert (batch.lengths * batch.features.shape[1]).tolist() == [9, 5, 9, 9]
