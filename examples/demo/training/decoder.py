"""The model of network.py with a latent cache, to generate text and show each layer's output."""

from __future__ import annotations

import math

import network
import torch
from network import Weights, linear, norm, rotate
from torch import Tensor

ROTATIONS = network.yarn_rotations(network.CONTEXT)
SOFTMAX_SCALE = (1 + 0.1 * math.log(network.YARN_FACTOR)) ** 2 / math.sqrt(
    network.NOPE_SIZE + network.ROPE_SIZE
)


def logits(weights: Weights, last_output: Tensor) -> Tensor:
    return linear(weights, "lm_head", norm(weights, "model.norm", last_output))


def distribution(scores: Tensor, temperature: float) -> Tensor:
    """Over the last axis; at temperature 0, all of it lies on the best score."""
    if temperature == 0:
        return torch.zeros_like(scores).scatter_(-1, scores.argmax(-1, keepdim=True), 1)
    return (scores / temperature).softmax(-1)


def sample(masses: Tensor) -> Tensor:
    """One index for each row of masses, which need not add up to 1."""
    sums = masses.cumsum(-1)
    levels = (1 - torch.rand_like(sums[..., -1:])) * sums[..., -1:]
    return torch.searchsorted(sums, levels)[..., 0]


class Decoder:
    """Sequences of one length. Lowering `length` forgets their last tokens."""

    def __init__(self, weights: Weights, sequences: int, capacity: int) -> None:
        self.length = 0
        self._weights = weights
        width = network.KV_RANK + network.ROPE_SIZE
        self._cache = torch.zeros(network.LAYERS, sequences, capacity, width)

    def append(self, tokens: Tensor) -> Tensor:
        """The outputs [sequence, position, layer, :] for tokens[sequence, position]."""
        weights, outputs = self._weights, []
        hidden = weights["model.embed_tokens.weight"][tokens]
        for index, cache in enumerate(self._cache):
            layer = f"model.layers.{index}"
            x = norm(weights, f"{layer}.input_layernorm", hidden)
            hidden = hidden + self._attention(f"{layer}.self_attn", x, cache)
            x = norm(weights, f"{layer}.post_attention_layernorm", hidden).flatten(0, 1)
            if index == 0:
                x = network.feed_forward(weights, f"{layer}.mlp", x)
            else:
                x = network.mixture(weights, f"{layer}.mlp", x, {})
            hidden = hidden + x.view_as(hidden)
            outputs.append(hidden)
        self.length += tokens.shape[1]
        return torch.stack(outputs, 2)

    def _attention(self, name: str, x: Tensor, cache: Tensor) -> Tensor:
        """Adds x to the cache and attends to all of it, with kv_b_proj absorbed."""
        weights, rank, nope = self._weights, network.KV_RANK, network.NOPE_SIZE
        start, end = self.length, self.length + x.shape[1]
        rotations, by_head = ROTATIONS[start:end], (*x.shape[:2], network.HEADS, -1)
        compressed = linear(weights, f"{name}.kv_a_proj_with_mqa", x)
        cache[:, start:end, :rank] = norm(
            weights, f"{name}.kv_a_layernorm", compressed[..., :rank], network.LATENT_EPSILON
        )
        cache[:, start:end, rank:] = rotate(compressed[:, :, None, rank:], rotations)[:, :, 0]

        latent = linear(weights, f"{name}.q_a_proj", x)
        latent = norm(weights, f"{name}.q_a_layernorm", latent, network.LATENT_EPSILON)
        query = linear(weights, f"{name}.q_b_proj", latent).view(by_head)
        expansion = weights[f"{name}.kv_b_proj.weight"].view(network.HEADS, -1, rank)
        absorbed = torch.einsum("sphd,hdr->sphr", query[..., :nope], expansion[:, :nope])
        query = SOFTMAX_SCALE * torch.cat([absorbed, rotate(query[..., nope:], rotations)], -1)

        scores = (query.flatten(1, 2) @ cache[:, :end].mT).view(by_head)
        is_later = torch.arange(end) > torch.arange(start, end)[:, None, None]
        shares = scores.masked_fill(is_later, -math.inf).softmax(-1)
        mixed = (shares.flatten(1, 2) @ cache[:, :end, :rank]).view(by_head)
        values = torch.einsum("sphr,hdr->sphd", mixed, expansion[:, nope:])
        return linear(weights, f"{name}.o_proj", values.flatten(2))
