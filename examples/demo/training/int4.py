"""Symmetric INT4 in groups of 32 with BF16 scales, packed as compressed-tensors does."""

from __future__ import annotations

import torch
from torch import Tensor

GROUP = 32
_SHIFTS = torch.arange(0, 32, 4)


def is_quantised(name: str) -> bool:
    return ".experts." in name


def quantise(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Levels from -8 to 7, and one scale for each group of a row."""
    groups = matrix.view(len(matrix), -1, GROUP)
    scales = (groups.abs().amax(-1) / 7.5).clamp(min=1e-12).bfloat16()
    return (groups / scales[..., None]).round().clamp(-8, 7).flatten(1), scales


def dequantise(levels: Tensor, scales: Tensor) -> Tensor:
    return (levels.view(len(levels), -1, GROUP) * scales.float()[..., None]).flatten(1)


def straight_through(matrix: Tensor) -> Tensor:
    """The quantised values, with the gradient of the unquantised ones."""
    return matrix + (dequantise(*quantise(matrix.detach())) - matrix.detach())


def pack(levels: Tensor) -> Tensor:
    """Eight levels to an I32 word, offset by 8, the first in the lowest nibble."""
    return ((levels.long() + 8).view(len(levels), -1, 8) << _SHIFTS).sum(-1).int()


def unpack(words: Tensor) -> Tensor:
    return ((words[..., None] >> _SHIFTS) & 15).flatten(1) - 8
