#!/usr/bin/env python3
"""Write a few layers of a Kimi model at their true widths, with random weights.

    bench/make_slice.py k3 FOLDER
    bench/make_slice.py draft FOLDER --target SLICE

int4    K2.5: INT4 routed experts, and BF16 otherwise       4.4 GB
fp8     K2: block FP8                                       5.3 GB
bf16    K2, unquantised                                    10.5 GB
k3      K3: MXFP4 routed experts, and BF16 otherwise        7.5 GB
linear  Kimi-Linear with all 256 experts, a Q4_K_M GGUF     3.4 GB
draft   a BF16 DSpark draft for any of them but linear      4.6 GB

A slice is for timing only, and has no tokenizer.
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

from slices import draft, k2, k3, linear

# How to write each, and its least and its usual number of experts.
SLICES: dict[str, tuple[Callable[[Path, int, int], None], int, int]] = {
    "int4": (partial(k2.write, "int4"), 8, 32),
    "fp8": (partial(k2.write, "fp8"), 8, 32),
    "bf16": (partial(k2.write, "bf16"), 8, 32),
    "k3": (k3.write, 16, 32),
    "linear": (linear.write, 8, 256),
}


def slice_writer(options: argparse.Namespace) -> Callable[[Path], None]:
    write, least, usual = SLICES[options.slice]
    layers = 4 if options.layers is None else options.layers
    experts = usual if options.experts is None else options.experts
    if layers < 1 or experts < least:
        raise ValueError(f"this slice needs at least 1 layer and {least} experts")
    if options.target is not None:
        raise ValueError("only a draft has a --target")
    return lambda path: write(path, layers, experts)


def draft_writer(options: argparse.Namespace) -> Callable[[Path], None]:
    if options.target is None or options.layers is not None or options.experts is not None:
        raise ValueError("a draft needs --target, and takes neither --layers nor --experts")
    return lambda path: draft.write(path, options.target)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("slice", choices=[*SLICES, "draft"])
    parser.add_argument("path", type=Path, help="a new folder, or for a GGUF a new file")
    parser.add_argument("--layers", type=int, help="of which the first is dense (4)")
    parser.add_argument("--experts", type=int, help="in each of the others (32; linear: 256)")
    parser.add_argument("--target", type=Path, help="for a draft: the slice that it must fit")
    options = parser.parse_args()
    try:
        write = draft_writer(options) if options.slice == "draft" else slice_writer(options)
    except ValueError as error:
        parser.error(str(error))

    random.seed(0)
    try:
        write(options.path)
    except (OSError, ValueError) as error:
        parser.exit(1, f"make_slice: {error}\n")


if __name__ == "__main__":
    main()
