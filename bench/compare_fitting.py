#!/usr/bin/env python3
"""Compare the errors and times of `kimi quantize` and llama-quantize, type by type.

    bench/compare_fitting.py --llama-cpp LLAMA_CPP/build/bin [--model BF16.gguf] [TYPE]...

The default model is one layer of K2's width, with random weights. Each type is written with no
importance matrix and with a log-normal one. The error is the importance-weighted squared error of
the first rows of each feed-forward matrix, as ggml decodes them.
"""

from __future__ import annotations

import argparse
import array
import ctypes
import dataclasses
import functools
import math
import os
import random
import resource
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from slices import k2, safetensors

ROOT = Path(__file__).resolve().parents[1]
# By ggml's names, with their numbers.
TYPES = {
    "f16": 1, "q8_0": 8, "q5_0": 6, "q4_0": 2, "q6_K": 14, "q5_K": 13, "q4_K": 12, "q3_K": 11,
    "q2_K": 10, "iq4_xs": 23, "iq4_nl": 20, "mxfp4": 39,
}  # fmt: skip
BF16 = 30
DECODERS = {number: f"dequantize_row_{name}" for name, number in TYPES.items()} | {
    TYPES["f16"]: "ggml_fp16_to_fp32_row",
    BF16: "ggml_bf16_to_fp32_row",
}
SAMPLED_ROWS = 64
DISTRIBUTIONS: dict[str, Callable[[], float]] = {
    "gaussian": lambda: random.gauss(0, 1),
    "laplace": lambda: random.expovariate(1) - random.expovariate(1),
    "student-t": lambda: random.gauss(0, 1) / math.sqrt(random.gammavariate(1.5, 2) / 3),
}

Importance = dict[str, Sequence[float]]


@dataclasses.dataclass(frozen=True)
class Stored:
    path: Path
    shape: tuple[int, ...]  # Columns first.
    type: int
    offset: int


def read_value(file: BinaryIO, kind: int) -> Any:
    if kind == 8:
        return file.read(read_value(file, 10))
    if kind == 9:
        element = read_value(file, 4)
        return [read_value(file, element) for _ in range(read_value(file, 10))]
    layout = "<" + "BbHhIif?..Qqd"[kind]
    return struct.unpack(layout, file.read(struct.calcsize(layout)))[0]


def read_tensors(path: Path) -> dict[str, Stored]:
    with path.open("rb") as file:
        tensor_count, key_count = struct.unpack("<8xQQ", file.read(24))
        keys = {
            read_value(file, 8): read_value(file, read_value(file, 4)) for _ in range(key_count)
        }
        table = []
        for _ in range(tensor_count):
            name = read_value(file, 8).decode()
            shape = tuple(read_value(file, 10) for _ in range(read_value(file, 4)))
            table.append((name, shape, read_value(file, 4), read_value(file, 10)))
        start = file.tell() + -file.tell() % keys.get(b"general.alignment", 32)
    return {name: Stored(path, shape, kind, start + at) for name, shape, kind, at in table}


def first_rows(ggml: ctypes.CDLL, tensor: Stored) -> Sequence[float]:
    count = tensor.shape[0] * min(tensor.shape[1], SAMPLED_ROWS)
    with tensor.path.open("rb") as file:
        file.seek(tensor.offset)
        stored = file.read(2 * count)  # No type takes more.
    values = (ctypes.c_float * count)()
    ggml[DECODERS[tensor.type]](stored, values, ctypes.c_int64(count))
    return list(values)


def error_of(
    ggml: ctypes.CDLL, source: dict[str, Stored], path: Path, kind: str, importance: Importance
) -> float:
    error = 0.0
    for name, tensor in read_tensors(path).items():
        if ".ffn_" not in name or source[name].type != BF16:
            continue
        if tensor.type != TYPES[kind]:
            raise SystemExit(f"{name} has the type {tensor.type} in {path.name}, not {kind}")
        cols = tensor.shape[0]
        weights = importance.get(name, [1.0] * cols)
        pairs = zip(first_rows(ggml, source[name]), first_rows(ggml, tensor), strict=True)
        error += sum(weights[i % cols] * (a - b) ** 2 for i, (a, b) in enumerate(pairs))
    return error


