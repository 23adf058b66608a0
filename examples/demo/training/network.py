"""The K2 architecture as functions over a dictionary of tensors with the checkpoint's names."""

from __future__ import annotations

import math
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

Weights: TypeAlias = dict[str, Tensor]

VOCABULARY = 3072
LAYERS = 3
HIDDEN = 256
DENSE_WIDTH = 512
EXPERT_WIDTH = 256
EXPERTS = 8
CHOSEN_EXPERTS = 2
ROUTED_SCALE = 1.5
HEADS = 4
Q_RANK = 128
KV_RANK = 128
NOPE_SIZE = 32
ROPE_SIZE = 32
VALUE_SIZE = 64
EPSILON = 1e-5
LATENT_EPSILON = 1e-6
ROPE_THETA = 50000.0
CONTEXT = 2048
YARN_CONTEXT = 256
YARN_FACTOR = CONTEXT / YARN_CONTEXT
YARN_BETA_FAST = 32.0
YARN_BETA_SLOW = 1.0
ROUTER_BIAS = "gate.e_score_correction_bias"


def initial_weights() -> Weights:
    """Projections into the residual stream start at zero, so each block starts as the identity."""
    weights = {"model.embed_tokens.weight": 0.5 * torch.randn(VOCABULARY, HIDDEN)}

    def add_matrix(name: str, rows: int, columns: int, gain: float = 0.6) -> None:
        weights[f"{name}.weight"] = torch.randn(rows, columns) * gain / math.sqrt(columns)

    def add_norm(name: str, size: int) -> None:
        weights[f"{name}.weight"] = torch.ones(size)

    def add_feed_forward(name: str, width: int) -> None:
        add_matrix(f"{name}.gate_proj", width, HIDDEN)
        add_matrix(f"{name}.up_proj", width, HIDDEN)
        add_matrix(f"{name}.down_proj", HIDDEN, width, gain=0)

    for index in range(LAYERS):
        layer = f"model.layers.{index}"
        add_norm(f"{layer}.input_layernorm", HIDDEN)
        add_matrix(f"{layer}.self_attn.q_a_proj", Q_RANK, HIDDEN)
        add_norm(f"{layer}.self_attn.q_a_layernorm", Q_RANK)
        add_matrix(f"{layer}.self_attn.q_b_proj", HEADS * (NOPE_SIZE + ROPE_SIZE), Q_RANK)
        add_matrix(f"{layer}.self_attn.kv_a_proj_with_mqa", KV_RANK + ROPE_SIZE, HIDDEN)
        add_norm(f"{layer}.self_attn.kv_a_layernorm", KV_RANK)
        add_matrix(f"{layer}.self_attn.kv_b_proj", HEADS * (NOPE_SIZE + VALUE_SIZE), KV_RANK)
        add_matrix(f"{layer}.self_attn.o_proj", HIDDEN, HEADS * VALUE_SIZE, gain=0)
        add_norm(f"{layer}.post_attention_layernorm", HIDDEN)
        if index == 0:
            add_feed_forward(f"{layer}.mlp", DENSE_WIDTH)
            continue
        add_matrix(f"{layer}.mlp.gate", EXPERTS, HIDDEN)
        weights[f"{layer}.mlp.{ROUTER_BIAS}"] = torch.zeros(EXPERTS)
        add_feed_forward(f"{layer}.mlp.shared_experts", EXPERT_WIDTH)
        for expert in range(EXPERTS):
            add_feed_forward(f"{layer}.mlp.experts.{expert}", EXPERT_WIDTH)
    add_norm("model.norm", HIDDEN)
    add_matrix("lm_head", VOCABULARY, HIDDEN, gain=0.1)
    return weights


def linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, weights[f"{name}.weight"])


def norm(weights: Weights, name: str, x: Tensor, epsilon: float = EPSILON) -> Tensor:
    return functional.rms_norm(x, [x.shape[-1]], weights[f"{name}.weight"], epsilon)


def yarn_rotations(length: int) -> Tensor:
    """One unit complex number for each position and pair of rotary dimensions."""

    def pair_with_turns(turns: float) -> float:
        return ROPE_SIZE / 2 * math.log(YARN_CONTEXT / (2 * math.pi * turns), ROPE_THETA)

    low = max(math.floor(pair_with_turns(YARN_BETA_FAST)), 0)
    high = min(math.ceil(pair_with_turns(YARN_BETA_SLOW)), ROPE_SIZE - 1)
    pairs = torch.arange(ROPE_SIZE // 2)
    ramp = ((pairs - low) / (high - low)).clamp(0, 1)
    frequencies = torch.pow(ROPE_THETA, -2 * pairs / ROPE_SIZE) * (1 - ramp + ramp / YARN_FACTOR)
    angles = torch.outer(torch.arange(length), frequencies)
    return torch.polar(torch.ones_like(angles), angles)


def rotate(x: Tensor, rotations: Tensor) -> Tensor:
    """RoPE on adjacent pairs of x[batch, position, head, :]."""
    pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * rotations[:, None]).flatten(-2)


