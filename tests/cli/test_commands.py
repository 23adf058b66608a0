"""The command line as a whole, and every command but run."""

import json
import math
import os
import signal
import subprocess

from tool import DEMO, DEMO_CONFIG, ToolTest, call, command, read_npy


class CommandLineTest(ToolTest):
    def test_help_lists_probing_commands_apart(self) -> None:
        self.assertRegex(self.output("--help"), r"(?s)run.*bench.*Probing commands.*logits")
        self.assertIn("--top-p", self.output("run", "--help"))
        self.assertRegex(self.output("--version"), r"^kimi \d+\.\d+\.\d+\n$")

    def test_usage_errors_exit_with_2(self) -> None:
        self.assert_fails(2, "name a command")
        self.assert_fails(2, "frobnicate", "frobnicate")
        self.assert_fails(2, "--frobnicate", "run", "--frobnicate")
        self.assert_fails(2, "MODEL", "inspect")
        self.assert_fails(2, "--max-tokens", "run", "-n", -1)
        self.assert_fails(2, "--max-tokens", "run", "-n", 1, "-n", 2)
        self.assert_fails(2, "'warm'", "run", "--temperature", "warm")
        self.assert_fails(2, "auto|cpu|cuda|reference", "run", "--device", "tpu")
        self.assert_fails(2, "ID=BIAS", "run", "--logit-bias", 5)
        self.assert_fails(2, "empty", "run", "-p", "")
        self.assert_fails(2, "not both", "run", "-p", "a", "--tokens", "ids")
        self.assert_fails(2, "--tokens", "run", "--tokens", "ids", "--parse-control-tokens")
        self.assert_fails(2, "--jsonl", "tokenize", DEMO, "--jsonl", "--decode")
        self.assert_fails(2, "--sessions", "bench", DEMO, "--sessions", 0)
        self.assert_fails(2, "nothing to measure", "bench", DEMO, "-p", 0, "-n", 0)

    def test_other_errors_exit_with_1(self) -> None:
        missing = self.folder / "missing"
        self.assert_fails(1, str(missing), "inspect", missing)
        self.assert_fails(1, str(missing), "run", missing, "-p", "a")
        self.assert_fails(1, str(missing), "run", "--tokens", missing)
        self.assert_fails(1, "'2x'", "run", "--tokens", self.write("ids", "1 2x"))
        self.assert_fails(1, "8 or 16 bits, not 4", "run", "--dense-bits", 4)
        self.assert_fails(1, "no token ids", "run", "--tokens", self.write("ids", " \n"))
        self.assert_fails(1, "999999", "run", "--tokens", self.write("ids", "1 999999"))
        self.assert_fails(1, "--top-p is 2", "run", "--top-p", 2)

    def test_a_bad_request_is_refused_before_loading(self) -> None:
        cuda = ("--device", "cuda")  # Loading would fail with another message.
        ids = self.write("ids", "\ufeff1 2 3 999999")
        out = ("--out", self.folder / "out.npy")
        self.assert_fails(1, "at index 3", "logits", DEMO, "--tokens", ids, *out, *cuda)
        self.assert_fails(1, "--stop-token", "run", "--stop-token", 999999, *cuda)
        self.assert_fails(1, "--logit-bias", "run", "--logit-bias", "999999=1", *cuda)
        self.assert_fails(1, "--tokenizer", "run", "--tokenizer", self.folder, *cuda)
        self.assert_fails(1, "--context", "run", "--context", 2, *cuda)
        self.assert_fails(1, "--yarn-factor", "bench", DEMO, "-p", 999999, *cuda)

    def test_a_misspelled_flag_is_named_before_a_missing_one(self) -> None:
        self.assert_fails(2, "--ouput im.gguf", "imatrix", DEMO, "--ouput", "im.gguf")

    def test_the_librarys_messages_name_flags_but_paths_stay(self) -> None:
        self.assert_fails(1, "--step-tokens is", "run", "--step-tokens", 10**9)
        self.assert_fails(1, "kimi: step_tokens: ", "run", "step_tokens", "-p", "It")

    def test_model_flags_reach_the_model(self) -> None:
        flags = ("--isa", "generic", "--threads", 3, "--precision", "exact", "--kv-cache", "bf16")
        setup = call("run", "-n", 0, *flags).stderr
        self.assertIn(b"cpu (generic), 3 threads, exact precision, bf16 cache", setup)
        self.assertIn(b"device: reference", call("run", "-n", 0, "--device", "reference").stderr)

    def test_without_a_gpu_auto_says_why_and_cuda_fails(self) -> None:
        refusal = call("run", "--device", "cuda")
        self.assertEqual(refusal.returncode, 1)
        self.assertRegex(refusal.stderr, rb"NVIDIA driver|CUDA backend")
        reason = b"No GPU is used: " + refusal.stderr.removeprefix(b"kimi: ").strip()
        self.assertIn(reason, call("run", "-n", 0).stderr)
        self.assertIn(reason, call("bench", DEMO, "-p", 1, "-n", 0).stdout)
        self.assertNotIn(b"GPU", call("run", "-n", 0, "--device", "cpu").stderr)

    def test_contradictory_device_flags_are_refused(self) -> None:
        self.assert_fails(1, "instruction set", "run", "--device", "cuda", "--isa", "generic")
        self.assert_fails(1, "GPU 0", "run", "--device", "cpu", "--gpu", 0)


