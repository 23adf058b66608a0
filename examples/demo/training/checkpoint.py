"""Writes the model in Moonshot's layout, and reads its weights back."""

from __future__ import annotations

import json
from pathlib import Path

import int4
import network
import torch
from network import Weights
from safetensors.torch import load_file, save_file
from tokenizer import CONTROL_COUNT, CONTROL_OFFSETS

CONTROL_IDS = {
    name: network.VOCABULARY - CONTROL_COUNT + offset for name, offset in CONTROL_OFFSETS.items()
}
MODEL_CONFIG = {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "kimi_k2",
    "torch_dtype": "bfloat16",
    "vocab_size": network.VOCABULARY,
    "bos_token_id": CONTROL_IDS["[BOS]"],
    "eos_token_id": CONTROL_IDS["<|im_end|>"],
    "pad_token_id": CONTROL_IDS["[PAD]"],
    "tie_word_embeddings": False,
    "num_hidden_layers": network.LAYERS,
    "num_nextn_predict_layers": 0,
    "hidden_size": network.HIDDEN,
    "hidden_act": "silu",
    "rms_norm_eps": network.EPSILON,
    "attention_bias": False,
    "num_attention_heads": network.HEADS,
    "num_key_value_heads": network.HEADS,
    "q_lora_rank": network.Q_RANK,
    "kv_lora_rank": network.KV_RANK,
    "qk_nope_head_dim": network.NOPE_SIZE,
    "qk_rope_head_dim": network.ROPE_SIZE,
    "v_head_dim": network.VALUE_SIZE,
    "max_position_embeddings": network.CONTEXT,
    "rope_theta": network.ROPE_THETA,
    "rope_scaling": {
        "type": "yarn",
        "factor": network.YARN_FACTOR,
        "original_max_position_embeddings": network.YARN_CONTEXT,
        "beta_fast": network.YARN_BETA_FAST,
        "beta_slow": network.YARN_BETA_SLOW,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
    },
    "first_k_dense_replace": 1,
    "intermediate_size": network.DENSE_WIDTH,
    "moe_layer_freq": 1,
    "moe_intermediate_size": network.EXPERT_WIDTH,
    "n_routed_experts": network.EXPERTS,
    "n_shared_experts": 1,
    "num_experts_per_tok": network.CHOSEN_EXPERTS,
    "n_group": 1,
    "topk_group": 1,
    "topk_method": "noaux_tc",
    "scoring_func": "sigmoid",
    "norm_topk_prob": True,
    "routed_scaling_factor": network.ROUTED_SCALE,
    "quantization_config": {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "quantization_status": "compressed",
        "config_groups": {
            "group_0": {
                "targets": ["Linear"],
                "input_activations": None,
                "output_activations": None,
                "weights": {
                    "type": "int",
                    "num_bits": 4,
                    "symmetric": True,
                    "strategy": "group",
                    "group_size": int4.GROUP,
                    "dynamic": False,
                    "actorder": None,
                },
            }
        },
        "ignore": ["lm_head", r"re:.*\.(self_attn|shared_experts)\.", r"re:.*\.mlp\.\w+_proj$"],
    },
}
TOKENIZER_CONFIG = {
    "tokenizer_class": "TikTokenTokenizer",
    "bos_token": "[BOS]",
    "eos_token": "[EOS]",
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "model_max_length": network.CONTEXT,
    "added_tokens_decoder": {
        str(token): {"content": name, "special": "tool_call" not in name and "think" not in name}
        for name, token in CONTROL_IDS.items()
    },
}
GENERATION_CONFIG = {
    "max_length": network.CONTEXT,
    "eos_token_id": CONTROL_IDS["<|im_end|>"],
    "do_sample": True,
    "temperature": 0.7,
    "top_p": 0.95,
}


def write_model(weights: Weights, folder: Path) -> None:
    """Routed experts become INT4, router biases stay F32, and the rest becomes BF16."""
    tensors = {}
    for name, weight in weights.items():
        value = weight.detach()
        if int4.is_quantised(name):
            levels, tensors[f"{name}_scale"] = int4.quantise(value)
            tensors[f"{name}_packed"] = int4.pack(levels)
            tensors[f"{name}_shape"] = torch.tensor(value.shape, dtype=torch.int32)
        else:
            tensors[name] = value if name.endswith(network.ROUTER_BIAS) else value.bfloat16()
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    for name, config in [
        ("config.json", MODEL_CONFIG),
        ("tokenizer_config.json", TOKENIZER_CONFIG),
        ("generation_config.json", GENERATION_CONFIG),
    ]:
        (folder / name).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def read_weights(folder: Path) -> Weights:
    """The stored weights, dequantised to float32."""
    tensors = load_file(folder / "model.safetensors")
    weights = {name: t.float() for name, t in tensors.items() if not int4.is_quantised(name)}
    for name in (name.removesuffix("_packed") for name in tensors if name.endswith("_packed")):
        levels = int4.unpack(tensors[f"{name}_packed"])
        weights[name] = int4.dequantise(levels, tensors[f"{name}_scale"])
    return weights
