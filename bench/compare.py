#!/usr/bin/env python3
"""Compare libkimi with llama.cpp, ik_llama.cpp and the machine's limits, in interleaved rounds.

    bench/compare.py --peer 'ik_llama.cpp=ik/llama-bench -rtr 1' --chart speed.svg model.gguf

Machines drift, so each round runs every program once, in alternating order, and the table gives
medians. A peer that is named several times, with other flags, is credited with its best in each
measure. Build peers natively: a generic build can be ten times slower. The limits come from
kimi-bench-kernels, which `make bench` builds.

For --sessions, check that the peer's llama-batched-bench draws random ids. If it gives every
sequence the same ones, they all choose the same experts, and it reads a fraction of the weights.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import chart
from engines import Engine, Kimi, LlamaBench, run

PREFILL = "Prefill, tokens/s"
DECODE = "Decode, tokens/s"
BATCHED = "Decode in a batch, tokens/s"
FIRST_TOKEN = "First token, s"
MEMORY = "Peak memory over the weights"
BANDWIDTH = "Memory read, GB/s"
ARITHMETIC = "int8, GMAC/s"
OURS = "libkimi"
SHORT_PROMPT = 32

Figures = dict[str, float]  # By measure.


class Model:
    """A checkpoint, and what its weights cost a token."""

    def __init__(self, path: Path, kimi: Path) -> None:
        self.path = path
        self.label = path.name.removesuffix(".gguf")
        info = run(kimi, "inspect", path, "--json").json
        self.bytes: int = info["bytes"]
        self.decode_bytes = 0.0
        self.prefill_macs = 0.0
        # For a prompt, all engines skip the head and the last layer's feed-forward block.
        parts = {weights["part"] for weights in info["weights"]}
        moe_layers = max(info["layers"] - ("dense layers" in parts), 1)
        for weights in info["weights"]:
            part = weights["part"]
            used = 0.0 if part == "embedding" else 1.0
            if part == "routed experts":
                used = info["experts_per_token"] / info["experts"]
            self.decode_bytes += used * weights["bytes"]
            if part in ("routed experts", "shared experts", "router", "expert latent"):
                used *= 1 - 1 / moe_layers
            self.prefill_macs += 0 if part == "head" else used * weights["parameters"]

    def warm(self, engine: Engine) -> None:
        """Brings the files back after a peer's copy has pushed them out of memory."""
        engine.first_token(self.path, 1)
        # In a virtual machine, a page just read from disk is slow until first touched.
        for path in self.path.glob("*.safetensors") if self.path.is_dir() else [self.path]:
            with path.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass


def measure(engine: Engine, model: Model, options: argparse.Namespace) -> Figures:
    if options.sessions > 1:
        return {
            key: engine.batched(model.path, sessions, options.generate)
            for key, sessions in ((DECODE, 1), (BATCHED, options.sessions))
        }
    if options.depth == 0:
        rates = engine.rates(model.path, options.prompt, options.generate, 0)
        figures = {
            PREFILL: rates.prefill,
            FIRST_TOKEN: engine.first_token(model.path, SHORT_PROMPT),
        }
    else:
        # Filling the context takes minutes, so it is done once and timed from outside.
        empty, rates = (
            engine.rates(model.path, 0, options.generate, n) for n in (1, options.depth)
        )
        before, after = (r.run.seconds - options.generate / r.decode for r in (empty, rates))
        figures = {PREFILL: (options.depth - 1) / (after - before)}
    return figures | {DECODE: rates.decode, MEMORY: rates.run.peak_bytes / model.bytes}


def measure_limits(model: Model, options: argparse.Namespace) -> Figures:
    """Counts the weights alone, so at a depth it is further out of reach."""
    flags = (f"--threads={options.threads}", *([f"--isa={options.isa}"] if options.isa else []))
    report = run(
        options.bin / "kimi-bench-kernels",
        "--benchmark_filter=Limit/(memory|int8)",
        "--benchmark_format=json",
        *flags,
    )
    memory, int8 = report.json["benchmarks"]
    figures = {BANDWIDTH: memory["GB"], DECODE: memory["GB"] * 1e9 / model.decode_bytes}
    if "GMAC" in int8:
        figures |= {ARITHMETIC: int8["GMAC"], PREFILL: int8["GMAC"] * 1e9 / model.prefill_macs}
    return figures