def has_unnamed_files(folder: os.PathLike[str]) -> bool:
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


class LogitsTest(ToolTest):
    def logits(self, *flags: object) -> list[float]:
        ids, out = self.write("ids", "300 301\n302\t303 304\n"), self.folder / "out.npy"
        self.output("logits", DEMO, "--tokens", ids, "--out", out, "--precision", "exact", *flags)
        shape = (5, DEMO_CONFIG["vocab_size"])
        fields = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".encode()
        self.assertEqual(out.read_bytes()[:128], b"\x93NUMPY\1\0v\0" + fields.ljust(117) + b"\n")
        self.assertEqual(out.stat().st_size, 128 + 4 * math.prod(shape))
        return read_npy(out)[1].tolist()

    def test_chunks_and_steps_do_not_matter_but_yarn_does(self) -> None:
        whole = self.logits()
        tolerance = 1e-4 * math.hypot(*whole)
        for flags in ("--chunk", 1), ("--chunk", 3), ("--step-tokens", 2):
            self.assertLess(math.dist(self.logits(*flags), whole), tolerance)
        self.assertGreater(math.dist(self.logits("--yarn-factor", 7), whole), tolerance)

    def test_a_failure_leaves_the_old_file_and_no_other(self) -> None:
        self.logits()
        ids, out = self.write("ids", "1 2 3"), self.folder / "out.npy"
        old = out.read_bytes()
        words = command("logits", DEMO, "--tokens", ids, "--out", out)
        # Past the limit on a file's size, a write fails if the signal is ignored, and else kills.
        for trap, status in ("trap '' XFSZ", 1), (":", -signal.SIGXFSZ):
            script = f'{trap}; ulimit -c 0; ulimit -f 1; exec "$@"'
            done = subprocess.run(["sh", "-c", script, "sh", *words], capture_output=True)
            self.assertEqual(done.returncode, status, done.stderr)
            self.assertEqual(out.read_bytes(), old)
            if status > 0 or has_unnamed_files(self.folder):
                self.assertEqual(set(self.folder.iterdir()), {ids, out})
        subprocess.run(words, capture_output=True, check=True)
        self.assertEqual(read_npy(out)[0][0], 3)
        nowhere = self.folder / "missing/out.npy"
        self.assert_fails(1, str(nowhere), "logits", DEMO, "--tokens", ids, "--out", nowhere)

    def test_only_an_npy_file_is_replaced(self) -> None:
        ids = self.write("ids", "1 2 3")
        self.assert_fails(1, "is no .npy file", "logits", DEMO, "--tokens", ids, "--out", ids)
        self.assert_fails(1, "is no .npy file", "encode-image", DEMO, "--image", ids, "--out", ids)
        self.assertEqual(ids.read_text(), "1 2 3")

    def test_writes_to_a_pipe(self) -> None:
        done = call("logits", DEMO, "--tokens", self.write("ids", "1"), "--out", "/dev/fd/1")
        self.assertEqual(len(done.stdout), 128 + 4 * DEMO_CONFIG["vocab_size"])


