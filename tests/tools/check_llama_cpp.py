"""Checks quantize, imatrix and perplexity against llama.cpp's programs, on the demo model.

Usage: check_llama_cpp.py FOLDER_OF_llama-perplexity FOLDER_OF_kimi
"""

import functools
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np

LLAMA = Path(sys.argv.pop(1))
KIMI = Path(sys.argv.pop(1)) / "kimi"
DEMO = Path(__file__).resolve().parents[2] / "examples/demo/model"
FOLDER = tempfile.TemporaryDirectory()
WORK = Path(FOLDER.name)
unittest.addModuleCleanup(FOLDER.cleanup)
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

QUANTIZED = ["Q4_0", "Q5_0", "Q8_0", *(f"Q{n}_K" for n in range(2, 7)), "IQ4_NL", "IQ4_XS", "MXFP4"]
SHORT_ROWS = "attn_(q|k|v)_b"  # The demo's matrices whose rows are shorter than 256.
EXACT = ("--precision", "exact")
CHUNK, CHUNKS = 128, 4
MANY_CHUNKS = 96  # Rounding sends a few tokens to other experts, so each must have very many.
# llama.cpp's own error on the reference cases, where it rounds activations to int8.
MOST_ROW_ERROR, MOST_DIVERGENCE = 2.7e-2, 2.3e-3


def run(*words):
    """What a program that must succeed prints, and what it remarks."""
    done = subprocess.run(list(map(str, words)), capture_output=True, timeout=600, check=False)
    out, remarks = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
    assert done.returncode == 0, f"{words} gave {done.returncode}:\n{remarks[-3000:]}"
    return out, remarks


def kimi(*words):
    return run(KIMI, *words)[0]


def llama(program, model, text, chunks, *flags):
    words = ("-m", model, "-f", text, "-c", CHUNK, "-b", CHUNK, "--chunks", chunks, "-t", 1)
    return "".join(run(LLAMA / program, *words, *flags))


def corpus(chunks):
    return "--text", prose(), "--chunk-tokens", CHUNK, "--chunks", chunks


def report(name, figures):
    print(f"{name:<22}{figures}", file=sys.stderr)


@functools.cache
def prose():
    path = WORK / "prose.txt"
    words = ("run", "-p", "It was", "-n", 1000, "--ignore-eos", "--threads", 1, *EXACT)
    path.write_text("".join(kimi(*words, "--seed", seed) for seed in range(1, 15)), "utf-8")
    return path


def quantize(name, recipe, *flags, source=DEMO):
    out = WORK / f"{name}.gguf"
    kimi("quantize", source, out, "--recipe", recipe.lower(), *flags)
    return out


def has_long_blocks(kind):
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][0] > 32


def short_rows(kind):
    return ("--tensor-type", f"{SHORT_ROWS}=q8_0") if has_long_blocks(kind) else ()


@functools.cache
def written(kind):
    return quantize(kind, kind, *short_rows(kind))


