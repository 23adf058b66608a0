"""A byte-level BPE tokenizer with Kimi's pre-tokenizer, byte order and control tokens."""

from __future__ import annotations

import base64
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import regex
import tiktoken

CONTROL_COUNT = 256
# Offsets from the first control id, as in K2.5.
CONTROL_OFFSETS = {
    "[BOS]": 0,
    "[EOS]": 1,
    "<|im_end|>": 2,
    "<|im_user|>": 3,
    "<|im_assistant|>": 4,
    "<|start_header_id|>": 6,
    "<|end_header_id|>": 7,
    "[EOT]": 9,
    "<|im_system|>": 10,
    "<|tool_calls_section_begin|>": 11,
    "<|tool_calls_section_end|>": 12,
    "<|tool_call_begin|>": 13,
    "<|tool_call_argument_begin|>": 14,
    "<|tool_call_end|>": 15,
    "<|im_middle|>": 17,
    "<|media_begin|>": 18,
    "<|media_content|>": 19,
    "<|media_end|>": 20,
    "<|media_pad|>": 21,
    "<think>": 22,
    "</think>": 23,
    "[UNK]": 254,
    "[PAD]": 255,
}

_UPPER = r"[[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]&&[^\p{Han}]]"
_LOWER = r"[[\p{Ll}\p{Lm}\p{Lo}\p{M}]&&[^\p{Han}]]"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = (
    rf"\p{{Han}}+|{_PREFIX}{_UPPER}*{_LOWER}+{_SUFFIX}|{_PREFIX}{_UPPER}+{_LOWER}*{_SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def single_bytes() -> list[bytes]:
    """The 256 bytes in GPT-2's order: the visible Latin-1 characters, then the rest."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    return [bytes([b]) for b in visible + [b for b in range(256) if b not in visible]]


def merged(word: list[bytes], pair: tuple[bytes, bytes]) -> list[bytes]:
    result: list[bytes] = []
    for part in word:
        if result and (result[-1], part) == pair:
            result[-1] += part
        else:
            result.append(part)
    return result


def learn_tokens(texts: list[str], count: int) -> list[bytes]:
    """Joins the most frequent adjacent pair until there are `count` tokens, in rank order."""
    splitter = regex.compile(PATTERN, regex.VERSION1)
    frequencies = Counter(piece.encode() for text in texts for piece in splitter.findall(text))
    words: dict[bytes, list[bytes]] = {}
    pair_counts: Counter[tuple[bytes, bytes]] = Counter()
    holders: defaultdict[tuple[bytes, bytes], set[bytes]] = defaultdict(set)

    def respell(piece: bytes, parts: list[bytes]) -> None:
        for pair in pairwise(words.get(piece, [])):
            pair_counts[pair] -= frequencies[piece]
        words[piece] = parts
        for pair in pairwise(parts):
            pair_counts[pair] += frequencies[piece]
            holders[pair].add(piece)

    for piece in frequencies:
        respell(piece, [bytes([b]) for b in piece])
    tokens = single_bytes()
    while len(tokens) < count:
        best = pair_counts.most_common(1)[0][0]
        for piece in sorted(holders.pop(best)):
            respell(piece, merged(words[piece], best))
        if best[0] + best[1] not in tokens:
            tokens.append(best[0] + best[1])
    return tokens


def write_tokens(tokens: list[bytes], folder: Path) -> None:
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))
    (folder / "tiktoken.model").write_bytes(b"".join(lines))


def load_encoding(folder: Path) -> tiktoken.Encoding:
    lines = (line.split() for line in (folder / "tiktoken.model").read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    controls = {name: len(ranks) + offset for name, offset in CONTROL_OFFSETS.items()}
    return tiktoken.Encoding(
        "demo", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens=controls
    )