class TokenizeTest(ToolTest):
    def test_round_trip(self) -> None:
        text = "Naïve 中文 <|im_end|>\n"
        ids = self.output("tokenize", DEMO, stdin=text.encode())
        self.assertEqual(self.output("tokenize", DEMO, "--decode", stdin=ids.encode()), text)

    def test_pieces(self) -> None:
        words = ("tokenize", DEMO, "--pieces", "--parse-control-tokens", "-p", "\U0010ffff\n[EOS]")
        pieces = [line.split()[1] for line in self.output(*words).splitlines()]
        self.assertEqual((pieces[0], *pieces[-2:]), (r'"\xF4"', r'"\n"', '"[EOS]"'))

    def test_jsonl_answers_every_line(self) -> None:
        bad = [b"", b"{", b"[1]", b'{"text": 1}', b'{"text": "\\ud800"}', b'{"text": "\xff"}']
        lines = [b'{"text": "[EOS] a", "unknown": 1}', *bad, b'{"text": ""}']
        reply = self.output("tokenize", DEMO, "--jsonl", stdin=b"\n".join(lines))
        first, *errors, last = map(json.loads, reply.splitlines())
        plain = self.output("tokenize", DEMO, "-p", "[EOS] a")
        self.assertEqual(first, {"ids": list(map(int, plain.split()))})
        self.assertEqual([list(answer) for answer in errors], [["error"]] * len(bad))
        self.assertRegex(errors[1]["error"], "^this is not JSON: parse error")
        self.assertEqual(last, {"ids": []})

    def test_jsonl_does_not_quote_a_long_bad_line(self) -> None:
        line = ('{"text": "' + "é" * 100_000).encode()
        error = json.loads(self.output("tokenize", DEMO, "--jsonl", stdin=line))["error"]
        self.assertIn("missing closing quote", error)
        self.assertLess(len(error), 300)


class BenchTest(ToolTest):
    def test_json(self) -> None:
        flags = ("-p", 8, "-n", 3, "--depth", 4, "--sessions", 2, "--repetitions", 2)
        result = json.loads(self.output("bench", DEMO, "--json", *flags))
        self.assertEqual(list(result), ["prefill_tps", "decode_tps", "load_s", "peak_rss_bytes"])
        self.assertTrue(all(value > 0 for value in result.values()), result)

    def test_a_repeated_prompt(self) -> None:
        flags = ("--repeat-prompt", "--sessions", 3, "--running-sessions", 2, "-n", 0)
        result = json.loads(self.output("bench", DEMO, "--json", "-p", 8, *flags))
        self.assertGreater(result["repeat_s"], 0)
        self.assert_fails(2, "no prompt", "bench", DEMO, "--repeat-prompt", "-p", 0)

    def test_a_count_of_0_skips_its_phase(self) -> None:
        result = json.loads(self.output("bench", DEMO, "--json", "-p", 0, "-n", 1))
        self.assertIsNone(result["prefill_tps"])
        self.assertRegex(self.output("bench", DEMO, "-p", 1, "-n", 0), r"prefill .*\nmemory ")

    def test_refuses_more_than_the_context(self) -> None:
        self.assert_fails(1, "65 tokens", "bench", DEMO, "-p", 33, "--depth", 32, "--context", 64)


class InspectTest(ToolTest):
    def test_counts_what_the_files_hold(self) -> None:
        tensors = size = 0
        for path in DEMO.glob("*.safetensors"):
            data = path.read_bytes()
            start = 8 + int.from_bytes(data[:8], "little")
            tensors += len(json.loads(data[8:start]).keys() - {"__metadata__"})
            size += len(data) - start
        report = json.loads(self.output("inspect", DEMO, "--json"))
        self.assertEqual((report["tensors"], report["bytes"]), (tensors, size))
        self.assertIs(report["has_tokenizer"], True)
        self.assertRegex(self.output("inspect", DEMO), rf"(?s){tensors} tensors.*experts +INT4")

    def test_shows_the_format_of_each_part(self) -> None:
        report = json.loads(self.output("inspect", DEMO, "--json"))
        (experts,) = (group for group in report["weights"] if group["part"] == "routed experts")
        self.assertEqual(
            (experts["encoding"], experts["scales"], experts["bits_per_weight"]),
            ("INT4", "BF16 per 32", 4.5),
        )
        self.assertRegex(self.output("inspect", DEMO), r"experts +INT4 +BF16 per 32 .* 4\.50\n")
