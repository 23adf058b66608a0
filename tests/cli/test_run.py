"""kimi run, and the example programs that do the same."""

import json
import math
import os
import shutil
import signal
import subprocess

from tool import DEMO, DEMO_CONFIG, DEMO_PROMPT, ToolTest, call, command

GREEDY = ("--temperature", 0, "--ignore-eos", "-n", 12)


class RunTest(ToolTest):
    def generated_ids(self, *flags: object) -> list[str]:
        prompt = self.write("prompt", self.output("tokenize", DEMO, "-p", DEMO_PROMPT))
        return self.output("run", "--tokens", prompt, *flags).split()

    def test_text_is_exactly_that_of_the_generated_ids(self) -> None:
        ids = self.generated_ids(*GREEDY)
        self.assertEqual(len(ids), 12)
        text = self.output("tokenize", DEMO, "--decode", "-p", " ".join(ids))
        self.assertEqual(self.output("run", DEMO, "-p", DEMO_PROMPT, *GREEDY), text)
        self.assertEqual(self.output("run", *GREEDY), text)

    def test_ids_need_no_tokenizer_and_text_can_borrow_one(self) -> None:
        bare = self.folder / "bare"
        shutil.copytree(DEMO, bare, ignore=shutil.ignore_patterns("tiktoken.model"))
        self.assertEqual(self.generated_ids(bare, *GREEDY), self.generated_ids(*GREEDY))
        self.assert_fails(1, "tokenizer", "run", bare, "-p", DEMO_PROMPT)
        self.assert_fails(2, "--prompt or --tokens", "run", bare)
        borrowed = self.output("run", bare, "-p", DEMO_PROMPT, "--tokenizer", DEMO, *GREEDY)
        self.assertEqual(borrowed, self.output("run", *GREEDY))

    def test_stops(self) -> None:
        text = self.output("run", *GREEDY)
        stop = text[text.rindex(" ") :]
        stopped = self.output("run", "--stop", "[never]", "--stop", stop, *GREEDY)
        self.assertEqual(stopped, text[: text.index(stop)])

        ids = self.generated_ids(*GREEDY)
        up_to_stop = ids[: ids.index(ids[5]) + 1]
        self.assertEqual(self.generated_ids("--stop-token", ids[5], *GREEDY), up_to_stop)
        self.assertEqual(self.output("run", "-n", 0), "")
        self.assertIn(b"context is full", call("run", "--context", 32, "--ignore-eos").stderr)

    def test_ignore_eos(self) -> None:
        eos = self.output("tokenize", DEMO, "-p", "[EOS]", "--parse-control-tokens").strip()
        force = ("--logit-bias", f"{eos}=1000", "-n", 3)
        self.assertEqual(self.generated_ids(*force), [eos])
        self.assertEqual(self.generated_ids(*force, "--ignore-eos"), [eos] * 3)

    def test_sampler_flags_take_effect(self) -> None:
        hot = ("--temperature", 3, "--ignore-eos", "-n", 12)
        greedy = self.generated_ids(*GREEDY)
        seeded = self.generated_ids(*hot, "--seed", 0)
        self.assertEqual(self.generated_ids(*hot, "--seed", 0), seeded)
        self.assertNotEqual(self.generated_ids(*hot, "--seed", 1), seeded)
        for narrow in ("--top-k", 1), ("--top-p", 1e-9), ("--min-p", 1):
            self.assertEqual(self.generated_ids(*hot, *narrow), greedy)
        self.assertNotIn(
            greedy[0], self.generated_ids("--logit-bias", f"{greedy[0]}=-inf", *GREEDY)
        )

        # A large reward makes the prompt's tokens win; a window of one leaves only its last.
        prompt = self.output("tokenize", DEMO, "-p", DEMO_PROMPT).split()
        for reward in "--presence-penalty", "--frequency-penalty":
            ids = self.generated_ids(reward, -1000, "--penalty-window", 1, *GREEDY)
            self.assertEqual(ids, prompt[-1:] * 12)
        self.assertLessEqual(
            set(self.generated_ids("--repetition-penalty", 1e-6, *GREEDY)), set(prompt)
        )

    def test_logprobs(self) -> None:
        every = DEMO_CONFIG["vocab_size"]
        lines = self.output("run", "--logprobs", "--top-logprobs", every, *GREEDY).splitlines()
        events = [json.loads(line) for line in lines]
        self.assertEqual("".join(event["text"] for event in events), self.output("run", *GREEDY))
        for event in events:
            top = event["top_logprobs"]
            self.assertEqual(top[0], {"id": event["id"], "logprob": event["logprob"]})
            self.assertAlmostEqual(sum(math.exp(entry["logprob"]) for entry in top), 1, places=4)

    def test_control_tokens_are_text_unless_asked_for(self) -> None:
        words = ("run", "-p", "<|im_end|>", "-n", 0)
        self.assertIn(b"prompt: 1 token,", call(*words, "--parse-control-tokens").stderr)
        self.assertRegex(call(*words).stderr, rb"prompt: \d+ tokens,")

    def test_only_a_terminal_gets_the_progress_bar_and_the_prompt(self) -> None:
        piped = call("run", "-n", 1).stderr
        reader, terminal = self.open_terminal()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, terminal)
        subprocess.run(command("run", "-n", 1), stdout=terminal, stderr=terminal, check=True)
        shown = b""
        while b"output: 1 token" not in shown:
            shown += os.read(reader, 4096)
        for text in b"Loading [", DEMO_PROMPT.encode():
            self.assertIn(text, shown)
            self.assertNotIn(text, piped)
        self.assertIn(b"tokens/s", piped)

    def test_ctrl_c_cancels(self) -> None:
        # The output overfills the pipe, so the run cannot end before the signal is sent.
        words = command("run", "--ignore-eos", "--logprobs", "--top-logprobs", 1000)
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdout is not None
            os.read(process.stdout.fileno(), 1)
            process.send_signal(signal.SIGINT)
            _, remarks = process.communicate()
        self.assertEqual(process.returncode, 130)
        self.assertRegex(remarks, rb"output: \d+ token.*\nkimi: interrupted\n$")

    def test_example_programs(self) -> None:
        for program in "generate_c", "generate_cpp":
            self.assertTrue(self.output(DEMO, DEMO_PROMPT, program=program).endswith("\n"))
            failed = call(self.folder / "missing", "text", program=program)
            self.assertEqual(failed.returncode, 1)
            self.assertIn(b"missing", failed.stderr)

    def test_the_batching_example_shares_its_steps(self) -> None:
        for program in "batch_c", "batch_cpp":
            text = self.output(DEMO, "It was", DEMO_PROMPT, "The", "She said", program=program)
            self.assertIn(DEMO_PROMPT, text)
            self.assertIn(int(text.split()[-2]), range(1, 41))

    def test_the_saving_example_evaluates_nothing_twice(self) -> None:
        words = (DEMO, self.folder / "session", DEMO_PROMPT)
        first, second = (self.output(*words, program="fork_and_save_cpp") for _ in range(2))
        self.assertRegex(first, r"^evaluated (\d+) of \1 ")
        self.assertRegex(second, r"^evaluated 0 of ")
        self.assertEqual(first.splitlines()[1:], second.splitlines()[1:])

    def test_a_prompt_cache_is_reused_and_a_foreign_file_is_left_alone(self) -> None:
        cache = self.folder / "cache"
        words = ("run", "-n", 20, "--seed", 1, "--prompt-cache", cache, "--tokens")
        first, second = (call(*words, self.write("ids", "300 301 302")) for _ in range(2))
        self.assertEqual((first.returncode, first.stdout), (0, second.stdout))
        self.assertNotIn(b"reused", first.stderr)
        self.assertIn(b"reused: 3 of", second.stderr)
        self.assertIn(b"reused: 2 of", call(*words, self.write("ids", "300 301 5 6")).stderr)

        self.assert_fails(1, "--kv-cache bf16", "run", "--kv-cache", "f32", "--prompt-cache", cache)
        self.assert_fails(1, "missing", "run", "--prompt-cache", self.folder / "missing/cache")
        self.assert_fails(1, "not a saved session", "run", "--prompt-cache", self.folder / "ids")
        self.assertEqual((self.folder / "ids").read_text(), "300 301 5 6")
