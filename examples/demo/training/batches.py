"""Splits the corpus and mixes its prose with conversations into training batches."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from random import Random

import tiktoken
import torch
from conversations import conversation
from torch import Tensor

BATCH_TOKENS = 4096
IGNORED = -100  # A target that cross_entropy skips.


def split_corpus(corpus: Path) -> tuple[str, str]:
    """The training text and the held-out text: the last 10 of every 500 paragraphs."""
    paragraphs = corpus.read_text(encoding="utf-8").splitlines(keepends=True)
    training = "".join(p for index, p in enumerate(paragraphs) if index % 500 < 490)
    held_out = "".join(p for index, p in enumerate(paragraphs) if index % 500 >= 490)
    return training, held_out


def short_sentences(text: str) -> list[str]:
    """Stand-ins for what a user might type. Questions are repeated to make up about half."""
    sentences = re.findall(r'(?:(?<=")|(?<=[.?!] ))[A-Z][^."?!\n]{12,60}[.?!]', text)
    return sentences + 4 * [sentence for sentence in sentences if sentence.endswith("?")]


class Batches:
    """Rows of prose, of which the first few in each batch begin with a conversation."""

    def __init__(self, text: str, encoding: tiktoken.Encoding, random: Random) -> None:
        self.conversation_tokens = 0
        self._encoding = encoding
        self._random = random
        self._prose = encoding.encode_ordinary(text)
        self._sentences = short_sentences(text)
        self._windows: dict[int, Iterator[list[int]]] = {}

    def draw(self, length: int, chat_end: int) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs, targets, and which targets are chat: BATCH_TOKENS of each, in rows of `length`.

        Rows that start before token `chat_end` of the batch get a conversation.
        """
        windows = self._windows.setdefault(length, self._shuffled_windows(length))
        inputs, targets, is_chat = [], [], []
        for start in range(0, BATCH_TOKENS, length):
            tokens, labels = self._conversation(length) if start < chat_end else ([], [])
            self.conversation_tokens += min(len(tokens), length)
            prose = next(windows)
            inputs.append((tokens + prose)[:length])
            # A conversation says nothing about the first token of the prose after it.
            targets.append([*labels, IGNORED, *prose[1:]][1 : length + 1])
            is_chat.append([position < len(tokens) for position in range(1, length + 1)])
        return torch.tensor(inputs), torch.tensor(targets), torch.tensor(is_chat)

    def _shuffled_windows(self, length: int) -> Iterator[list[int]]:
        while True:
            starts = list(range(self._random.randrange(length), len(self._prose) - length, length))
            self._random.shuffle(starts)
            for start in starts:
                yield self._prose[start : start + length + 1]

    def _conversation(self, length: int) -> tuple[list[int], list[int]]:
        exchanges = self._random.randint(1, length // 128)
        tokens: list[int] = []
        labels: list[int] = []
        for span in conversation(self._random, exchanges, self._sentences):
            ids = self._encoding.encode(span.text, allowed_special="all")
            tokens += ids
            labels += ids if span.is_reply else [IGNORED] * len(ids)
        return tokens, labels
