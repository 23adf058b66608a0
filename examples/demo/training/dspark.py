"""A DSpark draft in the MLA layout, as functions over tensors with the checkpoint's names.

Its heads and RoPE have the sizes of the model's. `weights` also holds the model's own tensors,
for the embedding and lm_head.
"""

from __future__ import annotations

import math

import network
import torch
from decoder import ROTATIONS, SOFTMAX_SCALE
from network import HIDDEN, NOPE_SIZE, ROPE_SIZE, VALUE_SIZE, VOCABULARY, Weights, linear, norm
from torch import Tensor
from torch.nn import functional

LAYERS = 1
TAPS = [0, network.LAYERS - 1]
BLOCK = 7
MASK_TOKEN = VOCABULARY - 3
HEADS = 4
Q_RANK = 96
KV_RANK = 128
WIDTH = 320
MARKOV_RANK = 64


def initial_weights(lm_head: Tensor) -> Weights:
    """The Markov head starts with no effect, in the span of lm_head's strongest directions."""
    weights = {}

    def add_matrix(name: str, rows: int, columns: int, gain: float = 0.6) -> None:
        weights[f"{name}.weight"] = torch.randn(rows, columns) * gain / math.sqrt(columns)

    def add_norm(name: str, size: int) -> None:
        weights[f"{name}.weight"] = torch.ones(size)

    add_matrix("context_proj", HIDDEN, len(TAPS) * HIDDEN)
    add_norm("context_norm", HIDDEN)
    for layer in (f"layers.{index}" for index in range(LAYERS)):
        add_norm(f"{layer}.input_layernorm", HIDDEN)
        add_matrix(f"{layer}.self_attn.q_a_proj", Q_RANK, HIDDEN)
        add_norm(f"{layer}.self_attn.q_a_layernorm", Q_RANK)
        add_matrix(f"{layer}.self_attn.q_b_proj", HEADS * (NOPE_SIZE + ROPE_SIZE), Q_RANK)
        add_matrix(f"{layer}.self_attn.kv_a_proj_with_mqa", KV_RANK + ROPE_SIZE, HIDDEN)
        add_norm(f"{layer}.self_attn.kv_a_layernorm", KV_RANK)
        add_matrix(f"{layer}.self_attn.kv_b_proj", HEADS * (NOPE_SIZE + VALUE_SIZE), KV_RANK)
        add_matrix(f"{layer}.self_attn.o_proj", HIDDEN, HEADS * VALUE_SIZE, gain=0)
        add_norm(f"{layer}.post_attention_layernorm", HIDDEN)
        add_matrix(f"{layer}.mlp.gate_proj", WIDTH, HIDDEN)
        add_matrix(f"{layer}.mlp.up_proj", WIDTH, HIDDEN)
        add_matrix(f"{layer}.mlp.down_proj", HIDDEN, WIDTH, gain=0)
    add_norm("final_norm", HIDDEN)
    add_matrix("markov_head.markov_w1", VOCABULARY, MARKOV_RANK, gain=0)
    directions = torch.linalg.svd(lm_head, full_matrices=False).U[:, :MARKOV_RANK]
    weights["markov_head.markov_w2.weight"] = 0.2 * math.sqrt(VOCABULARY) * directions.contiguous()
    add_matrix("confidence_head.proj", 1, HIDDEN + MARKOV_RANK, gain=0)
    weights["confidence_head.proj.bias"] = torch.zeros(1)
    return weights


def rotated(x: Tensor, positions: Tensor) -> Tensor:
    """RoPE on x[sequence, head, row, :], whose rows lie at positions[sequence, row]."""
    pairs = torch.view_as_complex(torch.unflatten(x, -1, (-1, 2)))
    return torch.view_as_real(pairs * ROTATIONS[positions][:, None]).flatten(-2)


def by_head(x: Tensor) -> Tensor:
    return x.view(*x.shape[:2], HEADS, -1).transpose(1, 2)


