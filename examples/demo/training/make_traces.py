"""Let the model continue prose, and record what a draft learns from: its tokens and taps (1 GB)."""

from __future__ import annotations

import argparse
from pathlib import Path
from random import Random

import dspark
import network
import torch
from batches import BATCH_TOKENS, IGNORED, Batches, split_corpus
from decoder import Decoder, distribution, logits, sample
from network import Weights
from tokenizer import load_encoding
from torch import Tensor

from checkpoint import read_weights

GROUP_TOKENS = 65536  # Generated together.
GROUPS = {256: 12, 1024: 3, network.CONTEXT: 2}  # By the length of their rows.
TEMPERATURES = [0, 0.7, 1, 1]
CHAT_END = 1024  # See Batches.draw.
PROSE_PROMPT = (2, 96)  # Tokens taken from the corpus, after any conversation.
REPLY_EMPHASIS = 4.0


def trace(weights: Weights, batches: Batches, length: int) -> dict[str, Tensor]:
    """Rows of `tokens`, their `taps`, and the `emphasis` of each position as an anchor."""
    drawn = [batches.draw(length, CHAT_END) for _ in range(GROUP_TOKENS // BATCH_TOKENS)]
    tokens, targets, is_chat = (torch.cat(parts) for parts in zip(*drawn, strict=True))
    rows = len(tokens)
    prompt_ends = is_chat.sum(1) + torch.randint(*PROSE_PROMPT, (rows,))
    members = torch.randperm(rows).chunk(len(TEMPERATURES))
    decoder = Decoder(weights, rows, length)
    taps = torch.empty(rows, length, len(dspark.TAPS), network.HIDDEN, dtype=torch.bfloat16)
    for position in range(length):
        outputs = decoder.append(tokens[:, position, None])[:, 0]
        taps[:, position] = outputs[:, dspark.TAPS]
        if position + 1 == length:
            break
        for temperature, chosen in zip(TEMPERATURES, members, strict=True):
            free = chosen[prompt_ends[chosen] <= position + 1]
            scores = logits(weights, outputs[free, -1])
            tokens[free, position + 1] = sample(distribution(scores, temperature))
    emphasis = torch.where(is_chat, REPLY_EMPHASIS, 1) * (targets != IGNORED)
    return {"tokens": tokens, "taps": taps, "emphasis": emphasis}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the output of make_corpus.py")
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)

    weights = read_weights(options.model)
    text, _ = split_corpus(options.corpus)
    batches = Batches(text, load_encoding(options.model), Random(0))
    lengths = [length for length, count in GROUPS.items() for _ in range(count)]
    torch.save([trace(weights, batches, length) for length in lengths], options.out)


if __name__ == "__main__":
    main()
