#!/usr/bin/env python3
"""Time greedy decoding with drafts against decoding without, in interleaved rounds.

    bench/compare_drafts.py MODEL DRAFT [DRAFT ...] [--fixed 1 3 7] [--flags='--threads 2']

A DRAFT is a folder or `lookup`. Each runs with its number of drafts left automatic, and with every
number in --fixed. A random draft (make_slice.py) is almost never right, so its time shows what
drafting costs when it does not pay. Loading and the prompt are not timed.
"""

from __future__ import annotations

import argparse
import shlex
import statistics
from pathlib import Path
from typing import Any

from engines import run

KIMI = Path(__file__).resolve().parent.parent / "build/release/bin/kimi"
PLAIN = "none"
COUNTERS = ("draft_passes", "tokens_drafted", "tokens_accepted")


def settings(drafts: list[str], fixed: list[int]) -> dict[str, list[object]]:
    """The flags of each row of the table."""
    flags: dict[str, list[object]] = {PLAIN: ["--generate"]}
    for draft in drafts:
        flags[f"{draft}, automatic"] = ["--draft", draft]
        for count in fixed:
            flags[f"{draft}, {count} a pass"] = ["--draft", draft, "--draft-tokens", count]
    return flags


def report(results: dict[str, list[Any]]) -> None:
    """Every figure is a median over the rounds."""
    print(
        "| Draft | Tokens a second | Time against none in the same round | Range "
        "| Drafted passes | Drafts | Accepted |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, runs in results.items():
        pairs = zip(runs, results[PLAIN], strict=True)
        ratios = [plain["decode_tps"] / one["decode_tps"] for one, plain in pairs]
        rate = statistics.median(one["decode_tps"] for one in runs)
        counts = (statistics.median_low(one.get(key, 0) for one in runs) for key in COUNTERS)
        print(
            f"| {name} | {rate:.2f} | {statistics.median(ratios):.3f} "
            f"| {min(ratios):.3f} to {max(ratios):.3f} | {' | '.join(map(str, counts))} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("drafts", nargs="+", metavar="draft")
    parser.add_argument("--fixed", type=int, nargs="+", default=[], help="drafts a pass")
    parser.add_argument("--tokens", type=int, default=512, help="to generate (512)")
    parser.add_argument("--depth", type=int, default=16, help="random ids in the prompt (16)")
    parser.add_argument("--rounds", type=int, default=5, help="of one run for each row (5)")
    parser.add_argument("--kimi", type=Path, default=KIMI)
    parser.add_argument("--flags", type=shlex.split, default=[], help="for every run of kimi bench")
    options = parser.parse_args()
    if options.rounds < 1 or options.tokens < 1:
        parser.error("--rounds and --tokens must be at least 1")

    work = ["-p", 0, "-n", options.tokens, "--depth", options.depth]
    command = [options.kimi, "bench", options.model, *work, "--json", *options.flags]
    flags = settings(options.drafts, options.fixed)
    results: dict[str, list[Any]] = {name: [] for name in flags}
    order = list(flags)
    try:
        for _ in range(options.rounds):
            for name in order:
                results[name].append(run(*command, *flags[name]).json)
            order.append(order.pop(0))  # So that the same row does not always go first.
    except OSError as error:
        parser.exit(1, f"compare_drafts: {error}\n")
    report(results)


if __name__ == "__main__":
    main()
