"""Dropout that spends fewer random numbers."""

import torch
from torch import Tensor, nn

from glmt_lobes.lobes.dispatch import takes_cpu_path


class Dropout(nn.Dropout):
    """On the CPU, cuts each 64-bit draw into four or eight decisions. The rate is exact to 1 in 65,536."""

    def forward(self, maps: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and takes_cpu_path(maps)):
            return super().forward(maps)
        piece = torch.int8 if (self.p * 256).is_integer() else torch.int16
        levels = 256**piece.itemsize
        dropped = min(round(self.p * levels), levels - 1)
        words = torch.empty(-(-maps.numel() * piece.itemsize // 8), dtype=torch.int64)
        draws = words.random_(-(2**63), None).view(piece)[: maps.numel()]
        # The mask is laid out in memory as the input is, which keeps the product vectorised.
        mask = torch.empty_like(maps, requires_grad=False)
        kept = draws.ge_(dropped - levels // 2).as_strided(mask.shape, mask.stride())
        return maps * mask.copy_(kept).mul_(levels / (levels - dropped))