def write_model(kimi: Path, folder: Path, distribution: str) -> Path:
    draw = DISTRIBUTIONS[distribution]
    pattern = b"".join(safetensors.bf16(0.02 * draw()) for _ in range(safetensors.PERIOD))
    k2.CONFIG.update(intermediate_size=2048, num_attention_heads=8)
    tensors = [
        dataclasses.replace(tensor, pattern=pattern) if len(tensor.shape) == 2 else tensor
        for tensor in k2.tensors("bf16", layers=1, experts=8)
    ]
    config = k2.CONFIG | {"num_hidden_layers": 1, "n_routed_experts": 8}
    safetensors.write(folder / "source", config, tensors)
    path = folder / "bf16.gguf"
    run([kimi, "quantize", folder / "source", path, "--recipe", "bf16"])
    return path


def write_importance(path: Path, source: dict[str, Stored]) -> Importance:
    """In llama.cpp's legacy format."""
    importance: Importance = {}
    for name, tensor in source.items():
        if tensor.type == BF16 and name.startswith("blk."):
            count = tensor.shape[0] * math.prod(tensor.shape[2:])
            importance[name] = [random.lognormvariate(0, 1) for _ in range(count)]
    with path.open("wb") as out:
        out.write(struct.pack("<i", len(importance)))
        for name, values in importance.items():
            out.write(struct.pack(f"<i{len(name)}sii", len(name), name.encode(), 1, len(values)))
            out.write(array.array("f", values).tobytes())
    return importance


def run(command: Sequence[str | Path]) -> tuple[float, float]:
    """Its seconds on the clock, and on all cores."""
    usage = functools.partial(resource.getrusage, resource.RUSAGE_CHILDREN)
    before, start = usage(), time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    after, end = usage(), time.perf_counter()
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{result.stderr[-2000:]}")
    return end - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(options: argparse.Namespace, folder: Path) -> None:
    ggml = ctypes.CDLL(str(options.llama_cpp / "libggml-base.so"))
    model = options.model or write_model(options.kimi, folder, options.distribution)
    source = read_tensors(model)
    imatrix, ours, theirs = folder / "imatrix.dat", folder / "ours.gguf", folder / "theirs.gguf"
    importance = write_importance(imatrix, source)
    threads = str(options.threads)

    print(f"{sum(math.prod(t.shape) for t in source.values()):,} weights, {threads} threads.\n")
    print(
        "| Type | Importance | Error ratio | libkimi, s | llama.cpp, s | Speed-up | In CPU time |"
    )
    print("|---|---|---|---|---|---|---|")
    for kind in options.types or TYPES:
        # The mix that is named for MXFP4 gives it only to routed experts.
        mix = ["--pure", model, theirs, "mxfp4_moe" if kind == "mxfp4" else kind]
        for weights in [{}] if kind == "f16" else [{}, importance]:
            flags: list[str | Path] = ["--imatrix", imatrix] if weights else []
            recipe = ["--recipe", kind.lower(), "--threads", threads]
            wall, cpu = run([options.kimi, "quantize", model, ours, *recipe, *flags])
            peer_wall, peer_cpu = run([options.llama_cpp / "llama-quantize", *flags, *mix, threads])
            error, peer_error = (error_of(ggml, source, f, kind, weights) for f in (ours, theirs))
            ratio = 1 if error == peer_error else error / peer_error if peer_error else math.inf
            print(
                f"| {kind.upper()} | {'yes' if weights else 'no'} | {ratio:.3f} | {wall:.2f} "
                f"| {peer_wall:.2f} | {peer_wall / wall:.1f} | {peer_cpu / cpu:.1f} |",
                flush=True,
            )
            ours.unlink()
            theirs.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("types", nargs="*", metavar="TYPE", help=", ".join(TYPES))
    parser.add_argument("--llama-cpp", type=Path, required=True, help="a build's bin folder")
    parser.add_argument("--kimi", type=Path, default=ROOT / "build/release/bin/kimi")
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument("--model", type=Path, help="a BF16 GGUF in one file")
    weights.add_argument("--distribution", choices=DISTRIBUTIONS, default="gaussian")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if unknown := set(options.types) - set(TYPES):
        parser.error(f"unknown types: {', '.join(sorted(unknown))}")
    random.seed(1)
    with tempfile.TemporaryDirectory() as folder:
        compare(options, Path(folder))


if __name__ == "__main__":
    main()
