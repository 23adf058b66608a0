"""Has lm-evaluation-harness score small local tasks through /v1/completions.

Its log-likelihoods must be those that `kimi logits` gives. Nothing is downloaded.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
from harness import COMPLETIONS, DEMO, KIMI, Json, Server

TOLERANCE = 1e-3

# The first ending is the right one.
ENDINGS = [
    ("Elizabeth turned to Mr.", ["Darcy", "whale", "of the"]),
    ("The captain of the ship was Captain", ["Ahab", "very", "morning"]),
    ("It was a fine morning, and she was very", ["happy", "ship", "the"]),
    ("I am very much obliged to", ["you", "of", "harpoon"]),
    ("They had come in sight of the Sperm", ["Whale", "Emma", "and so"]),
    (
        "She could not help thinking, " * 30 + "that it was not",
        ["so", "boat boat", "Fanny's whale"],
    ),
]

TASKS = {
    "endings": {
        "output_type": "multiple_choice",
        "doc_to_choice": "endings",
        "doc_to_target": 0,
        "metric_list": [{"metric": "acc"}],
    },
    "continuations": {
        "output_type": "generate_until",
        "doc_to_target": "{{endings[0]}}",
        "generation_kwargs": {"until": ["."], "max_gen_toks": 8},
        "metric_list": [{"metric": "exact_match"}],
    },
}


def kimi(*words: object) -> str:
    return subprocess.run(
        [KIMI, *map(str, words)], capture_output=True, text=True, check=True
    ).stdout


def evaluate(folder: Path) -> dict[str, list[Json]]:
    """Each task's samples, as the harness logs them."""
    data = folder / "data.jsonl"
    data.write_text("".join(json.dumps({"text": t, "endings": e}) + "\n" for t, e in ENDINGS))
    source = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(data)}}}
    for name, task in TASKS.items():
        config = {"task": name, "test_split": "test", "doc_to_text": "text"} | source | task
        (folder / f"{name}.yaml").write_text(json.dumps(config))

    with Server("--precision", "exact") as server:
        model = f"model=demo,base_url={server.url}{COMPLETIONS},tokenizer_backend=remote"
        command = [sys.executable, "-m", "lm_eval", "--model", "local-completions"]
        command += ["--model_args", model, "--batch_size", "4", "--tasks", ",".join(TASKS)]
        command += ["--include_path", str(folder), "--output_path", str(folder), "--log_samples"]
        offline = {"HF_HOME": str(folder), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
        subprocess.run(command, env=os.environ | offline, check=True)

    logs = {name: next(folder.rglob(f"samples_{name}_*.jsonl")) for name in TASKS}
    return {name: list(map(json.loads, log.read_text().splitlines())) for name, log in logs.items()}


def score(folder: Path, context: str, ending: str) -> tuple[float, bool]:
    """The log-likelihood of `ending`, and whether greedy decoding would give it."""
    start = len(kimi("tokenize", DEMO, "-p", context).split())
    tokens, out = folder / "ids.txt", folder / "logits.npy"
    tokens.write_text(kimi("tokenize", DEMO, "-p", context + ending))
    kimi("logits", DEMO, "--precision", "exact", "--tokens", tokens, "--out", out)
    rows = numpy.load(out).astype(numpy.float64)[start - 1 : -1]
    rows -= numpy.logaddexp.reduce(rows, axis=1, keepdims=True)
    ids = list(map(int, tokens.read_text().split()))[start:]
    return rows[range(len(ids)), ids].sum(), rows.argmax(axis=1).tolist() == ids


def check(folder: Path) -> None:
    samples = evaluate(folder)
    errors = []
    for sample in samples["endings"]:
        document = sample["doc"]
        for ending, (logprob, greedy) in zip(
            document["endings"], sample["filtered_resps"], strict=True
        ):
            expected, expected_greedy = score(folder, document["text"], " " + ending)
            errors.append(abs(float(logprob) - expected))
            assert str(greedy) == str(expected_greedy), (document, ending)
    assert len(errors) == 3 * len(ENDINGS) and max(errors) < TOLERANCE, errors

    assert len(samples["continuations"]) == len(ENDINGS)
    for sample in samples["continuations"]:
        flags = ["--precision", "exact", "--temperature", 0, "-n", 8, "--stop", "."]
        assert sample["filtered_resps"] == [kimi("run", "-p", sample["doc"]["text"], *flags)], (
            sample
        )
    print(f"{len(errors)} log-likelihoods are within {max(errors):.1e} of those of `kimi logits`,")
    print(f"and {len(ENDINGS)} continuations are those of `kimi run`.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check(Path(name))
