"""Train the DSpark draft to match the model's distributions, and write it to a folder."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from random import Random
from typing import NamedTuple

import decoder
import dspark
import network
import torch
from draft_checkpoint import write_draft
from muon import Muon
from network import Weights
from torch import Tensor
from torch.nn import functional

from checkpoint import read_weights

STEP_TOKENS = 1024  # Of context, or one row if that is longer.
STEP_BLOCKS = 256
WARM_UP_STEPS = 20
MUON_RATE = 0.008
ADAM_RATES = {"markov_w1": 0.03, "markov_w2": 0.006, "norm.": 0.005, "confidence_head": 0.001}
# The heads cost the most and late rows matter least, so a block scores its first three rows and
# one of the others.
ROW_WEIGHTS = torch.tensor([0.4, 0.25, 0.15, 0.2])
DISTANCE_WEIGHT = 4.0  # Of the total variation distance, at most; cross-entropy has 1.
REPORT_EVERY = 100


class Stage(NamedTuple):
    steps: int
    rate: float  # Relative to the rates above.
    first_distance_share: float  # Of DISTANCE_WEIGHT; it rises to 1 during the stage.
    longest_repeats: int  # How often a trace of the whole context is listed; the others are once.


FIRST_STAGE = Stage(3500, rate=1, first_distance_share=0, longest_repeats=0)
# Rows of the whole context are slow, but without them the draft fails at late positions.
SECOND_STAGE = Stage(450, rate=0.15, first_distance_share=1, longest_repeats=3)


def block_loss(
    weights: Weights, trace: dict[str, Tensor], distance_share: float
) -> tuple[Tensor, Tensor]:
    """The loss on random blocks of a trace, and the chance of acceptance by scored row."""
    count, length = trace["tokens"].shape
    chosen = torch.randint(count, (max(STEP_TOKENS // length, 1),))
    tokens, taps = trace["tokens"][chosen], trace["taps"][chosen].float()
    emphasis = trace["emphasis"][chosen, 1 : 1 - dspark.BLOCK] + 1e-6
    starts = 1 + torch.multinomial(emphasis, STEP_BLOCKS // len(chosen))
    states = dspark.blocks(weights, taps, tokens.gather(1, starts), starts)

    rows = torch.arange(len(ROW_WEIGHTS)).repeat(*starts.shape, 1)
    rows[..., -1] = torch.randint(len(ROW_WEIGHTS) - 1, dspark.BLOCK, starts.shape)
    states = states.take_along_dim(rows[..., None], 2)
    places = torch.arange(len(chosen))[:, None, None], starts[..., None] + rows
    logits, confidence = dspark.heads(weights, states, tokens[places])
    wanted = decoder.logits(weights, taps[:, :, -1][places]).softmax(-1)

    logs = logits.log_softmax(-1)
    cross_entropy = -torch.linalg.vecdot(wanted, logs)
    distance = (logs.exp() - wanted).abs().sum(-1) / 2
    acceptance = (1 - distance.detach()).clamp(0, 1)
    doubt = functional.binary_cross_entropy_with_logits(confidence, acceptance, reduction="none")
    losses = cross_entropy + distance_share * DISTANCE_WEIGHT * distance + doubt
    return (losses @ ROW_WEIGHTS).mean(), acceptance.mean((0, 1))


def train(
    model: Weights, draft: Weights, traces: list[dict[str, Tensor]], stage: Stage, folder: Path
) -> None:
    repeats = [
        stage.longest_repeats if t["tokens"].shape[1] == network.CONTEXT else 1 for t in traces
    ]
    pool = [trace for trace, count in zip(traces, repeats, strict=True) for _ in range(count)]
    groups = [
        {"params": [w.requires_grad_() for name, w in draft.items() if part in name], "lr": rate}
        for part, rate in ADAM_RATES.items()
    ]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
    muon = Muon([w.requires_grad_() for name, w in draft.items() if "_proj" in name])
    random, started, chances = Random(0), time.monotonic(), []
    for step in range(stage.steps):
        progress = step / stage.steps
        distance_share = max(progress, stage.first_distance_share)
        loss, acceptance = block_loss(model | draft, random.choice(pool), distance_share)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(draft.values(), 1.0)

        factor = stage.rate * min((step + 1) / WARM_UP_STEPS, 1 - progress)
        muon.step(factor * MUON_RATE)
        for group, rate in zip(adam.param_groups, ADAM_RATES.values(), strict=True):
            group["lr"] = factor * rate
        adam.step()
        adam.zero_grad()

        chances.append(acceptance)
        if len(chances) == REPORT_EVERY or step + 1 == stage.steps:
            means = " ".join(f"{mean:.3f}" for mean in torch.stack(chances).mean(0))
            seconds = time.monotonic() - started
            print(f"step {step + 1}: acceptance {means} after {seconds:.0f} s", flush=True)
            chances.clear()
            write_draft(draft, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="the output of make_traces.py")
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="where to write the draft")
    parser.add_argument("--stage", type=int, choices=[1, 2], required=True, help="run 1, then 2")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(options.stage - 1)

    model = read_weights(options.model)
    if options.stage == 1:
        draft, stage = dspark.initial_weights(model["lm_head.weight"]), FIRST_STAGE
    else:
        draft, stage = read_weights(options.folder), SECOND_STAGE
    train(model, draft, torch.load(options.traces, mmap=True), stage, options.folder)


if __name__ == "__main__":
    main()
