"""kimi quantize."""

import json
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from tool import DEMO, DEMO_PROMPT, ToolTest

REFERENCE = os.environ.get("KIMI_REFERENCE_DATA")


class QuantizeTest(ToolTest):
    def test_the_result_runs_and_has_the_size_of_a_dry_run(self) -> None:
        out = self.folder / "demo.gguf"
        planned = self.output("quantize", DEMO, "--recipe", "native", "--dry-run")
        self.assertRegex(planned, r"routed experts +Q4_0")
        self.output("quantize", DEMO, out, "--recipe", "native")
        self.assertIn(f" {out.stat().st_size} bytes", planned)
        words = ("-p", DEMO_PROMPT, "-n", 4, "--temperature", 0)
        self.assertEqual(self.output("run", out, *words), self.output("run", DEMO, *words))

    def test_listed_tensors_are_a_recipe(self) -> None:
        words = ("quantize", DEMO, "--dry-run", "--tensor-type", "attn_q_a=f16", "--recipe")
        recipe = self.write("recipe", self.output(*words, "q4_k_m", "--list-tensors"))
        named, listed = (json.loads(self.output(*words, r, "--json")) for r in ("q4_k_m", recipe))
        self.assertEqual((named["tensors"], named["bytes"]), (listed["tensors"], listed["bytes"]))

    def test_usage(self) -> None:
        self.assert_fails(2, "--recipe", "quantize", DEMO, "out.gguf")
        self.assert_fails(2, "OUT", "quantize", DEMO, "--recipe", "q8_0")
        self.assert_fails(1, "absent", "quantize", DEMO, "--dry-run", "--recipe", "./absent")

    @unittest.skipUnless(REFERENCE, "KIMI_REFERENCE_DATA is not set")
    def test_smartquant_of_a_whole_k25(self) -> None:
        hollow = self.folder / "hollow"
        script = Path(REFERENCE) / "bin/make-hollow-checkpoint"
        subprocess.run(
            [sys.executable, script, "kimi-k2.5", hollow], check=True, capture_output=True
        )
        words = ("quantize", hollow, self.folder / "out.gguf", "--recipe", "smartquant")
        report = json.loads(self.output(*words, "--dry-run", "--json"))
        self.assertAlmostEqual(report["bytes"] / 2**30, 320, delta=3.2)
        if shutil.disk_usage(self.folder).free < report["bytes"]:
            self.assertIn("is free", report["notes"][-1])
        words += ("--dry-run", "--json", "--text-only", "--target-size", "400GiB")
        self.assertAlmostEqual(json.loads(self.output(*words))["bytes"] / 2**30, 396, delta=4)
