"""Speculative decoding in the tool."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path

from mock_hub import REPO, HubTest
from tool import DEMO, ToolTest, call

DRAFT = DEMO.with_name("draft")
GREEDY = ("--temperature", 0, "--ignore-eos", "--precision", "exact")
ACCEPTANCE = r"([\d.]+) tokens a drafted pass, (\d+) of (\d+) drafts accepted"

# Written for this test, so they are in no corpus.
UNSEEN = [
    "The lighthouse keeper had never seen",
    "On Thursday the parcel arrived, and Mrs. Okafor",
    "Nobody in the village could explain why",
    "When the ferry was delayed, the two sisters",
]


class DraftTest(ToolTest):
    def generate(self, *words: object) -> tuple[str, float, int, int]:
        """The output, the tokens a pass, and the drafts that were accepted and verified."""
        done = call("run", *words)
        self.assertEqual(done.returncode, 0, done.stderr)
        found = re.search(f"(?m)^drafts: {ACCEPTANCE}$", done.stderr.decode())
        assert found, done.stderr
        return done.stdout.decode(), float(found[1]), int(found[2]), int(found[3])

    @unittest.skipUnless("KIMI_REFERENCE_DATA" in os.environ, "KIMI_REFERENCE_DATA is not set")
    def test_greedy_ids_are_the_same_with_any_draft(self) -> None:
        golden = Path(os.environ["KIMI_REFERENCE_DATA"], "golden")
        for model in golden / "cubic/mixed-2p5bit", golden / "k3/cubic":
            run = (model, "-n", 32, *GREEDY, "--tokens")
            prompt = (model / "tokens.txt").read_text(encoding="utf-8")
            # Random weights seldom repeat themselves, so this gives a lookup something to find.
            start = self.output("run", *run, self.write("ids", prompt))
            ids = self.write("ids", f"{prompt} {start} {prompt}")
            want = self.output("run", *run, ids)
            for draft in golden / "dspark/mla", "lookup":
                with self.subTest(model=model.name, draft=draft):
                    got, _, _, drafted = self.generate(
                        *run, ids, "--draft", draft, "--draft-tokens", 7
                    )
                    self.assertEqual(got, want)
                    self.assertGreater(drafted, 0)
                    self.assertEqual(self.output("run", *run, ids, "--draft", draft), want)

    def test_the_demos_draft_yields_one_and_a_half_tokens_a_pass(self) -> None:
        """Greedy text soon repeats itself, which flatters a draft; sampled text does not."""
        for sampling in ("--temperature", 0), ("--seed", 1, "--draft-sampling", "probabilistic"):
            all_passes = 0
            for prompt in UNSEEN:
                run = ("-p", prompt, "-n", 65, "--ignore-eos", "--precision", "exact", *sampling)
                _, rate, accepted, drafted = self.generate(
                    *run, "--draft", "demo", "--draft-tokens", 4
                )
                passes = drafted / 4
                self.assertEqual(f"{rate:.2f}", f"{1 + accepted / passes:.2f}")
                # The prompt gives the first token, and the last may or may not be a draft.
                self.assertIn(passes + accepted, (64, 65))
                all_passes += passes
            self.assertGreaterEqual(64 * len(UNSEEN) / all_passes, 1.5, sampling)

    def test_a_seed_gives_the_same_text_with_greedy_drafts(self) -> None:
        run = ("--seed", 3, "-n", 40, "--precision", "exact", "--ignore-eos")
        text, _, accepted, _ = self.generate(*run, "--draft", DRAFT, "--draft-tokens", 3)
        self.assertEqual(text, self.output("run", *run))
        self.assertGreater(accepted, 0)

    def test_the_flags_reach_the_model(self) -> None:
        flags = ("--draft-tokens", 2, "--draft-sampling", "probabilistic", "--draft-verify")
        flags += ("standard", "--draft-kv-cache", "f32", "--draft-stream", "attn_res")
        self.assertIn(
            b"up to 2 a pass, probabilistic, standard rule, f32 cache, attn_res stream\n",
            call("run", "-n", 0, "--draft", "demo", *flags).stderr,
        )
        self.assertRegex(
            call("run", "-n", 0, "--draft", "lookup").stderr,
            rb"Drafts by lookup: up to \d+ a pass\n",
        )
        self.assertNotIn(b"raft", call("run", "-n", 2).stderr)

    def test_chat_reports_each_reply_by_itself(self) -> None:
        chat, typed = ("chat", "--temperature", 0, "--precision", "exact"), b"Hello!\n/clear\n" * 2
        done = call(*chat, "--draft", "demo", "--draft-tokens", 3, stdin=typed)
        self.assertEqual(done.stdout.decode(), self.output(*chat, stdin=typed))
        first, second = re.findall(rf"; {ACCEPTANCE}\]", done.stderr.decode())
        self.assertEqual(first, second)

    def test_bench_counts_the_timed_passes(self) -> None:
        bench = ("bench", DEMO, "-p", 0, "-n", 24, "--json", "--sessions", 2, "--repetitions", 2)
        result = json.loads(self.output(*bench, "--draft", "demo", "--draft-tokens", 3))
        self.assertGreater(result["decode_tps"], 0)
        self.assertGreater(result["tokens_drafted"], result["tokens_accepted"])
        self.assertGreater(result["tokens_accepted"], 0)
        # Each of the four generations may end with a pass that drafts nothing, or on a draft.
        tokens = result["draft_passes"] + result["tokens_accepted"]
        self.assertAlmostEqual(tokens, 4 * 24, delta=4)
        plain = json.loads(self.output(*bench, "--generate"))
        self.assertGreater(plain["decode_tps"], 0)
        self.assertEqual(
            result.keys() - plain.keys(), {"draft_passes", "tokens_drafted", "tokens_accepted"}
        )

    def test_bench_needs_room_for_a_prompt_and_its_first_token(self) -> None:
        bench = ("bench", DEMO, "-p", 0, "-n", 8, "--draft", "lookup", "--context")
        self.assertIn("\ndrafts   ", self.output(*bench, 10))
        self.assert_fails(1, "10 tokens do not fit", *bench, 9)

    def test_a_plan_counts_the_draft(self) -> None:
        plan = ("plan", DEMO, "--json", "--ram", "8GB", "--vram", 0)
        plain, drafted = (
            json.loads(self.output(*plan, *more)) for more in [(), ("--draft", DRAFT)]
        )
        weights = (DRAFT / "model.safetensors").stat().st_size
        self.assertGreater(drafted["ram_bytes"] - plain["ram_bytes"], 0.9 * weights)

    def test_usage_errors(self) -> None:
        self.assert_fails(2, "empty", "run", "--draft", "")
        self.assert_fails(2, "above 0", "run", "--draft", "demo", "--draft-tokens", 0)
        self.assert_fails(2, "greedy|probabilistic", "chat", "--draft-sampling", "beam")
        self.assert_fails(2, "standard|block", "plan", DEMO, "--draft-verify", "none")
        self.assert_fails(2, "nothing to generate", "bench", DEMO, "-n", 0, "--generate")
        for probe in ("logits", "--tokens"), ("encode-image", "--image"):
            words = (probe[0], DEMO, probe[1], "in", "--out", "out", "--draft", "lookup")
            self.assert_fails(2, "--draft", *words)

    def test_flags_that_would_have_no_effect_are_refused(self) -> None:
        of_a_model = [
            ("--draft-sampling", "probabilistic"),
            ("--draft-kv-cache", "bf16"),
            ("--draft-stream", "prefix"),
        ]
        for flags in [("--draft-tokens", 2), ("--draft-verify", "block"), *of_a_model]:
            self.assert_fails(1, "draft", "run", *flags)
        for flags in of_a_model:
            self.assert_fails(1, "lookup", "run", "--draft", "lookup", *flags)
        self.assert_fails(1, "32", "run", "--draft", "lookup", "--draft-tokens", 32)

    def test_a_draft_that_does_not_fit_is_refused_with_the_reason(self) -> None:
        self.assert_fails(1, str(self.folder / "none"), "run", "--draft", self.folder / "none")
        self.assert_fails(1, "draft", "run", "--draft", DEMO)
        config = json.loads((DRAFT / "config.json").read_text(encoding="utf-8"))
        shutil.copy(DRAFT / "model.safetensors", self.folder)
        taps = [*config["target_layer_ids"][:-1], 77]
        for reason, change in [
            ("4242", {"vocab_size": 4242, "draft_vocab_size": 4242}),
            ("77", {"target_layer_ids": taps}),
            ("markov_head_type", {"markov_head_type": "rnn"}),
        ]:
            self.write("config.json", json.dumps(config | change))
            self.assert_fails(1, reason, "run", "--draft", self.folder)
            self.assert_fails(1, reason, "plan", DEMO, "--draft", self.folder)


class PulledDraftTest(HubTest):
    def test_a_draft_is_pulled_and_named_as_a_model_is(self) -> None:
        self.hub.files = {path.name: path.read_bytes() for path in DRAFT.iterdir()}
        run = ("run", "-n", 8, "--draft", REPO, "--draft-tokens", 2, *GREEDY)
        self.assert_fails(1, f"kimi pull {REPO}", *run)
        self.output("pull", REPO)
        self.assertEqual(self.pulled(), self.hub.files)
        self.assertRegex(call(*run).stderr.decode(), f"(?s)Drafts by Kimi-Tiny: .*{ACCEPTANCE}")


if __name__ == "__main__":
    unittest.main()
