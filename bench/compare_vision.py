#!/usr/bin/env python3
"""Time the vision encoder against PyTorch in bf16 and the machine's bf16 peak, in turns.

    bench/compare_vision.py --python VENV/bin/python

The towers have true sizes and random weights.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TOWERS = {"K2.5": [], "K3": ["--k3"]}


def run(*command: str | Path) -> Any:
    return json.loads(subprocess.check_output(command, text=True))


def bf16_peak(programs: Path, threads: int) -> float:
    """In GMAC/s. NaN if the processor has no bf16 dot product."""
    flags = [f"--threads={threads}", "--benchmark_filter=Limit/bf16", "--benchmark_format=json"]
    report = run(programs / "kimi-bench-kernels", *flags)
    return float(report["benchmarks"][0].get("GMAC", "nan"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has PyTorch")
    parser.add_argument("--programs", type=Path, default=ROOT / "build/release/bin")
    parser.add_argument("--grid", default="1x56x74", help="by default, that of 1024 x 768 pixels")
    parser.add_argument("--blocks", type=int, default=27)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    flags = [options.grid, f"--blocks={options.blocks}", f"--threads={options.threads}"]
    engines = {
        "libkimi": [options.programs / "kimi-bench-vision"],
        "PyTorch": [options.python, ROOT / "bench/torch_moonvit.py"],
    }

    order = list(engines)
    peaks = []
    seconds: dict[tuple[str, str], list[float]] = {}
    work: dict[str, float] = {}
    for _ in range(options.rounds):
        for tower, choice in TOWERS.items():
            peaks.append(bf16_peak(options.programs, options.threads))
            for engine in order:
                report = run(*engines[engine], *flags, *choice)
                print(f"{tower}, {engine}: {report['seconds']:.2f} s", file=sys.stderr)
                seconds.setdefault((tower, engine), []).append(report["seconds"])
                if engine == "libkimi":
                    work[tower] = report["gmac"]
        order.reverse()  # So that neither always goes first.

    peak = statistics.median(peaks)
    print(f"The bf16 peak is {peak:.0f} GMAC/s on {options.threads} threads.\n")
    print("| Tower | GMAC | libkimi, s | Of the peak | PyTorch, s | Ratio |")
    print("|---|---|---|---|---|---|")
    for tower, gmac in work.items():
        ours, theirs = (statistics.median(seconds[tower, engine]) for engine in engines)
        print(
            f"| {tower} | {gmac:,.0f} | {ours:.2f} | {gmac / ours / peak:.0%} "
            f"| {theirs:.2f} | {theirs / ours:.2f} |"
        )


if __name__ == "__main__":
    main()
