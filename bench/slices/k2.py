"""Kimi K2, in Moonshot's formats."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import safetensors
from .safetensors import HIDDEN, Tensor, attention, feed_forward, matrix, norm, outermost

CONFIG: dict[str, Any] = {
    "model_type": "kimi_k2",
    "architectures": ["DeepseekV3ForCausalLM"],
    "first_k_dense_replace": 1,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "num_attention_heads": 64,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "n_group": 1,
    "topk_group": 1,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.827,
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
    "rope_theta": 50000.0,
}
QUANTIZATION = {
    "int4": {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"group_0": {"weights": {"type": "int", "num_bits": 4, "group_size": 32}}},
    },
    "fp8": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]},
}


def tensors(encoding: str, layers: int, experts: int) -> Iterator[Tensor]:
    other = "bf16" if encoding == "int4" else encoding
    yield from outermost()
    for layer in range(layers):
        name = f"model.layers.{layer}"
        yield norm(f"{name}.input_layernorm", HIDDEN)
        yield from attention(f"{name}.self_attn", CONFIG["num_attention_heads"], other)
        yield norm(f"{name}.post_attention_layernorm", HIDDEN)
        if layer == 0:
            yield from feed_forward(f"{name}.mlp", CONFIG["intermediate_size"], other)
            continue
        yield from matrix(f"{name}.mlp.gate", experts, HIDDEN, "bf16")
        yield Tensor(f"{name}.mlp.gate.e_score_correction_bias", "F32", (experts,), bytes(4))
        width = CONFIG["moe_intermediate_size"]
        yield from feed_forward(f"{name}.mlp.shared_experts", width, other)
        for expert in range(experts):
            yield from feed_forward(f"{name}.mlp.experts.{expert}", width, encoding)


def write(encoding: str, folder: Path, layers: int, experts: int) -> None:
    config = CONFIG | {"num_hidden_layers": layers, "n_routed_experts": experts}
    if encoding in QUANTIZATION:
        config["quantization_config"] = QUANTIZATION[encoding]
    safetensors.write(folder, config, list(tensors(encoding, layers, experts)))