def attention(weights: Weights, name: str, x: Tensor, rotations: Tensor) -> Tensor:
    """Multi-head latent attention, in its expanded form."""
    by_head = (*x.shape[:2], HEADS, -1)
    q_latent = linear(weights, f"{name}.q_a_proj", x)
    q_latent = norm(weights, f"{name}.q_a_layernorm", q_latent, LATENT_EPSILON)
    query = linear(weights, f"{name}.q_b_proj", q_latent).view(by_head)
    q_nope, q_rope = torch.split(query, [NOPE_SIZE, ROPE_SIZE], -1)
    compressed = linear(weights, f"{name}.kv_a_proj_with_mqa", x)
    kv_latent, k_rope = torch.split(compressed, [KV_RANK, ROPE_SIZE], -1)
    kv_latent = norm(weights, f"{name}.kv_a_layernorm", kv_latent, LATENT_EPSILON)
    expanded = linear(weights, f"{name}.kv_b_proj", kv_latent).view(by_head)
    k_nope, value = torch.split(expanded, [NOPE_SIZE, VALUE_SIZE], -1)
    query = torch.cat([q_nope, rotate(q_rope, rotations)], -1)
    key = torch.cat([k_nope, rotate(k_rope[:, :, None], rotations).expand(by_head)], -1)
    mixed = functional.scaled_dot_product_attention(
        query.transpose(1, 2),
        key.transpose(1, 2),
        value.transpose(1, 2),
        is_causal=True,
        scale=(1 + 0.1 * math.log(YARN_FACTOR)) ** 2 / math.sqrt(NOPE_SIZE + ROPE_SIZE),
    )
    return linear(weights, f"{name}.o_proj", mixed.transpose(1, 2).flatten(2))


def feed_forward(weights: Weights, name: str, x: Tensor) -> Tensor:
    gate = functional.silu(linear(weights, f"{name}.gate_proj", x))
    return linear(weights, f"{name}.down_proj", gate * linear(weights, f"{name}.up_proj", x))


def mixture(weights: Weights, name: str, x: Tensor, loads: dict[str, Tensor]) -> Tensor:
    """Routed and shared experts on x[token, :]. Puts the experts' token counts in `loads`."""
    bias = f"{name}.{ROUTER_BIAS}"
    scores = linear(weights, f"{name}.gate", x).sigmoid()
    chosen = (scores + weights[bias]).topk(CHOSEN_EXPERTS).indices
    shares = scores.gather(1, chosen)
    shares = ROUTED_SCALE * shares / shares.sum(1, keepdim=True)
    counts = chosen.flatten().bincount(minlength=EXPERTS)
    loads[bias] = counts
    order = chosen.flatten().argsort()
    tokens = order // CHOSEN_EXPERTS
    inputs = torch.split(x.index_select(0, tokens), counts.tolist())
    outputs = [feed_forward(weights, f"{name}.experts.{e}", rows) for e, rows in enumerate(inputs)]
    routed = torch.cat(outputs) * shares.flatten()[order, None]
    return feed_forward(weights, f"{name}.shared_experts", x).index_add(0, tokens, routed)


def forward(weights: Weights, tokens: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """The logits for tokens[batch, position], and the experts' loads by router bias name."""
    loads: dict[str, Tensor] = {}
    rotations = yarn_rotations(tokens.shape[1])
    hidden = functional.embedding(tokens, weights["model.embed_tokens.weight"])
    for index in range(LAYERS):
        layer = f"model.layers.{index}"
        x = norm(weights, f"{layer}.input_layernorm", hidden)
        hidden = hidden + attention(weights, f"{layer}.self_attn", x, rotations)
        x = norm(weights, f"{layer}.post_attention_layernorm", hidden)
        if index == 0:
            hidden = hidden + feed_forward(weights, f"{layer}.mlp", x)
        else:
            hidden = hidden + mixture(weights, f"{layer}.mlp", x.flatten(0, 1), loads).view_as(x)
    return linear(weights, "lm_head", norm(weights, "model.norm", hidden)), loads
