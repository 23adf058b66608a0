#!/usr/bin/env python3
"""Time decoding from C++, Python and Rust, in turns, on one libkimi.so.

    bench/compare_bindings.py MODEL

The three programs must generate the same tokens.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/release"
ENVIRONMENT = os.environ | {
    "CARGO_TARGET_DIR": str(ROOT / "build/rust"),
    "KIMI_LIB_DIR": str(BUILD / "lib"),
    "KIMI_LIBRARY": str(BUILD / "lib/libkimi.so"),
    "LD_LIBRARY_PATH": str(BUILD / "lib"),
    "PYTHONPATH": str(ROOT / "python"),
}
PROGRAMS: dict[str, list[str | Path]] = {
    "C++": [BUILD / "bin/kimi-bench-decode"],
    "Python": [sys.executable, "-B", ROOT / "bench/bindings/decode.py"],
    "Rust": [ROOT / "build/rust/release/examples/decode"],
}


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, env=ENVIRONMENT, cwd=ROOT, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--tokens", type=int, default=32, help="in a generation")
    parser.add_argument("--generations", type=int, default=3, help="in a turn; the fastest counts")
    parser.add_argument("--rounds", type=int, default=15, help="of one turn for each language")
    options = parser.parse_args()
    arguments = [options.model.resolve(), str(options.tokens), str(options.generations)]

    run("cmake", "--preset", "release", "-DKIMI_BUILD_BENCHMARKS=ON")
    run("cmake", "--build", BUILD, "--target", "kimi-bench-decode")
    run("cargo", "build", "--manifest-path=rust/Cargo.toml", "--release", "--example=decode")

    languages = list(PROGRAMS)
    seconds: dict[str, list[float]] = {language: [] for language in languages}
    sums = set()
    for _ in range(options.rounds):
        for language in languages:
            rows = [line.split() for line in run(*PROGRAMS[language], *arguments).splitlines()]
            seconds[language].append(min(float(row[0]) for row in rows))
            sums |= {row[1] for row in rows}
        languages.append(languages.pop(0))  # So that none always goes first.
    if len(sums) != 1:
        sys.exit("the programs generated different tokens")

    print("| Language | Tokens a second | Time against C++ in the same round | Quartiles |")
    print("|---|---|---|---|")
    for language, times in seconds.items():
        ratios = [time / base for time, base in zip(times, seconds["C++"], strict=True)]
        low, median, high = statistics.quantiles(ratios, n=4)
        rate = options.tokens / statistics.median(times)
        print(f"| {language} | {rate:.1f} | {median:.3f} | {low:.3f} to {high:.3f} |")


if __name__ == "__main__":
    main()
