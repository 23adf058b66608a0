"""Muon: momentum descent whose update to each matrix is made roughly orthogonal."""

from __future__ import annotations

import math

import torch
from torch import Tensor

MOMENTUM = 0.92
WEIGHT_DECAY = 0.1
# x -> a x + b x^3 + c x^5, steep at zero so that small singular values approach 1 in a few rounds.
QUINTIC = (3.4445, -4.775, 2.0315)
ROUNDS = 4


def orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = QUINTIC
    x = matrix / (matrix.square().sum().sqrt() + 1e-12)
    for _ in range(ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    def __init__(self, matrices: list[Tensor]) -> None:
        self._matrices = matrices
        self._velocities = [torch.zeros_like(matrix) for matrix in matrices]

    def step(self, rate: float) -> None:
        """Applies the gradients and clears them."""
        for matrix, velocity in zip(self._matrices, self._velocities, strict=True):
            assert matrix.grad is not None
            velocity.lerp_(matrix.grad, 1 - MOMENTUM)
            update = orthogonalised(matrix.grad.lerp(velocity, MOMENTUM))
            gain = math.sqrt(max(1, matrix.shape[0] / matrix.shape[1]))
            matrix.detach().mul_(1 - rate * WEIGHT_DECAY).sub_(update, alpha=rate * gain)
            matrix.grad = None
