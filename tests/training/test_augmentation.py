from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from glmt_lobes import Augmenter
from glmt_lobes.data.batches import Batch


def batch_of(counts, frames=12):
    """Each clip's features are its own frame targets, so any move must show in both."""
    targets = (torch.rand(len(counts), frames, 3) < 0.3).float()
    targets[torch.arange(frames) >= torch.tensor(counts)[:, None]] = 7
    flags = torch.ones(len(counts), dtype=torch.bool)
    return Batch(
        targets.clone(), torch.tensor(counts) / frames, flags, targets.amax(1), flags, targets, flags
    )


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(0, 99))
def test_a_time_shift_rotates_targets_with_the_sound_and_leaves_padding_last(counts, seed):
    torch.manual_seed(seed)
    batch = batch_of(counts)
    shifted = Augmenter(time_shift=True).rearrange(batch)
    assert torch.equal(shifted.features, shifted.frames)
    for before, after, count in zip(batch.frames, shifted.frames, counts, strict=True):
        assert any(torch.equal(after[:count], before[:count].roll(shift, 0)) for shift in range(count))
        assert (after[count:] == 7).all()


def test_a_time_shift_rotates_embeddings_by_the_same_share_of_the_clip():
    torch.manual_seed(0)
    seconds = [(torch.arange(steps) / steps).expand(20, -1)[..., None] for steps in (12, 6)]
    batch = replace(batch_of([12] * 20), features=seconds[0], embeddings=seconds[1])
    shifted = Augmenter(time_shift=True).rearrange(batch)
    starts = shifted.features[:, 0], shifted.embeddings[:, 0]
    assert len(starts[1].unique()) > 3 and (starts[0] - starts[1]).abs().max() < 1 / 6


def test_band_gains_are_bounded_and_constant_in_time():
    torch.manual_seed(0)
    gains = Augmenter(band_gain_db=6.0).distort(torch.zeros(50, 4, 64))
    assert torch.equal(gains[:, 0], gains[:, 3])
    assert 5 < gains.abs().max() <= 6


def test_band_shifts_go_both_ways_up_to_their_limit():
    torch.manual_seed(0)
    shifted = Augmenter(band_shift=0.1).distort(torch.arange(20.0).expand(200, 3, 20))
    assert set((shifted[:, :, 10] - 10).flatten().tolist()) == {-2, -1, 0, 1, 2}


def test_masks_hide_one_span_of_bands_and_one_of_time_behind_the_clips_own_mean():
    torch.manual_seed(0)
    features = torch.rand(300, 40, 20, dtype=torch.float64) + torch.arange(300)[:, None, None]
    features[:, 20:] = -99
    masked = Augmenter(band_mask=0.25, time_mask=0.2).transform(features, torch.full((300,), 0.5))
    hidden, means = (masked != features)[:, :20], features[:, :20].mean(dim=(1, 2), keepdim=True)
    torch.testing.assert_close(masked[:, :20][hidden], means.expand_as(hidden)[hidden])
    frames, bands = hidden.all(dim=2), hidden.all(dim=1)
    assert torch.equal(hidden, frames[:, :, None] | bands[:, None])
    assert set(frames.sum(dim=1).tolist()) == set(range(5))
    assert set(bands.sum(dim=1).tolist()) == set(range(6))
    assert frames.int().diff().abs().sum(dim=1).max() == bands.int().diff().abs().sum(dim=1).max() == 2


def test_by_default_nothing_changes():
    batch = batch_of([12])
    assert Augmenter().rearrange(batch) is batch and Augmenter().distort(batch.features) is batch.features


def test_a_share_above_one_is_refused():
    with pytest.raises(ValueError, match="from 0 to 1"):
        Augmenter(band_shift=3)
