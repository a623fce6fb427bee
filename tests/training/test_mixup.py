import torch
from hypothesis import given
from hypothesis import strategies as st

from glmt_lobes import Mixup
from glmt_lobes.data.batches import Batch
from glmt_lobes.lobes.network import HeadScores
from glmt_lobes.training.augment.mixup import joined_scores

KINDS = {"synthetic": (1, 1, 1), "strong": (0, 1, 1), "weak": (0, 1, 0), "unlabelled": (0, 0, 0)}
FRAMES = 6


def batch_of(kinds, counts):
    """Clip n has class n, and sounds in band n alone. Its padding is loud."""
    clips = len(kinds)
    synthetic, has_tags, has_frames = torch.tensor([KINDS[kind] for kind in kinds]).bool().T
    real = (torch.arange(FRAMES) < torch.tensor(counts)[:, None])[..., None]
    frames = torch.eye(clips)[:, None] * real
    features = torch.where(real, frames * 100 - 100, 30)
    lengths = None if set(counts) == {FRAMES} else torch.tensor(counts) / FRAMES
    return Batch(features, lengths, synthetic, frames.amax(1), has_tags, frames, has_frames, frames.amax(1))


@given(
    st.lists(st.tuples(st.sampled_from(list(KINDS)), st.integers(4, FRAMES)), min_size=1, max_size=8),
    st.integers(0, 99),
)
def test_targets_name_just_what_is_heard_and_only_like_clips_are_added(clips, seed):
    torch.manual_seed(seed)
    kinds, counts = zip(*clips, strict=True)
    batch = batch_of(kinds, counts)
    mixed = Mixup(1.0)(batch)
    for row, count in enumerate(counts):
        heard = mixed.features[row, :count] > -50
        assert torch.equal(heard.float(), mixed.frames[row, :count]) and heard[:, row].all()
        assert torch.equal(heard.any(0).float(), mixed.tags[row])
        assert torch.equal(mixed.guide[row], mixed.tags[row])
        suitable = {n for n, (kind, size) in enumerate(clips) if kind == kinds[row] and size <= count}
        present = set(heard.any(0).nonzero().flatten().tolist())
        assert present <= suitable and len(present) == min(len(suitable), 2)


def test_the_added_clip_is_from_7_db_under_to_3_db_over_whatever_its_own_level():
    torch.manual_seed(0)
    batch = batch_of(["weak"] * 2, [FRAMES] * 2)
    batch.features[1] += 40
    sums = torch.stack([Mixup(1.0)(batch).features[0, 0] for _ in range(200)])
    assert sums[:, 0].abs().max() < 1e-3
    assert -7 <= sums[:, 1].min() < -6.5 and 2.5 < sums[:, 1].max() <= 3


def test_the_share_says_how_many_clips_change():
    torch.manual_seed(0)
    batch = batch_of(["weak"] * 200, [FRAMES] * 200)
    assert 35 < (Mixup(0.25)(batch).tags.sum(1) == 2).sum() < 65
    assert Mixup(0.0)(batch) is batch


def test_a_teachers_scores_in_the_padding_are_not_added():
    scores = torch.tensor([[0.1, 0.2], [0.5, 0.9]])[..., None]
    joined = joined_scores(HeadScores(None, torch.tensor([1.0, 0.5]), scores), torch.tensor([1, 1])).frames
    torch.testing.assert_close(joined[0, :, 0], torch.tensor([0.5, 0.2]))
