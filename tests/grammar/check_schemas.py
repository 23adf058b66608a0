"""Checks constrained decoding against the `jsonschema` package, over the real vocabulary.

For each generated schema, as JSON and as K3's arguments: outputs under random logits must mostly
finish and then validate, valid documents must pass however they are tokenised, and invalid ones
must not.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass

from jsonschema import Draft202012Validator, FormatChecker
from random_schemas import Generator

LEAST_FINISHED = 0.95
WALKS = 2
DOCUMENTS = 2

TYPES = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}
ARGUMENT = re.compile(
    r'<\|open\|>argument key="([^"]*)" type="(\w+)"<\|sep\|>(.*?)<\|close\|>argument<\|sep\|>',
    re.DOTALL,
)


@dataclass
class Case:
    schema: dict
    tagged: bool
    documents: list  # Of (text, whether it is valid).


def validator(schema, formats=True):
    checker = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"]) if formats else None
    return Draft202012Validator(schema, format_checker=checker)


def write_json(value, rng):
    separators = rng.choice([(", ", ": "), (",", ":")])
    return json.dumps(value, separators=separators, ensure_ascii=rng.random() < 0.5)


def write_arguments(members, rng):
    text = ""
    for key, value in members.items():
        escaped = key.replace("&", "&amp;").replace('"', "&quot;")
        text += f'<|open|>argument key="{escaped}" type="{TYPES[type(value)]}"<|sep|>'
        text += value if isinstance(value, str) else write_json(value, rng)
        text += "<|close|>argument<|sep|>"
    return text


def require(condition, fault):
    if not condition:
        raise ValueError(fault)


def distinct(pairs):
    require(len(dict(pairs)) == len(pairs), "a key is repeated")
    return dict(pairs)


def read_json(text):
    require(not re.search("[\n\t]", text), "there is a line feed or a tab")
    value = json.loads(text, object_pairs_hook=distinct)
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # Lone surrogates, overflow.
    return value


def read_arguments(text):
    require(not ARGUMENT.sub("", text), "there is text outside the arguments")
    members = []
    for key, kind, body in ARGUMENT.findall(text):
        value = body if kind == "string" else read_json(body)
        require(TYPES[type(value)] == kind, f"the type is not {kind}")
        members.append((key.replace("&quot;", '"').replace("&amp;", "&"), value))
    return distinct(members)


def has_long_integer(value):
    """Whether it breaks the documented limit of 38 digits."""
    if isinstance(value, dict | list):
        return any(map(has_long_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) >= 10**38


def make_cases(seed):
    rng = random.Random(seed)
    generator = Generator(rng)
    schema, draw = generator.root()
    drawn = [draw() for _ in range(4 * DOCUMENTS)]
    valid = [v for v in drawn if validator(schema).is_valid(v) and not has_long_integer(v)]
    mutants = [generator.mutate(value) for value in drawn]
    invalid = [value for value in mutants if not validator(schema, formats=False).is_valid(value)]
    documents = [(v, True) for v in valid[:DOCUMENTS]] + [(v, False) for v in invalid[:DOCUMENTS]]

    yield Case(schema, False, [(write_json(value, rng), ok) for value, ok in documents])
    if schema.get("type") == "object":
        objects = [(value, ok) for value, ok in documents if isinstance(value, dict)]
        yield Case(schema, True, [(write_arguments(value, rng), ok) for value, ok in objects])


def run(driver, reference_data, cases):
    requests = "".join(
        json.dumps(
            {
                "schema": case.schema,
                "tagged": case.tagged,
                "walks": WALKS,
                "documents": [text for text, _ in case.documents],
            }
        )
        + "\n"
        for case in cases
    )
    done = subprocess.run(
        [driver, reference_data], input=requests.encode(), stdout=subprocess.PIPE, check=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def faults(case, answer, counts):
    if "error" in answer:
        yield answer["error"]
        return
    for output in answer["outputs"]:
        counts["outputs"] += 1
        if output["ending"] == "finished":
            counts["finished"] += 1
            try:
                value = (read_arguments if case.tagged else read_json)(output["text"])
                errors = [error.message for error in validator(case.schema).iter_errors(value)]
                require(not errors, errors)
            except ValueError as error:
                yield f"invalid output {output['text']!r}: {error}"
        elif output["ending"] != "too long":
            yield f"{output['ending']}: {output['text']!r}"
    for (text, valid), passed in zip(case.documents, answer["verdicts"], strict=True):
        counts["valid" if valid else "invalid"] += 1
        if passed != [valid, valid]:
            yield f"{'blocked valid' if valid else 'passed invalid'} document {text!r}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", help="the grammar_driver program")
    parser.add_argument("--schemas", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    if "KIMI_REFERENCE_DATA" not in os.environ:
        parser.error("KIMI_REFERENCE_DATA must name the folder with data/tokenizer/k3")

    seeds = range(args.first_seed, args.first_seed + args.schemas)
    cases = [case for seed in seeds for case in make_cases(seed)]
    answers = run(args.driver, os.environ["KIMI_REFERENCE_DATA"], cases)
    counts = Counter()
    for case, answer in zip(cases, answers, strict=True):
        for fault in faults(case, answer, counts):
            counts["faults"] += 1
            print(f"{fault}\n  under {json.dumps(case.schema)}")

    share = counts["finished"] / max(counts["outputs"], 1)
    print(
        f"{args.schemas} schemas: {counts['finished']} of {counts['outputs']} outputs finished "
        f"({share:.1%}), {counts['valid']} valid and {counts['invalid']} invalid documents, "
        f"{counts['faults']} faults"
    )
    return 0 if share >= LEAST_FINISHED and counts["valid"] and not counts["faults"] else 1


if __name__ == "__main__":
    sys.exit(main())
