"""Kimi-Linear as a GGUF that llama.cpp also runs, in the types of a Q4_K_M file."""

from __future__ import annotations

import functools
import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .k3 import is_kda
from .safetensors import RESIDUAL_GAIN, VOCAB

HIDDEN = 2304
HEADS = 32
WIDTH = HEADS * 128
EXPERT_WIDTH = 1024
DENSE_WIDTH = 9216
ALIGNMENT = 32
PERIOD = 4099  # Every matrix repeats this many blocks. A prime keeps its rows different.

# GGUF's number for each type, and the values and bytes in one of its blocks.
TYPES = {"F32": (0, 1, 4), "Q5_0": (6, 32, 22), "Q4_K": (12, 256, 144), "Q6_K": (14, 256, 210)}

Key = int | float | str | list[int]


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str
    shape: tuple[int, ...]  # The outermost dimension first.
    pattern: bytes  # Repeated to fill the tensor.

    @property
    def size(self) -> int:
        _, values, size = TYPES[self.type]
        return math.prod(self.shape) // values * size


def random_block(type_name: str, size: float) -> bytes:
    """Values of about `size`, and of either sign."""
    size *= random.choice((-1, 1))
    if type_name == "F32":
        return struct.pack("<f", size * random.uniform(0, 1.7))
    if type_name == "Q5_0":
        return struct.pack("<e", size / 9.2) + random.randbytes(20)
    if type_name == "Q6_K":
        return random.randbytes(192) + bytes([4] * 16) + struct.pack("<e", size / 74)
    scales = bytes([4] * 8 + [0x44] * 4)
    return struct.pack("<2e", size / 18.4, 7.5 * size / 18.4) + scales + random.randbytes(128)


@functools.cache
def random_blocks(type_name: str, size: float) -> bytes:
    return b"".join(random_block(type_name, size) for _ in range(PERIOD))


def matrix(name: str, type_name: str, *shape: int, gain: float = 1) -> Tensor:
    """One whose output is about `gain` times the size of its input."""
    pattern = random_blocks(type_name, gain / math.sqrt(shape[-1]))
    start = random.randrange(PERIOD) * TYPES[type_name][2]
    return Tensor(f"{name}.weight", type_name, shape, pattern[start:] + pattern[:start])


def vector(name: str, shape: tuple[int, ...], *values: float) -> Tensor:
    return Tensor(name, "F32", shape, struct.pack(f"<{len(values)}f", *values))


def kda(block: str, finer: str) -> Iterator[Tensor]:
    for part in "qkv":
        yield matrix(f"{block}.attn_{part}", finer if part == "v" else "Q4_K", WIDTH, HIDDEN)
        yield matrix(f"{block}.ssm_conv1d_{part}", "F32", WIDTH, 1, 4)
    for part in "fg":
        yield matrix(f"{block}.ssm_{part}_a", "Q4_K", 128, HIDDEN)
        yield matrix(f"{block}.ssm_{part}_b", "Q5_0", WIDTH, 128)
    yield matrix(f"{block}.ssm_beta", "Q4_K", HEADS, HIDDEN)
    yield vector(f"{block}.ssm_a", (HEADS, 1), -1)
    yield vector(f"{block}.ssm_dt.bias", (WIDTH,), -7, -5, -3, -1, 2)
    yield vector(f"{block}.ssm_norm.weight", (128,), 1)


def attention(block: str) -> Iterator[Tensor]:
    yield matrix(f"{block}.attn_q", "Q4_K", HEADS * 192, HIDDEN)
    yield matrix(f"{block}.attn_kv_a_mqa", "Q4_K", 576, HIDDEN)
    yield vector(f"{block}.attn_kv_a_norm.weight", (512,), 1)
    yield matrix(f"{block}.attn_k_b", "Q5_0", HEADS, 512, 128, gain=0.5)
    yield matrix(f"{block}.attn_v_b", "Q4_K", HEADS, 128, 512)


