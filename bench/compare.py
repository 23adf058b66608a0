#!/usr/bin/env python3
"""Compare `kimi bench` with llama-bench on GGUF files, in interleaved rounds.

    bench/compare.py --llama-bench PATH/llama-bench model.gguf [model.gguf ...]

Machines drift, so each round runs both programs one after the other, in alternating order, and the
table gives medians. Build the peer natively: a generic build can be ten times slower.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Measurement:
    """One run of one program."""

    prefill_tps: float
    decode_tps: float
    peak_rss_bytes: int


def run(command: list[str]) -> tuple[Any, int]:
    """The JSON that a program prints, and its peak resident memory in bytes."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=out, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        if process.returncode != 0:
            raise OSError(f"{shlex.join(command)} failed:\n{log.read().decode(errors='replace')}")
        return json.load(out), usage.ru_maxrss * 1024


def workload(options: argparse.Namespace) -> list[str]:
    """The flags that both programs spell alike."""
    return ["-p", str(options.prompt), "-n", str(options.generate)]


def measure_kimi(model: Path, options: argparse.Namespace) -> Measurement:
    command = [options.kimi, "bench", str(model), *workload(options), "--json"]
    command += ["--threads", str(options.threads), "--depth", str(options.depth)]
    result, peak = run(command + shlex.split(options.kimi_flags))
    return Measurement(result["prefill_tps"], result["decode_tps"], peak)


def measure_peer(model: Path, options: argparse.Namespace) -> Measurement:
    command = [options.llama_bench, "-m", str(model), *workload(options), "-o", "json", "-r", "1"]
    command += ["-t", str(options.threads), *(["-d", str(options.depth)] if options.depth else [])]
    tests, peak = run(command + shlex.split(options.peer_flags))
    # Flags may list several values, and then the peer is credited with its best.
    prefill = max(test["avg_ts"] for test in tests if test["n_prompt"] > 0)
    decode = max(test["avg_ts"] for test in tests if test["n_gen"] > 0)
    return Measurement(prefill, decode, peak)


def measure(model: Path, options: argparse.Namespace) -> dict[str, list[Measurement]]:
    programs = [("libkimi", measure_kimi), ("peer", measure_peer)]
    rounds: dict[str, list[Measurement]] = {name: [] for name, _ in programs}
    for number in range(1, options.rounds + 1):
        for name, program in programs:
            rounds[name].append(program(model, options))
            print(f"{model.name}, round {number}, {name}: {rounds[name][-1]}", file=sys.stderr)
        programs.reverse()
    return rounds


def table_rows(model: Path, rounds: dict[str, list[Measurement]]) -> list[str]:
    rows = []
    for label, field, unit, digits in [
        ("prefill, tokens/s", "prefill_tps", 1, 1),
        ("decode, tokens/s", "decode_tps", 1, 1),
        ("peak memory over the file's size", "peak_rss_bytes", model.stat().st_size, 2),
    ]:
        ours, theirs = (
            statistics.median(getattr(result, field) for result in rounds[name]) / unit
            for name in ("libkimi", "peer")
        )
        figures = f"{ours:.{digits}f} | {theirs:.{digits}f} | {ours / theirs:.2f}"
        rows.append(f"| {model.name} | {label} | {figures} |")
    return rows


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("models", nargs="+", type=Path, help="unsplit GGUF files")
    option("--llama-bench", required=True, metavar="PATH")
    option("--kimi", default=str(Path(__file__).parent.parent / "build/release/bin/kimi"))
    option("--rounds", type=positive, default=3)
    option("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    option("-p", "--prompt", type=positive, default=512, help="tokens to prefill")
    option("-n", "--generate", type=positive, default=32, help="tokens to decode")
    option("--depth", type=int, default=0, help="tokens in the context beforehand")
    option("--kimi-flags", default="", help="such as --kimi-flags='--isa avx2'")
    option("--peer-flags", default="", help="such as --peer-flags='-fa 0,1'")
    option("--json", type=Path, help="also write every round to this file")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    try:
        results = {model: measure(model, options) for model in options.models}
    except (OSError, ValueError) as error:
        sys.exit(f"compare: {error}")
    print("| Model | Measure | libkimi | Peer | Ratio |\n|---|---|---|---|---|")
    for model, rounds in results.items():
        print("\n".join(table_rows(model, rounds)))
    if options.json:
        record = {str(model): rounds for model, rounds in results.items()}
        options.json.write_text(json.dumps(record, default=asdict, indent=1) + "\n")


if __name__ == "__main__":
    main()
