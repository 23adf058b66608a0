"""Check that `kimi logits` agrees with transformers on a K2-family model with INT4 experts.

The weights are dequantised here and given to transformers' own DeepseekV3ForCausalLM in float32.
Nothing is shared with libkimi or with the code that trained the demo model.
"""

from __future__ import annotations

import argparse
import base64
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy
import tiktoken
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import DeepseekV3Config, DeepseekV3ForCausalLM

DEMO_MODEL = Path(__file__).resolve().parents[2] / "examples" / "demo" / "model"
TOLERANCE = 1e-4
# The opening of Jane Austen's Pride and Prejudice.
TEXT = (
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, "
    "must be in want of a wife.\n"
    "However little known the feelings or views of such a man may be on his first entering a "
    "neighbourhood, this truth is so well fixed in the minds of the surrounding families, that he "
    "is considered the rightful property of some one or other of their daughters.\n"
    '"My dear Mr. Bennet," said his lady to him one day, "have you heard that Netherfield Park is '
    'let at last?"\n'
    "Mr. Bennet replied that he had not.\n"
    '"But it is," returned she; "for Mrs. Long has just been here, and she told me all about it."\n'
    "Mr. Bennet made no answer.\n"
    '"Do you not want to know who has taken it?" cried his wife impatiently.\n'
    '"You want to tell me, and I have no objection to hearing it."\n'
    "This was invitation enough.\n"
)
# Kimi's pre-tokenizer, reduced to what TEXT needs.
PIECE = r"[^\nA-Za-z]?[A-Za-z]+| ?[^\sA-Za-z]+\n*|\s+"


def tokenize(model: Path) -> list[int]:
    lines = (line.split() for line in (model / "tiktoken.model").read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    encoding = tiktoken.Encoding("kimi", pat_str=PIECE, mergeable_ranks=ranks, special_tokens={})
    return list(encoding.encode_ordinary(TEXT))


def dequantise(words: Tensor, scales: Tensor) -> Tensor:
    """Each word holds eight values offset by 8, low nibble first; each scale covers a group."""
    nibbles = torch.stack([(words >> shift) & 15 for shift in range(0, 32, 4)], dim=-1).flatten(1)
    group = nibbles.shape[1] // scales.shape[1]
    return (nibbles - 8) * scales.float().repeat_interleave(group, dim=1)


def float_weights(model: Path) -> dict[str, Tensor]:
    stored = load_file(model / "model.safetensors")
    weights = {}
    for name, tensor in stored.items():
        if name.endswith(".weight_packed"):
            weight = name.removesuffix("_packed")
            weights[weight] = dequantise(tensor, stored[f"{weight}_scale"])
        elif not name.endswith((".weight_scale", ".weight_shape")):
            weights[name] = tensor.float()
    return weights


def transformers_logits(model: Path, tokens: list[int], scratch: Path) -> Tensor:
    """Goes through a float32 checkpoint, so that transformers maps the tensor names itself."""
    settings = json.loads((model / "config.json").read_text(encoding="utf-8"))
    del settings["quantization_config"], settings["model_type"]
    DeepseekV3Config(**settings).save_pretrained(scratch)
    save_file(float_weights(model), scratch / "model.safetensors", metadata={"format": "pt"})
    # With output_loading_info the result is a pair, which transformers' annotation does not say.
    loaded: Any = DeepseekV3ForCausalLM.from_pretrained(
        scratch, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    reference, loading = loaded
    if any(loading.values()):
        sys.exit(f"transformers did not load the weights as they are: {loading}")
    with torch.no_grad():
        logits: Tensor = reference(torch.tensor([tokens])).logits[0]
    return logits


def kimi_logits(kimi: Path, model: Path, tokens: list[int], scratch: Path) -> Tensor:
    ids, out = scratch / "tokens.txt", scratch / "logits.npy"
    ids.write_text(" ".join(map(str, tokens)) + "\n", encoding="ascii")
    options = ["--tokens", str(ids), "--out", str(out), "--precision", "exact"]
    subprocess.run([kimi.resolve(), "logits", model, *options], check=True)
    return torch.from_numpy(numpy.load(out))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kimi", type=Path, required=True, help="the path of the kimi program")
    parser.add_argument("--model", type=Path, default=DEMO_MODEL, help="default: the demo model")
    options = parser.parse_args()
    tokens = tokenize(options.model)
    with tempfile.TemporaryDirectory() as scratch:
        actual = kimi_logits(options.kimi, options.model, tokens, Path(scratch))
        expected = transformers_logits(options.model, tokens, Path(scratch))
    if actual.shape != expected.shape:
        print(f"kimi gave shape {list(actual.shape)}, transformers {list(expected.shape)}")
        return 1
    distance = float(torch.dist(actual, expected) / torch.linalg.norm(expected))
    print(f"relative L2 over {len(tokens)} tokens: {distance:.2e} (limit {TOLERANCE:.0e})")
    return 0 if distance <= TOLERANCE else 1  # A NaN fails too.


if __name__ == "__main__":
    sys.exit(main())
