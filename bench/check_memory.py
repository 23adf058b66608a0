#!/usr/bin/env python3
"""Compare the memory that `kimi plan` foresees with the peak of a run that fills the context.

    bench/check_memory.py MODEL... [--context 1024] [--memory-limit 3GiB]

With a limit, the run must also stay within it and give the logits of an unlimited run.
"""

from __future__ import annotations

import argparse
import filecmp
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

KIMI = Path(__file__).resolve().parent.parent / "build/release/bin/kimi"
TOLERANCE = 0.05


def ask(*words: object) -> Any:
    done = subprocess.run([KIMI, *map(str, words), "--json"], check=True, capture_output=True)
    return json.loads(done.stdout)


def peak_of(*words: object) -> int:
    child = subprocess.Popen([KIMI, *map(str, words)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"kimi {words[0]} failed")
    return usage.ru_maxrss * 1024


def check_plan(model: Path, context: int, flags: list[str]) -> bool:
    planned = ask("plan", model, *flags)["ram_bytes"]
    peak = ask("bench", model, "-p", context, "-n", 32, *flags)["peak_rss_bytes"]
    excess = planned / peak - 1
    print(f"{model.name}: planned {planned / 1e6:.0f} MB, peak {peak / 1e6:.0f} MB, {excess:+.1%}")
    return bool(abs(excess) <= TOLERANCE)


def check_limit(model: Path, context: int, flags: list[str], limit: str) -> bool:
    plan = ask("plan", model, *flags, "--memory-limit", limit)
    allowed = plan["ram_bytes"] + plan["reuse_bytes"]
    vocabulary = ask("inspect", model)["vocab_size"]
    with tempfile.TemporaryDirectory() as name:
        tokens, limited, free = (Path(name, file) for file in ("ids", "a.npy", "b.npy"))
        tokens.write_text(" ".join(map(str, random.choices(range(vocabulary), k=context))))
        run = ("logits", model, "--tokens", tokens, *flags)
        peak = peak_of(*run, "--out", limited, "--memory-limit", limit)
        peak_of(*run, "--out", free)
        same = filecmp.cmp(limited, free, shallow=False)
    verdict = "are the same" if same else "DIFFER"
    print(f"  peak {peak / 2**30:.3f} GiB of {limit}; logits {verdict}")
    return bool(same and peak <= allowed)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--context", type=int, default=1024)
    parser.add_argument("--memory-limit")
    options = parser.parse_args()

    random.seed(0)
    flags = ["--device", "cpu", "--context", str(options.context)]
    limit = ["--memory-limit", options.memory_limit] if options.memory_limit else []
    passed = True
    for model in options.models:
        passed &= check_plan(model, options.context, flags + limit)
        if limit:
            passed &= check_limit(model, options.context, flags, options.memory_limit)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
