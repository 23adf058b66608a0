"""What the slices of K2 and K3, and their draft, have in common."""

from __future__ import annotations

import json
import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HIDDEN = 7168
VOCAB = 4096
CONFIG: dict[str, Any] = {
    "hidden_size": HIDDEN,
    "vocab_size": VOCAB,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 131072,
}
ELEMENT_BYTES = {"U8": 1, "F8_E4M3": 1, "BF16": 2, "F32": 4, "I32": 4}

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
    elif encoding == "mxfp4":
        exponent = bytes([127 + round(math.log2(size / 2.9))])
        yield Tensor(f"{name}.weight_packed", "U8", (rows, cols // 2), random.randbytes(PERIOD))
        yield Tensor(f"{name}.weight_scale", "U8", (rows, cols // 32), exponent)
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


def attention(name: str, heads: int, encoding: str) -> Iterator[Tensor]:
    yield from matrix(f"{name}.q_a_proj", 1536, HIDDEN, encoding)
    yield norm(f"{name}.q_a_layernorm", 1536)
    yield from matrix(f"{name}.q_b_proj", heads * 192, 1536, encoding)
    yield from matrix(f"{name}.kv_a_proj_with_mqa", 576, HIDDEN, encoding)
    yield norm(f"{name}.kv_a_layernorm", 512)
    yield from matrix(f"{name}.kv_b_proj", heads * 256, 512, encoding)
    yield from matrix(f"{name}.o_proj", HIDDEN, heads * 128, encoding, RESIDUAL_GAIN)


def outermost() -> Iterator[Tensor]:
    yield from matrix("model.embed_tokens", VOCAB, HIDDEN, "bf16", math.sqrt(HIDDEN))
    yield norm("model.norm", HIDDEN)
    yield from matrix("lm_head", VOCAB, HIDDEN, "bf16")


def write(folder: Path, config: dict[str, Any], contents: list[Tensor]) -> None:
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | config, indent=1) + "\n")
    header, offset = {}, 0
    for tensor in contents:
        span = [offset, offset + tensor.size]
        header[tensor.name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": span}
        offset += tensor.size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (folder / "model.safetensors").open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for tensor in contents:
            out.write(
                (tensor.pattern * math.ceil(tensor.size / len(tensor.pattern)))[: tensor.size]
            )