def feed_forward(block: str, suffix: str, finer: str, width: int, *stack: int) -> Iterator[Tensor]:
    yield matrix(f"{block}.ffn_gate{suffix}", "Q4_K", *stack, width, HIDDEN)
    yield matrix(f"{block}.ffn_up{suffix}", "Q4_K", *stack, width, HIDDEN)
    yield matrix(f"{block}.ffn_down{suffix}", finer, *stack, HIDDEN, width, gain=RESIDUAL_GAIN)


def tensors(layers: int, experts: int) -> Iterator[Tensor]:
    yield matrix("token_embd", "Q4_K", VOCAB, HIDDEN, gain=math.sqrt(HIDDEN))
    yield vector("output_norm.weight", (HIDDEN,), 1)
    yield matrix("output", "Q6_K", VOCAB, HIDDEN)
    for layer in range(layers):
        block = f"blk.{layer}"
        finer = "Q6_K" if layer % 2 == 0 else "Q4_K"  # The mix has these in half of its layers.
        yield vector(f"{block}.attn_norm.weight", (HIDDEN,), 1)
        yield from kda(block, finer) if is_kda(layer) else attention(block)
        yield matrix(f"{block}.attn_output", "Q4_K", HIDDEN, WIDTH, gain=RESIDUAL_GAIN)
        yield vector(f"{block}.ffn_norm.weight", (HIDDEN,), 1)
        if layer == 0:
            yield from feed_forward(block, "", finer, DENSE_WIDTH)
            continue
        yield matrix(f"{block}.ffn_gate_inp", "F32", experts, HIDDEN)
        yield vector(f"{block}.exp_probs_b.bias", (experts,), 0)
        yield from feed_forward(block, "_shexp", finer, EXPERT_WIDTH)
        yield from feed_forward(block, "_exps", finer, EXPERT_WIDTH, experts)


def keys(layers: int, experts: int) -> dict[str, Key]:
    model: dict[str, Key] = {
        "block_count": layers,
        "leading_dense_block_count": 1,
        "context_length": 131072,
        "vocab_size": VOCAB,
        "embedding_length": HIDDEN,
        "feed_forward_length": DENSE_WIDTH,
        "attention.head_count": HEADS,
        "attention.head_count_kv": [0 if is_kda(layer) else 1 for layer in range(layers)],
        "attention.kv_lora_rank": 512,
        "attention.key_length": 576,
        "attention.value_length": 512,
        "attention.key_length_mla": 192,
        "attention.value_length_mla": 128,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.dimension_count": 64,
        "ssm.conv_kernel": 4,
        "kda.head_dim": 128,
        "expert_count": experts,
        "expert_used_count": 8,
        "expert_shared_count": 1,
        "expert_feed_forward_length": EXPERT_WIDTH,
        "expert_weights_scale": 2.446,
        "expert_gating_func": 2,
    }
    prefixed = {f"kimi-linear.{key}": value for key, value in model.items()}
    return {"general.architecture": "kimi-linear", "tokenizer.ggml.model": "none", **prefixed}


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


def typed(value: Key) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    if isinstance(value, list):
        return struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)
    return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)


def write(path: Path, layers: int, experts: int) -> None:
    contents, settings = list(tensors(layers, experts)), keys(layers, experts)
    header = b"GGUF" + struct.pack("<IQQ", 3, len(contents), len(settings))
    header += b"".join(text(key) + typed(value) for key, value in settings.items())
    offset = 0
    for tensor in contents:
        rank, number = len(tensor.shape), TYPES[tensor.type][0]
        header += text(tensor.name)
        header += struct.pack(f"<I{rank}QIQ", rank, *reversed(tensor.shape), number, offset)
        offset += tensor.size + -tensor.size % ALIGNMENT
    with path.open("xb") as out:
        out.write(header + bytes(-len(header) % ALIGNMENT))
        for tensor in contents:
            repeats = math.ceil(tensor.size / len(tensor.pattern))
            out.write((tensor.pattern * repeats)[: tensor.size] + bytes(-tensor.size % ALIGNMENT))
