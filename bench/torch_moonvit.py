#!/usr/bin/env python3
"""Time MoonViT and its projector in plain PyTorch: bf16, true sizes, random weights.

Takes kimi-bench-vision's --k3, --blocks, --threads and one grid, and prints JSON as that does.
"""

from __future__ import annotations

import argparse
import json
import time

import torch
from torch import Tensor
from torch.nn import functional

PATCH = 14
OUTPUT = 7168

Weights = tuple[Tensor, Tensor | None]


class Tower:
    def __init__(self, k3: bool, blocks: int) -> None:
        self.k3 = k3
        width, self.heads, self.head_dim, hidden = (
            (1024, 12, 128, 4096) if k3 else (1152, 16, 72, 4304)
        )
        mixed = self.heads * self.head_dim
        self.patches = self.affine(width, 3 * PATCH * PATCH)
        self.table = torch.rand(1, width, 64, 64) - 0.5
        self.blocks = [
            {
                "norm0": self.gain(width),
                "qkv": self.affine(3 * mixed, width),
                "output": self.affine(width, mixed),
                "norm1": self.gain(width),
                "up": self.affine(hidden, width),
                "down": self.affine(width, hidden),
            }
            for _ in range(blocks)
        ]
        self.final_norm = self.gain(width)
        self.projector_norm = self.gain(OUTPUT if k3 else width)
        self.projector = self.affine(4 * width, 4 * width), self.affine(OUTPUT, 4 * width)

    def bias(self, size: int) -> Tensor | None:
        return None if self.k3 else torch.rand(size, dtype=torch.bfloat16) - 0.5

    def affine(self, outputs: int, inputs: int) -> Weights:
        limit = 2 / inputs**0.5
        return torch.empty(outputs, inputs).uniform_(-limit, limit).bfloat16(), self.bias(outputs)

    def gain(self, width: int) -> Weights:
        return torch.rand(width, dtype=torch.bfloat16) + 0.5, self.bias(width)

    def norm(self, x: Tensor, weights: Weights) -> Tensor:
        if self.k3:
            return functional.rms_norm(x, x.shape[-1:], weights[0])
        return functional.layer_norm(x, x.shape[-1:], *weights)

    def turns(self, rows: int, cols: int) -> Tensor:
        frequencies = 10000 ** (-torch.arange(0, self.head_dim, 4) / self.head_dim)
        patch = torch.arange(rows * cols)
        places = torch.stack([patch % cols, patch // cols], dim=-1)
        angles = (places[:, None, :] * frequencies[:, None]).reshape(rows * cols, 1, -1)
        return torch.polar(torch.ones_like(angles), angles)

    def attend(self, qkv: Tensor, turns: Tensor) -> Tensor:
        def rotate(x: Tensor) -> Tensor:
            pairs = torch.view_as_complex(torch.unflatten(x.float(), -1, (-1, 2)))
            return torch.view_as_real(pairs * turns).flatten(-2).bfloat16()

        q, k, v = torch.unflatten(qkv, -1, (3, self.heads, self.head_dim)).unbind(1)
        q, k, v = (x.transpose(0, 1)[None] for x in (rotate(q), rotate(k), v))
        return functional.scaled_dot_product_attention(q, k, v)[0].transpose(0, 1).flatten(1)

    def encode(self, patches: Tensor, rows: int, cols: int) -> Tensor:
        mode = "bilinear" if self.k3 else "bicubic"
        positions = functional.interpolate(self.table, (rows, cols), mode=mode)[0].flatten(1).T
        x = functional.linear(patches, *self.patches) + positions.bfloat16()
        turns = self.turns(rows, cols)
        for block in self.blocks:
            qkv = functional.linear(self.norm(x, block["norm0"]), *block["qkv"])
            x += functional.linear(self.attend(qkv, turns), *block["output"])
            hidden = functional.linear(self.norm(x, block["norm1"]), *block["up"])
            x += functional.linear(functional.gelu(hidden, approximate="tanh"), *block["down"])
        x = self.norm(x, self.final_norm)
        if not self.k3:
            x = self.norm(x, self.projector_norm)
        x = x.view(rows // 2, 2, cols // 2, 2, -1).transpose(1, 2).reshape(rows * cols // 4, -1)
        x = functional.gelu(functional.linear(x, *self.projector[0]))
        x = functional.linear(x, *self.projector[1])
        return self.norm(x, self.projector_norm) if self.k3 else x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", help="1xROWSxCOLUMNS")
    parser.add_argument("--k3", action="store_true")
    parser.add_argument("--blocks", type=int, default=27)
    parser.add_argument("--threads", type=int, required=True)
    options = parser.parse_args()
    frames, rows, cols = map(int, options.grid.split("x"))
    if frames != 1:
        parser.error("the grid must have one frame")

    torch.set_num_threads(options.threads)
    with torch.inference_mode():
        patches = torch.rand(rows * cols, 3 * PATCH * PATCH, dtype=torch.bfloat16) * 2 - 1
        Tower(options.k3, 1).encode(patches, rows, cols)  # oneDNN compiles its kernels.
        tower = Tower(options.k3, options.blocks)
        start, cpu_start = time.perf_counter(), time.process_time()
        tower.encode(patches, rows, cols)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    print(json.dumps({"seconds": seconds, "cpu_seconds": cpu_seconds}))


if __name__ == "__main__":
    main()