def compare(model: Model, options: argparse.Namespace) -> dict[str, Figures]:
    """Each name's best median in each measure."""
    flags = ("--device", "cpu", "--threads", str(options.threads), "--isa", options.isa or "auto")
    ours = Kimi(options.bin / "kimi", (*flags, *shlex.split(options.kimi_flags)))
    engines: list[tuple[str, Engine]] = [(OURS, ours)]
    for name, command in options.peer:
        engines.append((name, LlamaBench((*command, "-t", str(options.threads)))))
    runs: list[tuple[str, Callable[[], Figures], list[Figures]]] = [
        (name, partial(measure, engine, model, options), []) for name, engine in engines
    ]
    runs.append((chart.LIMIT, partial(measure_limits, model, options), []))

    for number in range(options.rounds):
        for name, program, rounds in runs[:: -1 if number % 2 else 1]:
            model.warm(ours)
            rounds.append(program())
            print(f"{model.label}, round {number + 1}, {name}: {rounds[-1]}", file=sys.stderr)

    best: dict[str, Figures] = {}
    for name, _, rounds in runs:
        figures = best.setdefault(name, {})
        for key in rounds[0]:
            median = statistics.median(figure[key] for figure in rounds)
            better = min if key in (FIRST_TOKEN, MEMORY) else max
            figures[key] = better(median, figures.get(key, median))
    return best


def table(results: dict[str, dict[str, Figures]]) -> str:
    names = list(dict.fromkeys(name for engines in results.values() for name in engines))
    lines = [["Model", "Measure", *names], ["---"] * (2 + len(names))]
    for label, engines in results.items():
        for key in (PREFILL, DECODE, BATCHED, FIRST_TOKEN, MEMORY, BANDWIDTH, ARITHMETIC):
            values = [engines.get(name, {}).get(key) for name in names]
            if any(values):
                lines.append(
                    [label, key, *(chart.number(value) if value else "" for value in values)]
                )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def panels(results: dict[str, dict[str, Figures]]) -> chart.Panels:
    return {
        key: {
            label: {name: figures[key] for name, figures in engines.items() if key in figures}
            for label, engines in results.items()
        }
        for key in (PREFILL, DECODE)
    }


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def peer(text: str) -> tuple[str, list[str]]:
    name, _, command = text.partition("=")
    if name in (OURS, chart.LIMIT) or not command.strip():
        raise argparse.ArgumentTypeError(
            "must be a peer's name, '=', and its llama-bench with flags"
        )
    return name, shlex.split(command)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("models", nargs="+", type=Path, help="GGUF files; with no peer, any checkpoints")
    option("--peer", type=peer, action="append", default=[], metavar="NAME=COMMAND")
    option("--bin", type=Path, default=Path(__file__).parent.parent / "build/release/bin")
    option("--rounds", type=positive, default=3)
    option("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    option("--isa", help="for libkimi and the limits")
    option("-p", "--prompt", type=positive, default=512, help="tokens to prefill")
    option("-n", "--generate", type=positive, default=32, help="tokens to decode")
    option(
        "--depth", type=positive, default=0, help="instead, prefill this many and decode after them"
    )
    option("--sessions", type=positive, default=1, help="instead, decode in one and in this many")
    option("--kimi-flags", default="", help="such as --kimi-flags='--step-tokens 2048'")
    option("--chart", type=Path, metavar="FILE.svg", help="draw prefill and decode")
    option("--json", type=Path, metavar="FILE", help="write the medians")
    options = parser.parse_args()
    if len({path.name.removesuffix(".gguf") for path in options.models}) < len(options.models):
        parser.error("the models' names label their results, so they must differ")
    if options.sessions > 1 and (options.depth or options.chart):
        parser.error("--sessions goes with neither --depth nor --chart")
    if 0 < options.depth < 512:
        parser.error("--depth must be at least 512, or filling it is too short to time")
    if not (options.bin / "kimi-bench-kernels").exists():
        parser.error(f"{options.bin} has no kimi-bench-kernels; `make bench` builds it")
    return options


def main() -> None:
    options = parse_options()
    try:
        models = [Model(path, options.bin / "kimi") for path in options.models]
        results = {model.label: compare(model, options) for model in models}
        print(table(results))
        if options.chart:
            options.chart.write_text(chart.draw(panels(results)))
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n")
    except (OSError, ValueError) as error:
        sys.exit(f"compare: {error}")


if __name__ == "__main__":
    main()