def queries(weights: Weights, name: str, x: Tensor, positions: Tensor) -> Tensor:
    latent = norm(weights, f"{name}.q_a_layernorm", linear(weights, f"{name}.q_a_proj", x))
    query = by_head(linear(weights, f"{name}.q_b_proj", latent))
    plain, rope = torch.split(query, [NOPE_SIZE, ROPE_SIZE], -1)
    return SOFTMAX_SCALE * torch.cat([plain, rotated(rope, positions)], -1)


def keys_and_values(
    weights: Weights, name: str, x: Tensor, positions: Tensor
) -> tuple[Tensor, Tensor]:
    compressed = linear(weights, f"{name}.kv_a_proj_with_mqa", x)
    latent, rope = torch.split(compressed, [KV_RANK, ROPE_SIZE], -1)
    latent = norm(weights, f"{name}.kv_a_layernorm", latent)
    expanded = by_head(linear(weights, f"{name}.kv_b_proj", latent))
    plain, values = torch.split(expanded, [NOPE_SIZE, VALUE_SIZE], -1)
    return torch.cat(
        [plain, rotated(rope[:, None], positions).expand(-1, HEADS, -1, -1)], -1
    ), values


def attention(weights: Weights, name: str, x: Tensor, context: Tensor, starts: Tensor) -> Tensor:
    """Each block of x[sequence, row, :] sees all of itself, and the context before its start."""

    def by_block(rows: Tensor) -> Tensor:
        return torch.unflatten(rows, 2, (-1, BLOCK))

    earlier = torch.arange(context.shape[1])[None]
    positions = (starts[..., None] + torch.arange(BLOCK)).flatten(1)
    query = queries(weights, name, x, positions)
    keys, values = keys_and_values(weights, name, context, earlier)
    own_keys, own_values = keys_and_values(weights, name, x, positions)
    unseen = torch.where(earlier < starts[:, None, :, None, None], 0, -math.inf)
    scores = [by_block(query @ keys.mT) + unseen, by_block(query) @ by_block(own_keys).mT]
    shares, own = torch.split(torch.cat(scores, -1).softmax(-1), [context.shape[1], BLOCK], -1)
    mixed = shares.flatten(2, 3) @ values + (own @ by_block(own_values)).flatten(2, 3)
    return linear(weights, f"{name}.o_proj", mixed.transpose(1, 2).flatten(2))


def blocks(weights: Weights, taps: Tensor, anchors: Tensor, starts: Tensor) -> Tensor:
    """The final states [sequence, block, row, :], given taps[sequence, position, tap, :].

    A block begins with the token anchors[sequence, block], at position starts[sequence, block].
    """
    context = norm(weights, "context_norm", linear(weights, "context_proj", taps.flatten(2)))
    tokens = functional.pad(anchors[..., None], (0, BLOCK - 1), value=MASK_TOKEN)
    hidden = weights["model.embed_tokens.weight"][tokens.flatten(1)]
    for layer in (f"layers.{index}" for index in range(LAYERS)):
        x = norm(weights, f"{layer}.input_layernorm", hidden)
        hidden = hidden + attention(weights, f"{layer}.self_attn", x, context, starts)
        x = norm(weights, f"{layer}.post_attention_layernorm", hidden)
        hidden = hidden + network.feed_forward(weights, f"{layer}.mlp", x)
    return norm(weights, "final_norm", hidden).view(*tokens.shape, -1)


def heads(weights: Weights, states: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of the token after `previous`, and the confidence before its sigmoid."""
    markov = functional.embedding(previous, weights["markov_head.markov_w1.weight"])
    logits = linear(weights, "lm_head", states) + linear(weights, "markov_head.markov_w2", markov)
    confidence = linear(weights, "confidence_head.proj", torch.cat([states, markov], -1))
    return logits, (confidence + weights["confidence_head.proj.bias"])[..., 0]
