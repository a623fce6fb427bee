from types import SimpleNamespace

import torch

from glmt_lobes import DistillationLoss, Outputs
from glmt_lobes.lobes.network import HeadScores


def test_each_real_step_is_set_against_the_frame_at_its_middle():
    torch.manual_seed(0)
    loss, sequence, embeddings = (
        DistillationLoss(3, 2, weight=5.0),
        torch.randn(3, 9, 3),
        torch.randn(3, 3, 2),
    )
    scores = HeadScores(sequence, torch.tensor([1, 6 / 9, 1]), sequence)
    batch = SimpleNamespace(embeddings=embeddings.clone(), embedding_lengths=torch.tensor([1, 2 / 3, 1]))
    batch.partners = torch.tensor([0, 1, 0])
    term = loss(Outputs(scores), batch)

    real = torch.cat([embeddings[0], embeddings[1, :2], embeddings[2]])
    targets = (real - real.mean(0)) / real.std(0, correction=0)
    guesses = loss.linear(torch.cat([sequence[0, [1, 4, 7]], sequence[1, [1, 4]]]))
    expected = 5 * torch.nn.functional.mse_loss(guesses, targets[:5])
    torch.testing.assert_close(term.total / term.count, expected, rtol=1e-3, atol=0)
    assert torch.equal(batch.embeddings, embeddings)
