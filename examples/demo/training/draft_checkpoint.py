"""Writes the draft in the `k3_dspark` layout."""

from __future__ import annotations

import json
from pathlib import Path

import dspark
import network
from network import Weights
from safetensors.torch import save_file

from checkpoint import CONTROL_IDS

CONFIG = {
    "architectures": ["K3DSparkModel"],
    "model_type": "k3_dspark",
    "torch_dtype": "bfloat16",
    "vocab_size": network.VOCABULARY,
    "draft_vocab_size": network.VOCABULARY,
    "bos_token_id": CONTROL_IDS["[BOS]"],
    "eos_token_id": CONTROL_IDS["<|im_end|>"],
    "pad_token_id": CONTROL_IDS["[PAD]"],
    "mask_token_id": dspark.MASK_TOKEN,
    "tie_word_embeddings": False,
    "block_size": dspark.BLOCK,
    "num_target_layers": len(dspark.TAPS),
    "target_layer_ids": dspark.TAPS,
    "target_hidden_size": network.HIDDEN,
    "target_num_hidden_layers": network.LAYERS,
    "num_hidden_layers": dspark.LAYERS,
    "hidden_size": network.HIDDEN,
    "intermediate_size": dspark.WIDTH,
    "rms_norm_eps": network.EPSILON,
    "num_attention_heads": dspark.HEADS,
    "num_key_value_heads": dspark.HEADS,
    "q_lora_rank": dspark.Q_RANK,
    "kv_lora_rank": dspark.KV_RANK,
    "qk_nope_head_dim": network.NOPE_SIZE,
    "qk_rope_head_dim": network.ROPE_SIZE,
    "v_head_dim": network.VALUE_SIZE,
    "mla_use_nope": False,
    "mla_use_output_gate": False,
    "max_position_embeddings": network.CONTEXT,
    "rope_theta": network.ROPE_THETA,
    "rope_parameters": {
        "rope_type": "yarn",
        "rope_theta": network.ROPE_THETA,
        "factor": network.YARN_FACTOR,
        "original_max_position_embeddings": network.YARN_CONTEXT,
        "beta_fast": network.YARN_BETA_FAST,
        "beta_slow": network.YARN_BETA_SLOW,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
    },
    "markov_rank": dspark.MARKOV_RANK,
    "markov_head_type": "vanilla",
    "enable_confidence_head": True,
    "confidence_head_with_markov": True,
}


def write_draft(weights: Weights, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {name: weight.detach().bfloat16() for name, weight in weights.items()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=2) + "\n", encoding="utf-8")
