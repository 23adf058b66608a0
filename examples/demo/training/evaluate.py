"""Measure a stored model: its held-out loss, and how often greedy chat replies are as scripted."""

from __future__ import annotations

import argparse
import math
from collections import Counter
from pathlib import Path
from random import Random

import network
import tiktoken
import torch
from batches import short_sentences, split_corpus
from conversations import conversation
from network import Weights
from tokenizer import load_encoding
from torch import Tensor
from torch.nn import functional

from checkpoint import read_weights

CONVERSATIONS = 300


def next_token_logits(weights: Weights, tokens: Tensor) -> Tensor:
    """Row i predicts tokens[i + 1]."""
    return network.forward(weights, tokens[None, :-1])[0][0]


def report_loss(weights: Weights, encoding: tiktoken.Encoding, text: str, length: int) -> None:
    tokens = torch.tensor(encoding.encode_ordinary(text))
    total = 0.0
    for start in range(0, len(tokens) - 1, length):
        row = tokens[start : start + length + 1]
        logits = next_token_logits(weights, row)
        total += functional.cross_entropy(logits, row[1:], reduction="sum").item()
    print(
        f"{len(tokens)} held-out tokens in rows of {length}: {total / (len(tokens) - 1):.3f} "
        f"nats a token, {total / math.log(2) / len(text.encode()):.3f} bits a byte"
    )


def report_chat(weights: Weights, encoding: tiktoken.Encoding, text: str) -> None:
    """Greedy decoding gives a reply exactly when each of its tokens is the likeliest in turn."""
    random, sentences = Random(1), short_sentences(text)
    seen: Counter[str] = Counter()
    exact: Counter[str] = Counter()
    for _ in range(CONVERSATIONS):
        tokens: list[int] = []
        kind = "plain replies"
        for span in conversation(random, random.randint(1, 2), sentences):
            ids = encoding.encode(span.text, allowed_special="all")
            tokens += ids
            if span.is_reply:
                kind = "tool calls" if "<|tool_call_begin|>" in span.text else kind
                logits = next_token_logits(weights, torch.tensor(tokens))
                seen[kind] += 1
                exact[kind] += logits[-len(ids) :].argmax(-1).tolist() == ids
                kind = "answers from a result" if kind == "tool calls" else "plain replies"
    for kind, count in seen.items():
        print(f"{kind}: {exact[kind]} of {count} exact")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the output of make_corpus.py")
    parser.add_argument("folder", type=Path, help="the model")
    options = parser.parse_args()
    weights, encoding = read_weights(options.folder), load_encoding(options.folder)
    _, held_out = split_corpus(options.corpus)
    for length in (network.YARN_CONTEXT, network.CONTEXT):
        report_loss(weights, encoding, held_out, length)
    report_chat(weights, encoding, held_out)


if __name__ == "__main__":
    main()
