"""Running libkimi and its peers on one model, once."""

from __future__ import annotations

import functools
import json
import os
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

BATCH_PROMPT = 16


@dataclass(frozen=True)
class Run:
    output: str
    log: str
    seconds: float
    peak_bytes: int

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def run(*words: object) -> Run:
    command = [str(word) for word in words]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=out, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        remarks = log.read().decode(errors="replace")
        if process.returncode != 0:
            raise OSError(f"{shlex.join(command)} failed:\n{remarks}")
        return Run(out.read().decode(), remarks, seconds, usage.ru_maxrss * 1024)


@dataclass(frozen=True)
class Rates:
    """Tokens a second; 0 for what was not asked for."""

    prefill: float
    decode: float
    run: Run


class Engine(Protocol):
    def rates(self, model: Path, prompt: int, generate: int, depth: int) -> Rates:
        """Times a prompt, and decoding after `depth` untimed tokens."""

    def first_token(self, model: Path, prompt: int) -> float:
        """The seconds that a new process takes to load the model and evaluate a prompt."""

    def batched(self, model: Path, sessions: int, generate: int) -> float:
        """The tokens a second that sessions decode together, each after a short prompt."""


@dataclass(frozen=True)
class Kimi:
    program: Path
    flags: tuple[str, ...]

    def rates(self, model: Path, prompt: int, generate: int, depth: int) -> Rates:
        work = ("-p", prompt, "-n", generate, "--depth", depth)
        done = run(self.program, "bench", model, *work, "--json", *self.flags)
        return Rates(done.json["prefill_tps"] or 0, done.json["decode_tps"] or 0, done)

    def batched(self, model: Path, sessions: int, generate: int) -> float:
        work = ("-p", 0, "-n", generate, "--depth", BATCH_PROMPT, "--sessions", sessions)
        done = run(self.program, "bench", model, *work, "--json", *self.flags)
        return float(done.json["decode_tps"])

    def first_token(self, model: Path, prompt: int) -> float:
        with tempfile.NamedTemporaryFile("w") as ids:
            print(*range(prompt), file=ids, flush=True)
            return run(
                self.program, "run", model, "--tokens", ids.name, "-n", 1, *self.flags
            ).seconds


@dataclass(frozen=True)
class LlamaBench:
    """The llama-bench of llama.cpp or of ik_llama.cpp, which spell some flags differently."""

    command: tuple[str, ...]

    @functools.cached_property
    def is_ik(self) -> bool:
        return b"-gp " in subprocess.run([self.command[0], "--help"], capture_output=True).stdout

    def run(self, model: Path, *flags: object) -> Run:
        return run(*self.command, "-m", model, "-r", 1, "-o", "json", *flags)

    def rates(self, model: Path, prompt: int, generate: int, depth: int) -> Rates:
        if depth > 0 and self.is_ik:
            done = self.run(model, "-p", prompt, "-n", 0, "-gp", f"{depth},{generate}")
        else:
            done = self.run(model, "-p", prompt, "-n", generate, *(("-d", depth) if depth else ()))
        prefill = max((test["avg_ts"] for test in done.json if test["n_gen"] == 0), default=0)
        decode = max((test["avg_ts"] for test in done.json if test["n_gen"] > 0), default=0)
        return Rates(prefill, decode, done)

    def first_token(self, model: Path, prompt: int) -> float:
        cold = ("-w", 0) if self.is_ik else ("--no-warmup",)
        return self.run(model, "-p", prompt, "-n", 0, *cold).seconds

    def batched(self, model: Path, sessions: int, generate: int) -> float:
        """Runs the llama-batched-bench that lies beside it, with the same flags."""
        program = Path(self.command[0]).with_name("llama-batched-bench")
        context = max(sessions * (BATCH_PROMPT + generate), 512)
        work = ("-c", context, "-npp", BATCH_PROMPT, "-ntg", generate, "-npl", sessions)
        done = run(program, *self.command[1:], "-m", model, *work)
        rows = [line.split("|") for line in (done.output + done.log).splitlines()]
        names, *_, values = (row for row in rows if len(row) == 12)
        return float(values[[name.strip() for name in names].index("S_TG t/s")])
