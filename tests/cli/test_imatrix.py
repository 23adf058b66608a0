"""kimi imatrix."""

import json
import signal
import struct
import subprocess

from imatrix_files import read_tensors
from tool import DEMO, DEMO_PROMPT, ToolTest, call, command


class ImatrixTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.out = self.folder / "out.gguf"
        self.text = self.write("text", f"{DEMO_PROMPT} " * 100)
        self.words = ("imatrix", DEMO, "--text", self.text, "--chunk-tokens", 8, "--out", self.out)

    def test_reports_the_experts_that_a_short_text_misses(self) -> None:
        said = self.output(*self.words, "--chunks", 1)
        self.assertRegex(said, r"layer 1: \d+ never reached \(\d")
        self.assertRegex(said, r"Wrote .*out.gguf: \d+ entries, from 1 chunk\.")
        report = json.loads(self.output(*self.words, "--chunks", 1, "--json"))
        tensors = read_tensors(self.out)
        self.assertEqual(tensors["output.weight.counts"], [8])
        self.assertEqual(report["entries"], len(tensors) // 2)
        counts = tensors["blk.1.ffn_up_exps.weight.counts"]
        unreached = [expert for expert, count in enumerate(counts) if count == 0]
        self.assertEqual(report["layers"][0]["unreached"], unreached)

    def test_a_run_goes_on_after_ctrl_c_and_after_a_kill(self) -> None:
        words = (*self.words, "--step-tokens", 8, "--threads", 1)
        self.output(*words)
        want = self.out.read_bytes()
        state = self.folder / "out.gguf.partial"
        for stop in (signal.SIGINT, signal.SIGKILL):
            self.out.unlink()
            with subprocess.Popen(
                command(*words, "--save-every", 0), stdout=subprocess.PIPE, stderr=subprocess.PIPE
            ) as process:
                while not state.exists() and process.poll() is None:
                    pass
                process.send_signal(stop)
                said = process.communicate()[1]
            if not self.out.exists():  # Unless it was faster than the signal.
                self.assertEqual(b"The work is saved in" in said, stop == signal.SIGINT, said)
                done = call(*words)
                self.assertEqual(done.returncode, 0, done.stderr)
            self.assertEqual(self.out.read_bytes(), want)

    def test_converts_and_merges_without_a_model(self) -> None:
        legacy = self.folder / "old.dat"
        legacy.write_bytes(struct.pack("<ii1sii2f", 1, 1, b"w", 2, 2, 1, 3))
        self.output("imatrix", "--merge", legacy, "--out", self.out)
        self.assertEqual(read_tensors(self.out), {"w.in_sum2": [512, 1536], "w.counts": [1024]})
        both = self.folder / "both.gguf"
        self.output("imatrix", "--merge", legacy, "--merge", self.out, "--out", both)
        self.assertEqual(read_tensors(both)["w.counts"], [2048])

    def test_refusals(self) -> None:
        out = ("--out", self.out)
        self.assert_fails(2, "a MODEL or --merge is required", "imatrix", *out)
        self.assert_fails(2, "--text or --tokens is required", "imatrix", DEMO, *out)
        merge = ("imatrix", "--merge", self.text, *out)
        self.assert_fails(2, "--threads needs a MODEL", *merge, "--threads", 1)
        self.assert_fails(1, "not an importance matrix", *merge)
        self.assert_fails(2, "--draft", *self.words, "--draft", "lookup")
        self.assert_fails(1, "not an importance matrix", *self.words[:-1], self.text)
        self.assertFalse(self.out.exists())
