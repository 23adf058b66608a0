"""kimi perplexity, and the reading of a corpus."""

import json
import os
import shutil
from unittest import mock

from tool import DEMO, ToolTest

TEXT = "It was a fine morning, and she walked to the pump-room with her sister.\n" * 4
SHORT = ("--chunk-tokens", 16)


class PerplexityTest(ToolTest):
    def setUp(self):
        super().setUp()
        self.text = self.write("text", TEXT)
        self.saved = self.folder / "base.logits"

    def report(self, *words):
        return json.loads(self.output("perplexity", DEMO, *words, "--json"))

    def test_a_text_gives_the_ids_of_its_bytes(self):
        def ids_of(text, *flags):
            ids = self.output("tokenize", DEMO, *flags, stdin=text.encode())
            return self.report("--tokens", self.write("ids", ids), *SHORT)

        plain = self.report("--text", self.text, *SHORT)
        self.assertEqual(plain, ids_of(TEXT[:-1]))
        self.assertEqual((plain["scored_tokens"], plain["base"]), (7 * plain["chunks"], None))
        self.assertEqual(plain, self.report("--text", self.write("bom", "\ufeff" + TEXT), *SHORT))
        odd = "a\\n<|im_end|> b\r\n" * 9 + "."
        for flags in ((), ("--parse-control-tokens",)):
            found = self.report("--text", self.write("odd", odd), *SHORT, *flags)
            self.assertEqual(found, ids_of(odd, *flags))

    def test_only_the_chunks_that_are_wanted_are_encoded(self):
        whole = self.report("--text", self.text, *SHORT, "--chunks", 2)
        self.text.write_bytes(TEXT.encode() * 9 + b"\xff")
        self.assertEqual(self.report("--text", self.text, *SHORT, "--chunks", 2), whole)
        self.assert_fails(1, "not UTF-8 at byte 2592", "perplexity", DEMO, "--text", self.text)

    def test_a_base_is_a_model_or_a_file(self):
        scratch = self.folder / "scratch"
        scratch.mkdir()
        with mock.patch.dict(os.environ, TMPDIR=str(scratch)):
            direct = self.report("--text", self.text, *SHORT, "--against", DEMO)
        self.assertEqual(list(scratch.iterdir()), [])
        self.assertLess(direct["base"]["kl_divergence"]["max"], 1e-6)
        self.assertEqual(direct["base"]["top_token_agreement"]["value"], 1)
        self.assertEqual(direct["base"]["perplexity"], direct["perplexity"])

        self.report("--text", self.text, *SHORT, "--against", DEMO, "--save-base", self.saved)
        self.assertEqual(self.report("--against", self.saved), direct)
        self.assertEqual(self.report("--against", self.saved, "--text", self.text), direct)
        rounded = self.report("--against", self.saved, "--chunks", 2, "--dense-bits", 8)
        self.assertEqual(rounded["chunks"], 2)
        self.assertTrue(1e-5 < rounded["base"]["kl_divergence"]["mean"]["value"] < 1e-2, rounded)
        text = self.output("perplexity", DEMO, "--against", self.saved)
        self.assertRegex(text, rf"Perplexity +{direct['perplexity']['value']:.4f} \+/- ")
        self.assertRegex(text, r"Same top token +100.00%")

    def test_refusals(self):
        self.report("--text", self.text, *SHORT, "--save-base", self.saved)
        text, saved = ("--text", self.text, *SHORT), ("--against", self.saved)
        for status, message, *words in (
            (2, "--text or --tokens is required"),
            (2, "--text or --tokens is required", "--against", DEMO),
            (2, "does not go with --tokens", *text, "--tokens", self.text),
            (2, "needs --text", *saved, "--parse-control-tokens"),
            (2, "at least 3", "--text", self.text, "--chunk-tokens", 2),
            (2, "saved already", *saved, "--save-base", self.folder / "other"),
            (1, "has 0 tokens", "--text", self.write("empty", "")),
            (1, "lower --chunk-tokens", "--text", self.text),
            (1, "context of 8", *text, "--context", 8),
            (1, "of the memory limit", *text, "--memory-limit", "1MiB"),
            (1, "not replaced", *text, "--save-base", self.text),
            (1, "nor a model", *text, "--against", self.text),
            (1, "chunks of 16 tokens, not 512", *saved, "--chunk-tokens", 512),
            (1, "chunks, not 99", *saved, "--chunks", 99),
            (1, "another text", *saved, "--text", self.write("another", TEXT.lower())),
        ):
            self.assert_fails(status, message, "perplexity", DEMO, *words)
        self.assertEqual(self.text.read_text(), TEXT)

    def test_the_same_ids_must_spell_the_same_text(self):
        other = self.folder / "other"
        shutil.copytree(DEMO, other)
        ranks = other / "tiktoken.model"
        lines = [line.split() for line in ranks.read_text().splitlines()]
        dot, comma = (next(line for line in lines if line[0] == b) for b in ("Lg==", "LA=="))
        dot[0], comma[0] = comma[0], dot[0]
        ranks.write_text("".join(" ".join(line) + "\n" for line in lines))
        self.report("--text", self.text, *SHORT, "--save-base", self.saved)
        self.assert_fails(1, "another vocabulary", "perplexity", other, "--against", self.saved)
        text = ("--text", self.text, *SHORT)
        self.assert_fails(
            1, "different vocabularies", "perplexity", DEMO, *text, "--against", other
        )
