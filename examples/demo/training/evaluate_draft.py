"""Decode with a stored draft, from prompts it was not trained on, and count tokens a model pass."""

from __future__ import annotations

import argparse
from pathlib import Path
from random import Random

import dspark
import tiktoken
import torch
from batches import short_sentences, split_corpus
from conversations import conversation
from decoder import Decoder, distribution, logits, sample
from network import Weights
from tokenizer import load_encoding
from torch import Tensor

from checkpoint import CONTROL_IDS, read_weights

NEW_TOKENS = 64
OPENINGS = [
    "It was a fine morning, and",
    "Once upon a time",
    "The ship came into the harbour, where",
    "Nobody in the village knew why",
    '"I cannot agree with you," said',
    "After dinner the ladies",
    "The computer is a machine that",
    "There are three reasons for",
]


def propose(
    weights: Weights, taps: Tensor, anchor: Tensor, temperature: float
) -> tuple[Tensor, Tensor]:
    """The anchor followed by the drafts, and the distribution that each draft was drawn from."""
    states = dspark.blocks(weights, taps[None], anchor.view(1, 1), torch.tensor([[len(taps)]]))
    tokens, proposals = [anchor], []
    for state in states[0, 0]:
        proposals.append(distribution(dspark.heads(weights, state, tokens[-1])[0], temperature))
        tokens.append(sample(proposals[-1]))
    return torch.stack(tokens), torch.stack(proposals)


def verify(drafts: Tensor, proposals: Tensor, wanted: Tensor) -> tuple[int, Tensor]:
    """The standard rule: how many drafts stay, and the token after them."""
    for index, (token, q, p) in enumerate(zip(drafts, proposals, wanted, strict=False)):
        if torch.rand(()) * q[token] >= p[token]:
            return index, sample((p - q).clamp(min=0))
    return len(drafts), sample(wanted[-1])


def generate(weights: Weights, prompt: list[int], temperature: float) -> list[list[int]]:
    """The prompt's next token, then what each pass yields, up to NEW_TOKENS or the turn's end."""
    decoder = Decoder(weights, 1, len(prompt) + NEW_TOKENS + dspark.BLOCK)
    outputs = decoder.append(torch.tensor([prompt]))[0]
    taps = outputs[:, dspark.TAPS]
    anchor = sample(distribution(logits(weights, outputs[-1, -1]), temperature))
    runs, stop = [[int(anchor)]], CONTROL_IDS["<|im_end|>"]
    while stop not in runs[-1] and sum(map(len, runs)) < NEW_TOKENS:
        tokens, proposals = propose(weights, taps, anchor, temperature)
        outputs = decoder.append(tokens[None])[0]
        wanted = distribution(logits(weights, outputs[:, -1]), temperature)
        accepted, anchor = verify(tokens[1:], proposals, wanted)
        taps = torch.cat([taps, outputs[: accepted + 1, dspark.TAPS]])
        decoder.length = len(taps)
        run = [*tokens[1 : accepted + 1].tolist(), int(anchor)]
        runs.append(run[: run.index(stop) + 1] if stop in run else run)
    return runs


def prompts(encoding: tiktoken.Encoding, held_out: str) -> dict[str, list[list[int]]]:
    random, prose = Random(1), encoding.encode_ordinary(held_out)
    sentences = short_sentences(held_out)

    def passages(count: int, length: int) -> list[list[int]]:
        starts = random.sample(range(len(prose) - length), count)
        return [prose[start : start + length] for start in starts]

    def question() -> list[int]:
        *spans, _ = conversation(random, 1, sentences)
        end = next((index for index, span in enumerate(spans) if span.is_reply), len(spans))
        text = "".join(span.text for span in spans[:end])
        return list(encoding.encode(text, allowed_special="all"))

    return {
        "openings": [encoding.encode_ordinary(text) for text in OPENINGS],
        "32 held-out tokens": passages(24, 32),
        "600 held-out tokens": passages(12, 600),
        "1,900 held-out tokens": passages(6, 1900),
        "scripted questions": [question() for _ in range(24)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the output of make_corpus.py")
    parser.add_argument("model", type=Path)
    parser.add_argument("draft", type=Path)
    options = parser.parse_args()
    torch.manual_seed(0)
    weights = read_weights(options.model) | read_weights(options.draft)
    _, held_out = split_corpus(options.corpus)
    for kind, group in prompts(load_encoding(options.model), held_out).items():
        for temperature in (0, 1):
            runs = [run for prompt in group for run in generate(weights, prompt, temperature)[1:]]
            print(
                f"{kind} ({len(group)}), temperature {temperature}: "
                f"{sum(map(len, runs)) / len(runs):.2f} tokens a pass over {len(runs)} passes"
            )


if __name__ == "__main__":
    main()
