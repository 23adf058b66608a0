"""A DSpark draft in BF16, in the layout and at the widths of Inferact/Kimi-K3-DSpark."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import safetensors
from .safetensors import HIDDEN, Tensor, attention, bf16, feed_forward, matrix, norm

LAYERS = 5
HEADS = 64
WIDTH = 14336
MARKOV_RANK = 256
K3_LAYERS = 93
K3_TAPS = (2, 23, 47, 71, 89)
CONFIG: dict[str, Any] = {
    "model_type": "k3_dspark",
    "architectures": ["K3DSparkModel"],
    "torch_dtype": "bfloat16",
    "num_hidden_layers": LAYERS,
    "intermediate_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": HEADS,
    "num_target_layers": len(K3_TAPS),
    "target_hidden_size": HIDDEN,
    "markov_rank": MARKOV_RANK,
    "markov_head_type": "vanilla",
    "enable_confidence_head": True,
    "confidence_head_with_markov": True,
    "rope_theta": 50000.0,
    "rope_parameters": {
        "rope_type": "yarn",
        "factor": 32.0,
        "original_max_position_embeddings": 32768,
        "rope_theta": 50000.0,
        "beta_fast": 32,
        "beta_slow": 1,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
    },
    "max_position_embeddings": 1048576,
}


def tensors(vocab: int) -> Iterator[Tensor]:
    yield from matrix("context_proj", HIDDEN, len(K3_TAPS) * HIDDEN, "bf16")
    yield norm("context_norm", HIDDEN)
    for layer in range(LAYERS):
        name = f"layers.{layer}"
        yield norm(f"{name}.input_layernorm", HIDDEN)
        yield from attention(f"{name}.self_attn", HEADS, "bf16")
        yield norm(f"{name}.post_attention_layernorm", HIDDEN)
        yield from feed_forward(f"{name}.mlp", WIDTH, "bf16")
    yield norm("final_norm", HIDDEN)
    yield from matrix("markov_head.markov_w1", vocab, MARKOV_RANK, "bf16", math.sqrt(MARKOV_RANK))
    yield from matrix("markov_head.markov_w2", vocab, MARKOV_RANK, "bf16")
    yield from matrix("confidence_head.proj", 1, HIDDEN + MARKOV_RANK, "bf16")
    yield Tensor("confidence_head.proj.bias", "BF16", (1,), bf16(0))


def write(folder: Path, target: Path) -> None:
    """The taps lie at the same shares of the depth as in K3, so a shallow slice repeats some."""
    fitted = json.loads((target / "config.json").read_text()) if target.is_dir() else {}
    if fitted.get("hidden_size") != HIDDEN:
        raise ValueError(f"{target} is not the folder of a slice with hidden size {HIDDEN}")
    vocab, depth = fitted["vocab_size"], fitted["num_hidden_layers"]
    config = CONFIG | {
        "vocab_size": vocab,
        "draft_vocab_size": vocab,
        "mask_token_id": vocab - 3,
        "target_num_hidden_layers": depth,
        "target_layer_ids": [tap * depth // K3_LAYERS for tap in K3_TAPS],
    }
    safetensors.write(folder, config, list(tensors(vocab)))
