#!/usr/bin/env python3
"""Write a few layers of Kimi K2 at their true widths, as safetensors with random weights.

    bench/make_slice.py int4 FOLDER

The formats are Moonshot's: `int4` has INT4 routed experts and BF16 otherwise, like K2.5; `fp8` is
block FP8, like K2; `bf16` is unquantised. The model is for timing only, and has no tokenizer. By
default it takes 4.4, 5.3 or 10.5 GB.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HIDDEN = 7168
CONFIG: dict[str, Any] = {
    "model_type": "kimi_k2",
    "architectures": ["DeepseekV3ForCausalLM"],
    "hidden_size": HIDDEN,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "num_attention_heads": 64,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "first_k_dense_replace": 1,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "n_group": 1,
    "topk_group": 1,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.827,
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
    "rms_norm_eps": 1e-5,
    "rope_theta": 50000.0,
    "max_position_embeddings": 131072,
    "vocab_size": 4096,
}
QUANTIZATION = {
    "int4": {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"group_0": {"weights": {"type": "int", "num_bits": 4, "group_size": 32}}},
    },
    "fp8": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]},
}
ELEMENT_BYTES = {"F8_E4M3": 1, "BF16": 2, "F32": 4, "I32": 4}

# What writes to the residual is kept small, so that different tokens choose different experts.
RESIDUAL_GAIN = 0.25
# Every matrix repeats a pattern of this many values. A prime keeps its rows different.
PERIOD = 1_000_003


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    pattern: bytes  # Repeated to fill the tensor.

    @property
    def size(self) -> int:
        return math.prod(self.shape) * ELEMENT_BYTES[self.dtype]


def bf16(value: float) -> bytes:
    return struct.pack("<f", value)[2:]


def random_bf16(size: float) -> bytes:
    """Values of either sign, within a factor of two of `size`."""
    pattern = bytearray(random.randbytes(2 * PERIOD))
    pattern[1::2] = pattern[1::2].translate(bytes(b & 0x80 | bf16(size)[1] for b in range(256)))
    return bytes(pattern)


def matrix(name: str, rows: int, cols: int, encoding: str, gain: float = 1) -> Iterator[Tensor]:
    """The tensors of a matrix whose output is about `gain` times the size of its input."""
    size = gain / math.sqrt(cols)
    if encoding == "bf16":
        yield Tensor(f"{name}.weight", "BF16", (rows, cols), random_bf16(size))
    elif encoding == "fp8":
        values = random.randbytes(PERIOD).replace(b"\x7f", b"\x7e").replace(b"\xff", b"\xfe")
        tiles = (math.ceil(rows / 128), math.ceil(cols / 128))
        yield Tensor(f"{name}.weight", "F8_E4M3", (rows, cols), values)
        yield Tensor(f"{name}.weight_scale_inv", "F32", tiles, struct.pack("<f", size / 100))
    else:
        yield Tensor(f"{name}.weight_packed", "I32", (rows, cols // 8), random.randbytes(PERIOD))
        yield Tensor(f"{name}.weight_scale", "BF16", (rows, cols // 32), random_bf16(size / 4.6))
        yield Tensor(f"{name}.weight_shape", "I32", (2,), struct.pack("<2i", rows, cols))


def norm(name: str, width: int) -> Tensor:
    return Tensor(f"{name}.weight", "BF16", (width,), bf16(1))


def feed_forward(name: str, width: int, encoding: str) -> Iterator[Tensor]:
    yield from matrix(f"{name}.gate_proj", width, HIDDEN, encoding)
    yield from matrix(f"{name}.up_proj", width, HIDDEN, encoding)
    yield from matrix(f"{name}.down_proj", HIDDEN, width, encoding, RESIDUAL_GAIN)


def attention(name: str, encoding: str) -> Iterator[Tensor]:
    yield from matrix(f"{name}.q_a_proj", 1536, HIDDEN, encoding)
    yield norm(f"{name}.q_a_layernorm", 1536)
    yield from matrix(f"{name}.q_b_proj", 64 * 192, 1536, encoding)
    yield from matrix(f"{name}.kv_a_proj_with_mqa", 576, HIDDEN, encoding)
    yield norm(f"{name}.kv_a_layernorm", 512)
    yield from matrix(f"{name}.kv_b_proj", 64 * 256, 512, encoding)
    yield from matrix(f"{name}.o_proj", HIDDEN, 64 * 128, encoding, RESIDUAL_GAIN)


def tensors(encoding: str, layers: int, experts: int) -> Iterator[Tensor]:
    other = "bf16" if encoding == "int4" else encoding
    vocab = CONFIG["vocab_size"]
    yield from matrix("model.embed_tokens", vocab, HIDDEN, "bf16", math.sqrt(HIDDEN))
    for layer in range(layers):
        name = f"model.layers.{layer}"
        yield norm(f"{name}.input_layernorm", HIDDEN)
        yield from attention(f"{name}.self_attn", other)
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
    yield norm("model.norm", HIDDEN)
    yield from matrix("lm_head", vocab, HIDDEN, "bf16")


def write_safetensors(path: Path, contents: list[Tensor]) -> None:
    header, offset = {}, 0
    for tensor in contents:
        span = [offset, offset + tensor.size]
        header[tensor.name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": span}
        offset += tensor.size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for tensor in contents:
            out.write(
                (tensor.pattern * math.ceil(tensor.size / len(tensor.pattern)))[: tensor.size]
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("format", choices=["int4", "fp8", "bf16"])
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--layers", type=int, default=4, help="of which the first is dense (4)")
    parser.add_argument("--experts", type=int, default=32, help="in each of the others (32)")
    options = parser.parse_args()
    if options.layers < 1 or options.experts < CONFIG["num_experts_per_tok"]:
        parser.error("a slice needs at least 1 layer and 8 experts")

    config = CONFIG | {"num_hidden_layers": options.layers, "n_routed_experts": options.experts}
    if options.format in QUANTIZATION:
        config["quantization_config"] = QUANTIZATION[options.format]
    random.seed(0)
    try:
        options.folder.mkdir(parents=True)
        (options.folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")
        contents = list(tensors(options.format, options.layers, options.experts))
        write_safetensors(options.folder / "model.safetensors", contents)
    except OSError as error:
        parser.exit(1, f"make_slice: {error}\n")


if __name__ == "__main__":
    main()