@functools.cache
def tensors(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def matrices(path):
    """All but the router, which is never quantised."""
    return {
        name: tensor
        for name, tensor in tensors(path).items()
        if len(tensor.shape) > 1 and "ffn_gate_inp" not in name
    }


def values(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


class Scores(NamedTuple):
    ids: np.ndarray  # [chunks, CHUNK]
    logs: np.ndarray  # Log-probabilities [scored, vocabulary]


@functools.cache
def their_scores(model, text):
    path = WORK / "their.logits"
    llama("llama-perplexity", model, text, CHUNKS, "--kl-divergence-base", path)
    data = path.read_bytes()
    magic, length, vocab, count = struct.unpack_from("<8s3i", data)
    assert (magic, length, count) == (b"_logits_", CHUNK, CHUNKS)
    ids = np.frombuffer(data, "<i4", CHUNKS * CHUNK, 20).reshape(CHUNKS, CHUNK)
    row = np.dtype([("step", "<f4"), ("lowest", "<f4"), ("codes", "<u2", vocab + vocab % 2)])
    rows = np.frombuffer(data, row, offset=20 + ids.nbytes)
    logs = rows["lowest"][:, None] + rows["step"][:, None].astype(float) * rows["codes"][:, :vocab]
    return Scores(ids, logs)


def their_perplexity(model):
    """With its standard error. The program sometimes exits before its log has been written."""
    for _ in range(10):
        log = llama("llama-perplexity", model, prose(), 4 * CHUNKS)
        if found := re.search(r"Final estimate: PPL = (\S+) \+/- (\S+)\n", log):
            return float(found[1]), float(found[2])
    raise AssertionError(log)


def our_logits(model, ids):
    rows = []
    for chunk in ids:
        (WORK / "ids").write_text(" ".join(map(str, chunk)))
        kimi("logits", model, "--tokens", WORK / "ids", "--out", WORK / "our.npy", *EXACT)
        rows.append(np.load(WORK / "our.npy")[CHUNK // 2 : -1].astype(float))
    return np.concatenate(rows)


def floored_logs(logits):
    """Log-probabilities, with no more range than llama-perplexity saves."""
    logits = np.maximum(logits, logits.max(axis=1, keepdims=True) - 16)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def their_matrix(form, chunks):
    out = WORK / f"their-imatrix-{chunks}.{form}"
    flags = ("-o", out, "--output-format", form, "--process-output", "--no-ppl")
    llama("llama-imatrix", written("F16"), prose(), chunks, *flags)
    return out


@functools.cache
def our_matrix():
    out = WORK / "our-imatrix.gguf"
    kimi("imatrix", written("F16"), *corpus(MANY_CHUNKS), "--out", out)
    return out


def importances(path):
    """By the weights' name: [experts or 1, columns]."""
    found = {}
    for name, sums in tensors(path).items():
        if name.endswith(".in_sum2"):
            name = name.removesuffix(".in_sum2")
            counts = tensors(path)[name + ".counts"].data.reshape(-1, 1)
            found[name] = sums.data.reshape(len(counts), -1) / counts
    return found


@functools.cache
def source_values():
    return {name: values(tensor) for name, tensor in matrices(written("F16")).items()}


def weighted_error(path, kind):
    """The root of the importance-weighted squared error of the matrices of that type."""
    weights, total = importances(our_matrix()), 0.0
    for name, tensor in matrices(path).items():
        if name in weights and tensor.tensor_type.name == kind:
            errors = np.square(values(tensor) - source_values()[name]).sum(axis=-2, dtype=float)
            total += errors.ravel() @ weights[name].ravel()
    return total**0.5


class Check(unittest.TestCase):
    def assert_types(self, path, kind):
        found = {name: tensor.tensor_type.name for name, tensor in matrices(path).items()}
        self.assertEqual(sum("_exps" in name for name in found), 6)
        short = [name for name in found if has_long_blocks(kind) and re.search(SHORT_ROWS, name)]
        self.assertEqual(found, dict.fromkeys(found, kind) | dict.fromkeys(short, "Q8_0"))

    def assert_same_logits(self, their_model, our_model):
        scores = their_scores(their_model, prose())
        ours, theirs = floored_logs(our_logits(our_model, scores.ids)), floored_logs(scores.logs)
        divergence = np.mean(np.sum(np.exp(ours) * (ours - theirs), axis=1))
        # The median passes over the few rows in which rounding chooses another expert.
        row_error = np.median(np.std(ours - theirs, axis=1) / np.std(ours, axis=1))
        report(their_model.stem, f"row error {row_error:.1e}, KL {divergence:.1e}")
        self.assertLess(row_error, MOST_ROW_ERROR)
        self.assertLess(divergence, MOST_DIVERGENCE)


class WrittenFiles(Check):
    def test_every_type(self):
        for kind in ("F16", "BF16", *QUANTIZED):
            with self.subTest(kind):
                self.assert_types(written(kind), kind)
                self.assert_same_logits(written(kind), written(kind))

    def test_named_recipes(self):
        for recipe in ("smartquant", "q4_k_m", "native"):
            with self.subTest(recipe):
                path = quantize(recipe, recipe)
                self.assert_same_logits(path, path)
        self.assert_same_logits(WORK / "native.gguf", DEMO)

    def test_a_split_file(self):
        quantize("split", "q8_0", "--split-size", "2MiB")
        parts = sorted(WORK.glob("split-*-of-*.gguf"))
        self.assertGreater(len(parts), 2)
        self.assert_same_logits(parts[0], parts[0])
        split, whole = (their_scores(path, prose()) for path in (parts[0], written("Q8_0")))
        np.testing.assert_array_equal(split.logs, whole.logs)

    def test_a_wrong_file_is_noticed(self):
        wrong = Path(shutil.copy(written("Q8_0"), WORK / "wrong.gguf"))
        file = gguf.GGUFReader(wrong, "r+")
        experts = next(t.data for t in file.tensors if t.name == "blk.2.ffn_down_exps.weight")
        experts[[0, 1]] = experts[[1, 0]]
        file.data.flush()
        for path in (wrong, written("Q4_0")):
            with self.assertRaisesRegex(AssertionError, "not less than"):
                self.assert_same_logits(path, written("Q8_0"))

    def test_token_ids(self):
        odd = "I'LL pay 12345.6 — naïve 月之暗面 🌙\t a\\n <|im_end|>  \r\n\n   don't\n"
        text = (odd + prose().read_text("utf-8")[:300]) * 9
        path = WORK / "odd.txt"
        path.write_bytes(text.encode())
        theirs = their_scores(written("F16"), path).ids.ravel().tolist()
        for model in (DEMO, written("F16")):
            ours = list(map(int, kimi("tokenize", model, "-p", text).split()))
            self.assertEqual(ours[: len(theirs)], theirs)


class Perplexity(Check):
    def test_it_is_llama_perplexitys(self):
        for kind in ("F16", "Q2_K"):
            value, standard_error = their_perplexity(written(kind))
            text = kimi("perplexity", written(kind), *corpus(4 * CHUNKS), "--json")
            ours = json.loads(text)["perplexity"]
            report(f"perplexity, {kind}", f"{ours['value']:.4f} against {value}")
            self.assertAlmostEqual(ours["value"] / value, 1, delta=0.01)
            self.assertAlmostEqual(ours["standard_error"] / standard_error, 1, delta=0.01)


class Importance(Check):
    def test_it_is_llama_imatrixs(self):
        ours, theirs = importances(our_matrix()), importances(their_matrix("gguf", MANY_CHUNKS))
        self.assertEqual(*({name: x.shape for name, x in m.items()} for m in (ours, theirs)))
        errors = {
            name: np.max(np.linalg.norm(ours[name] - x, axis=1) / np.linalg.norm(x, axis=1))
            for name, x in theirs.items()
        }
        report("importance", f"the worst vector differs by {max(errors.values()):.2%}")
        self.assertLess(max(errors.values()), 0.02, errors)

    def test_both_of_its_formats_are_read(self):
        plain = weighted_error(written("Q2_K"), "Q2_K")
        errors = []
        for form in ("gguf", "dat"):
            matrix = their_matrix(form, 2 * CHUNKS)
            path = quantize(form, "q2_k", *short_rows("Q2_K"), "--imatrix", matrix)
            errors.append(weighted_error(path, "Q2_K"))
            self.assertLess(errors[-1], 0.99 * plain)
        self.assertAlmostEqual(errors[0] / errors[1], 1, delta=1e-3)

    def test_errors_are_no_worse_than_llama_quantizes(self):
        for kind in QUANTIZED:
            with self.subTest(kind):
                flags = ("--imatrix", our_matrix(), *short_rows(kind))
                ours = quantize(f"our-{kind}", kind, *flags, source=written("F16"))
                theirs = WORK / f"their-{kind}.gguf"
                for flag in ("--token-embedding-type", "--output-tensor-type"):
                    flags += (flag, kind.lower())
                flags += ("--tensor-type", f"blk={kind.lower()}")
                run(LLAMA / "llama-quantize", *flags, written("F16"), theirs, "Q8_0")
                entries = gguf.GGUFReader(theirs).fields["quantize.imatrix.entries_count"]
                self.assertEqual(entries.contents(), len(importances(our_matrix())))
                self.assert_types(ours, kind)
                self.assert_types(theirs, kind)
                ratio = weighted_error(ours, kind) / weighted_error(theirs, kind)
                report(f"error, {kind}", f"{ratio:.4f} of llama-quantize's")
                self.assertLess(ratio, 1.02)


if __name__ == "__main__":
    unittest.main()
