"""What from_pretrained() does with no hub. tests/cli/check_huggingface_hub.py has the rest."""

import sys
from unittest import mock

import support

import kimi
from kimi._hub import choose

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

    def test_arguments_are_checked_before_the_package_is_needed(self):
        with mock.patch.dict(sys.modules, huggingface_hub=None):
            with self.assertRaisesRegex(TypeError, "contxt"):
                kimi.Model.from_pretrained("a/b", contxt=64)
            with self.assertRaisesRegex(TypeError, "filename must be a str"):
                kimi.Model.from_pretrained("a/b", filename=["x"])
            with self.assertRaisesRegex(ImportError, r"huggingface_hub.*\[hub\]"):
                kimi.Model.from_pretrained("a/b", context=64)
