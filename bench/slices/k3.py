"""Kimi K3 as published: MXFP4 routed experts, and BF16 otherwise. Every fourth layer is MLA."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import safetensors
from .safetensors import (
    HIDDEN,
    RESIDUAL_GAIN,
    Tensor,
    attention,
    feed_forward,
    matrix,
    norm,
    outermost,
    random_bf16,
)

HEADS = 96
WIDTH = HEADS * 128
LATENT = 3584
EXPERT_WIDTH = 3072
CONFIG: dict[str, Any] = {
    "model_type": "kimi_linear",
    "first_k_dense_replace": 1,
    "intermediate_size": 33792,
    "moe_intermediate_size": EXPERT_WIDTH,
    "num_attention_heads": HEADS,
    "num_shared_experts": 2,
    "num_experts_per_token": 16,
    "routed_scaling_factor": 1.0,
    "routed_expert_hidden_size": LATENT,
    "latent_moe_use_norm": True,
    "hidden_act": "situ",
    "activation_situ_beta": 4.0,
    "activation_situ_linear_beta": 25.0,
    "attn_res_block_size": 12,
    "mla_use_nope": True,
    "mla_use_output_gate": True,
    "quantization_config": {
        "quant_method": "compressed-tensors",
        "format": "mxfp4-pack-quantized",
        "config_groups": {"all": {"weights": {"type": "float", "num_bits": 4, "group_size": 32}}},
    },
}
KDA = {
    "num_heads": HEADS,
    "head_dim": 128,
    "short_conv_kernel_size": 4,
    "gate_lower_bound": -5.0,
    "use_full_rank_gate": True,
}


def is_kda(layer: int) -> bool:
    return layer % 4 != 3


def scorer(name: str) -> Iterator[Tensor]:
    yield norm(f"{name}_norm", HIDDEN)
    yield from matrix(f"{name}_proj", 1, HIDDEN, "bf16", 0.25)


def kda(name: str) -> Iterator[Tensor]:
    for part in "qkv":
        yield from matrix(f"{name}.{part}_proj", WIDTH, HIDDEN, "bf16")
        yield Tensor(f"{name}.{part}_conv1d.weight", "BF16", (WIDTH, 1, 4), random_bf16(0.5))
    yield from matrix(f"{name}.f_a_proj", 128, HIDDEN, "bf16")
    yield from matrix(f"{name}.f_b_proj", WIDTH, 128, "bf16")
    yield from matrix(f"{name}.b_proj", HEADS, HIDDEN, "bf16")
    yield Tensor(f"{name}.A_log", "F32", (128,), bytes(4))
    yield Tensor(f"{name}.dt_bias", "F32", (WIDTH,), struct.pack("<5f", -8, -6, -4, -2, 2))
    yield norm(f"{name}.o_norm", 128)
    yield from matrix(f"{name}.o_proj", HIDDEN, WIDTH, "bf16", RESIDUAL_GAIN)


def moe(name: str, experts: int) -> Iterator[Tensor]:
    yield from matrix(f"{name}.gate", experts, HIDDEN, "bf16")
    yield Tensor(f"{name}.gate.e_score_correction_bias", "F32", (experts,), bytes(4))
    yield from matrix(f"{name}.routed_expert_down_proj", LATENT, HIDDEN, "bf16")
    yield norm(f"{name}.routed_expert_norm", LATENT)
    yield from matrix(f"{name}.routed_expert_up_proj", HIDDEN, LATENT, "bf16", RESIDUAL_GAIN)
    yield from feed_forward(f"{name}.shared_experts", 2 * EXPERT_WIDTH, "bf16")
    for expert in range(experts):
        yield from matrix(f"{name}.experts.{expert}.w1", EXPERT_WIDTH, LATENT, "mxfp4")
        yield from matrix(f"{name}.experts.{expert}.w3", EXPERT_WIDTH, LATENT, "mxfp4")
        yield from matrix(f"{name}.experts.{expert}.w2", LATENT, EXPERT_WIDTH, "mxfp4")


def tensors(layers: int, experts: int) -> Iterator[Tensor]:
    yield from outermost()
    yield from scorer("model.output_attn_res")
    for layer in range(layers):
        name = f"model.layers.{layer}"
        yield from scorer(f"{name}.self_attention_res")
        yield norm(f"{name}.input_layernorm", HIDDEN)
        mixer = f"{name}.self_attn"
        yield from kda(mixer) if is_kda(layer) else attention(mixer, HEADS, "bf16")
        yield from matrix(f"{mixer}.g_proj", WIDTH, HIDDEN, "bf16")
        yield from scorer(f"{name}.mlp_res")
        yield norm(f"{name}.post_attention_layernorm", HIDDEN)
        if layer == 0:
            yield from feed_forward(f"{name}.mlp", CONFIG["intermediate_size"], "bf16")
        else:
            yield from moe(f"{name}.block_sparse_moe", experts)


def write(folder: Path, layers: int, experts: int) -> None:
    recurrent = [layer + 1 for layer in range(layers) if is_kda(layer)]
    config = CONFIG | {
        "num_hidden_layers": layers,
        "num_experts": experts,
        "linear_attn_config": KDA | {"kda_layers": recurrent},
    }
    safetensors.write(folder, config, list(tensors(layers, experts)))
