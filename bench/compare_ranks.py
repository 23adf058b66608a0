#!/usr/bin/env python3
"""Compare one process with as many one-thread MPI ranks as it has threads, in interleaved rounds.

    bench/compare_ranks.py MODEL [--ranks 2] [--rounds 5]

A rank's memory is its peak resident set over the size of the model's weights.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

KIMI = Path(__file__).resolve().parent.parent / "build/release/bin/kimi"

# Runs a rank, and leaves its peak in a folder.
WATCH = """
import os, pathlib, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
pathlib.Path(sys.argv[1], str(os.getpid())).write_text(str(usage.ru_maxrss * 1024))
sys.exit(status != 0)
"""


def ask(*words: object) -> Any:
    done = subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(f"{words[0]} failed")
    return json.loads(done.stdout)


def bench(model: Path, processes: int, threads: int, flags: list[str]) -> dict[str, float]:
    launcher = ["mpirun", "-n", str(processes)] if processes > 1 else []
    command = [KIMI, "bench", model, "--device", "cpu", "-p", 1024, "-n", 64, "--context", 2048]
    with tempfile.TemporaryDirectory() as folder:
        watch = [sys.executable, "-c", WATCH, folder]
        result = ask(*launcher, *watch, *command, "--threads", threads, *flags, "--json")
        peak = max(int(path.read_text()) for path in Path(folder).iterdir())
    return {"prefill": result["prefill_tps"], "decode": result["decode_tps"], "peak": peak}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    count = str(options.ranks)
    splits = {
        "tensor": ["--tensor-parallel", count],
        "tensor and expert": ["--tensor-parallel", count, "--expert-parallel"],
        "pipeline": ["--pipeline-parallel", count],
    }
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in ["one process", *splits]}
    for _ in range(options.rounds):
        runs["one process"].append(bench(options.model, 1, options.ranks, []))
        for name, flags in splits.items():
            runs[name].append(bench(options.model, options.ranks, 1, flags))

    weights = ask(KIMI, "inspect", options.model, "--json")["bytes"]
    print(f"{'':<20}{'prefill':>9}{'ratio':>7}{'decode':>9}{'ratio':>7}{'memory':>8}")
    for name, results in runs.items():
        line = f"{name:<20}"
        for phase in ("prefill", "decode"):
            pairs = zip(results, runs["one process"], strict=True)
            line += f"{statistics.median(run[phase] for run in results):9.1f}"
            line += f"{statistics.median(run[phase] / one[phase] for run, one in pairs):7.2f}"
        print(f"{line}{max(run['peak'] for run in results) / weights:8.2f}")


if __name__ == "__main__":
    main()
