"""Train the demo model and its tokenizer on a corpus, and write both to a folder."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from random import Random
from typing import NamedTuple

import int4
import network
import tokenizer
import torch
from batches import BATCH_TOKENS, IGNORED, Batches, short_sentences, split_corpus
from conversations import conversation
from muon import Muon
from network import Weights
from torch.nn import functional

from checkpoint import read_weights, write_model

STEPS = 1200
WARM_UP_STEPS = 20
MUON_RATE = 0.012
ADAM_RATES = {"embed_tokens": 0.05, "lm_head": 0.004, "norm.": 0.005, "mlp.gate.weight": 0.002}
BALANCE_RATE = 0.003
QUANTISED_FROM = 0.85  # The share of the steps after which the routed experts run as INT4.
REPORT_EVERY = 50


class Stage(NamedTuple):
    steps: range
    chat_end: int  # See Batches.draw.
    reply_weight: float  # Of a token of a chat reply in the loss; a token of prose has 1.


FIRST_STAGE = Stage(range(800), chat_end=768, reply_weight=1)
# Few tokens of a reply depend on the question (the city, say), so they need the extra weight.
SECOND_STAGE = Stage(range(800, STEPS), chat_end=1536, reply_weight=8)


def train_tokenizer(text: str, folder: Path, random: Random) -> None:
    sentences = short_sentences(text)
    chat = "".join(span.text for _ in range(1000) for span in conversation(random, 1, sentences))
    for control in tokenizer.CONTROL_OFFSETS:
        chat = chat.replace(control, "\0")
    count = network.VOCABULARY - tokenizer.CONTROL_COUNT
    tokenizer.write_tokens(tokenizer.learn_tokens([text, *chat.split("\0")], count), folder)


def row_length(step: int) -> int:
    """Short rows teach the most for their cost; later, longer ones teach the whole context."""
    if step < STEPS // 2:
        return 256
    return [256, 512, 256, 256, 512, 256, 256, network.CONTEXT][step % 8]


def rate_factor(step: int) -> float:
    """Warm up, hold, then fall linearly over the last 70% of the steps."""
    return min((step + 1) / WARM_UP_STEPS, 1, (STEPS - step) / (0.7 * STEPS))


def optimisers(weights: Weights) -> tuple[Muon, torch.optim.AdamW]:
    """Muon for the blocks' projections, AdamW for the rest. Router biases take no gradient."""
    groups = [
        {"params": [w.requires_grad_() for name, w in weights.items() if part in name], "lr": rate}
        for part, rate in ADAM_RATES.items()
    ]
    muon = Muon([w.requires_grad_() for name, w in weights.items() if "_proj" in name])
    return muon, torch.optim.AdamW(groups, betas=(0.85, 0.98), weight_decay=0.01, fused=True)


def train(weights: Weights, batches: Batches, stage: Stage, folder: Path) -> None:
    muon, adam = optimisers(weights)
    started, losses = time.monotonic(), []
    for step in stage.steps:
        inputs, targets, is_chat = batches.draw(row_length(step), stage.chat_end)
        is_late = step >= QUANTISED_FROM * STEPS
        active = {
            name: int4.straight_through(w) if is_late and int4.is_quantised(name) else w
            for name, w in weights.items()
        }
        logits, loads = network.forward(active, inputs)
        errors = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        emphasis = torch.where(is_chat, stage.reply_weight, 1).flatten()
        loss = (errors * emphasis).sum() / (targets != IGNORED).sum()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)

        factor = rate_factor(step)
        muon.step(factor * MUON_RATE)
        for group, rate in zip(adam.param_groups, ADAM_RATES.values(), strict=True):
            group["lr"] = factor * rate
        adam.step()
        adam.zero_grad()
        for bias, load in loads.items():  # Steers tokens towards the less busy experts.
            weights[bias] += factor * BALANCE_RATE * (load.float().mean() - load).sign()

        losses.append(loss.item())
        if len(losses) == REPORT_EVERY or step == stage.steps[-1]:
            mean, seconds = sum(losses) / len(losses), time.monotonic() - started
            print(f"step {step + 1}: loss {mean:.3f} after {seconds:.0f} s", flush=True)
            losses.clear()
            write_model(weights, folder)
    share = batches.conversation_tokens / (len(stage.steps) * BATCH_TOKENS)
    print(f"{share:.1%} of this stage's tokens were in conversations")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the output of make_corpus.py")
    parser.add_argument("folder", type=Path, help="where to write the model")
    parser.add_argument("--stage", type=int, choices=[1, 2], required=True, help="run 1, then 2")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)  # Confident predictions make denormals, which are slow.
    torch.manual_seed(0)
    random = Random(options.stage - 1)

    text, _ = split_corpus(options.corpus)
    if options.stage == 1:
        options.folder.mkdir(parents=True, exist_ok=True)
        train_tokenizer(text, options.folder, random)
        weights, stage = network.initial_weights(), FIRST_STAGE
    else:
        weights, stage = read_weights(options.folder), SECOND_STAGE
    batches = Batches(text, tokenizer.load_encoding(options.folder), random)
    train(weights, batches, stage, options.folder)


if __name__ == "__main__":
    main()
