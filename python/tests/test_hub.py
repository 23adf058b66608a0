"""What from_pretrained() does with no hub. tests/cli/check_huggingface_hub.py has the rest."""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import support

import kimi
from kimi._hub import choose, find_cached

GGUFS = [
    "README.md",
    "imatrix_unsloth.gguf",
    "mmproj-BF16.gguf",
    "mmproj-F16.gguf",
    "K2-Q8_0.gguf",
    "Q4_0/K2-Q4_0-00002-of-00002.gguf",
    "Q4_0/K2-Q4_0-00001-of-00002.gguf",
]


class HubTest(support.TestCase):
    def test_a_gguf_brings_its_splits_and_one_projector(self):
        first, second = GGUFS[-1], GGUFS[-2]
        for pattern in "*Q4_0*", second:
            self.assertEqual(
                choose("a/b", GGUFS, pattern), (first, [first, second, "mmproj-F16.gguf"])
            )
        self.assertEqual(choose("a/b", GGUFS[:5], None)[0], "K2-Q8_0.gguf")

    def test_safetensors_bring_the_root_without_other_weights(self):
        needed = ["config.json", "model.safetensors"]
        others = ["figures/logo.png", "pytorch_model.bin", "K2-Q8_0.gguf"]
        for pattern in None, "model.safetensors":
            self.assertEqual(choose("a/b", needed + others, pattern), ("", needed))

    def test_no_model_or_several_is_an_error(self):
        with self.assertRaisesRegex(kimi.InvalidArgumentError, "K2-Q8_0, Q4_0/K2-Q4_0$"):
            choose("a/b", GGUFS, None)
        with self.assertRaisesRegex(kimi.NotFoundError, r"'\*Q2\*'; it has K2-Q8_0.gguf"):
            choose("a/b", GGUFS, "*Q2*")

    def snapshots(self, *contents):
        """From the oldest to the latest. Each file's text is an index of two shards."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        snapshots = [Path(folder.name, str(9 - age)) for age in range(len(contents))]
        for time, (snapshot, names) in enumerate(zip(snapshots, contents, strict=True)):
            for name in names:
                (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
                (snapshot / name).write_text('{"a": "1.safetensors", "b": "2.safetensors"}')
            os.utime(snapshot, (time, time))
        return snapshots

    def test_the_cache_gives_the_latest_gguf_that_is_whole(self):
        first = GGUFS[-1]
        _, whole, partial, other = self.snapshots(GGUFS, GGUFS, [first], ["K2-BF16.gguf"])
        for current in partial, other:
            self.assertEqual(find_cached("a/b", current, "*Q4_0*", exact=False), whole / first)
        self.assertEqual(find_cached("a/b", partial, "*Q4_0*", exact=True), partial / first)
        for pattern, exact in ("*Q4_0*", True), ("*Q2*", False):
            with self.assertRaisesRegex(kimi.NotFoundError, "it has K2-BF16.gguf$"):
                find_cached("a/b", other, pattern, exact=exact)

    def test_safetensors_are_whole_with_their_config_and_tokenizer(self):
        names = {"config.json", "tiktoken.model", "tokenizer_config.json", "2.safetensors"}
        names |= {"model.safetensors.index.json", "1.safetensors"}
        for absent in "2.safetensors", "config.json", "tiktoken.model":
            whole, current = self.snapshots(names, names - {absent})
            self.assertEqual(find_cached("a/b", current, None, exact=False), whole)
            (whole / absent).unlink()
            self.assertEqual(find_cached("a/b", current, None, exact=False), current)

    def test_arguments_are_checked_before_the_package_is_needed(self):
        with mock.patch.dict(sys.modules, huggingface_hub=None):
            with self.assertRaisesRegex(TypeError, "contxt"):
                kimi.Model.from_pretrained("a/b", contxt=64)
            with self.assertRaisesRegex(TypeError, "filename must be a str"):
                kimi.Model.from_pretrained("a/b", filename=["x"])
            with self.assertRaisesRegex(ImportError, r"huggingface_hub.*\[hub\]"):
                kimi.Model.from_pretrained("a/b", context=64)
