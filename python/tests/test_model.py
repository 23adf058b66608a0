"""Opening a model, its callbacks, its tokenizer, and the exceptions."""

import inspect
import logging
import os
import pickle
import shutil

import support
from support import DEMO, PROMPT, demo, open_demo

import kimi


class ModelTest(support.TestCase):
    def test_options_arrive(self):
        options = {
            "precision": "exact",
            "kv_cache": "bf16",
            "instruction_set": "generic",
            "threads": 1,
            "context": 256,
            "cache_tokens": 512,
            "step_tokens": 32,
            "running_sessions": 3,
        }
        info = open_demo(**options).info
        self.assertEqual({name: getattr(info, name) for name in options}, options)
        self.assertEqual((info.device, info.gpu, info.vocab_size), ("cpu", None, 3072))
        self.assertIn(demo().tokenizer.find_control_token("<|im_end|>"), info.stop_tokens)
        self.assertEqual(open_demo(dense_bits=8).info.dense_bits, 8)

    def test_each_yarn_option_changes_the_logits(self):
        plain = support.started(open_demo()).logits()
        for name, value in {
            "factor": 2,
            "original_context": 16,
            "beta_fast": 4,
            "beta_slow": 8,
        }.items():
            changed = support.started(open_demo(**{f"yarn_{name}": value})).logits()
            self.assertNotEqual(changed, plain, name)

    def test_no_memory_for_checkpoints_turns_them_off(self):
        self.assertGreater(demo().info.checkpoints, 0)
        self.assertEqual(open_demo(checkpoint_bytes=0).info.checkpoints, 0)

    def test_prefix_reuse(self):
        for reuse in (True, False):
            model = open_demo(reuse_prefixes=reuse)
            support.started(model).close()
            self.assertEqual(support.started(model).counters().tokens_reused > 0, reuse)
            model.clear_cache()
            self.assertEqual(model.counters().pages_cached, 0)

    def test_bad_options_are_named(self):
        for name, value, error in [
            ("device", "gpu", ValueError),
            ("threads", 0, ValueError),
            ("threads", -1, ValueError),
            ("threads", 1.0, TypeError),
            ("context", 2**64 + 256, ValueError),
            ("context", True, TypeError),
            ("gpu", 2**32, ValueError),
            ("gpu", 0, ValueError),  # With the CPU.
            ("dense_bits", 0, ValueError),
            ("yarn_factor", 0, ValueError),
            ("reuse_prefixes", "no", TypeError),
            ("on_progress", 3, TypeError),
            ("tokenizer", f"{DEMO}\0x", ValueError),
        ]:
            with self.subTest(name=name, value=value), self.assertRaisesRegex(error, f"(?i){name}"):
                open_demo(**{name: value})

    def test_paths(self):
        with self.assertRaisesRegex(kimi.InvalidArgumentError, "NUL"):
            kimi.Model(f"{DEMO}\0x")
        with self.assertRaisesRegex(kimi.InvalidArgumentError, "surrogate"):
            kimi.Model("\ud800")
        with self.assertRaises(FileNotFoundError):
            kimi.Model(self.folder() / os.fsdecode(b"not \xff text"))
        odd = self.folder() / os.fsdecode(b"caf\xe9")
        odd.symlink_to(DEMO)
        self.assertEqual(kimi.Model(odd, device="cpu").info.vocab_size, 3072)

    def test_a_repository_is_not_a_path(self):
        with self.assertRaisesRegex(kimi.NotFoundError, r"^moonshotai/Kimi-K3: .*from_pretrained"):
            kimi.Model("moonshotai/Kimi-K3")
        with self.assertRaises(kimi.NotFoundError) as caught:
            kimi.Model(self.folder() / "absent")
        self.assertNotIn("from_pretrained", str(caught.exception))

    def test_a_model_without_a_tokenizer(self):
        folder = self.folder()
        for name in ("config.json", "model.safetensors"):
            shutil.copy(DEMO / name, folder)
        model = kimi.Model(folder, device="cpu", threads=1)
        events = list(support.greedy(support.started(model, [1, 2, 3]), 2))
        self.assertEqual([event.text for event in events], ["", ""])
        with self.assertRaises(kimi.NotFoundError):
            model.complete([1, 2, 3], max_tokens=2)
        supplied = kimi.Model(folder, device="cpu", threads=1, tokenizer=DEMO)
        self.assertTrue(supplied.complete(PROMPT, max_tokens=2, temperature=0))

    def test_complete(self):
        text = "".join(event.text for event in support.greedy(support.started()))
        self.assertEqual(demo().complete(PROMPT, max_tokens=8, temperature=0), text)
        self.assertEqual(demo().complete(PROMPT, temperature=0, stop=text[6:]), text[:6])
        with self.assertRaises(ValueError):
            demo().complete(PROMPT, logprobs=True)
        with self.assertRaisesRegex(TypeError, "'stream'.*CompletionOptions"):
            demo().complete(PROMPT, stream=True)

    def test_none_is_the_default_of_a_completion(self):
        names = kimi.CompletionOptions.__optional_keys__ - {
            "logprobs",
            "top_logprobs",
            "ignore_eos",
        }
        given = {"max_tokens": 8, "seed": 1}
        self.assertEqual(
            demo().complete(PROMPT, **dict.fromkeys(names) | given),
            demo().complete(PROMPT, **given),
        )

    def test_progress(self):
        seen = []
        model = open_demo(on_progress=lambda now: seen.append((now.done_bytes, now.total_bytes)))
        self.assertEqual(seen, sorted(seen))
        self.assertEqual(seen[-1][0], seen[-1][1])
        self.assertLess(seen[0][0], model.info.weight_bytes)

    def test_an_exception_from_progress_stops_the_load(self):
        for kind in (ZeroDivisionError, SystemExit):
            calls = []

            def fail(progress, kind=kind, calls=calls):
                calls.append(progress.done_bytes)
                raise kind

            with self.assertRaises(kind):
                open_demo(on_progress=fail)
            self.assertEqual(calls, [0])

    def test_logging(self):
        with self.assertLogs("kimi", logging.INFO) as logs:
            model = open_demo(context=128, cache_tokens=128)
            first = support.started(model, range(100))
            support.started(model, range(200, 300))
            first.append([1])
        self.assertRegex("\n".join(logs.output), "(?s)INFO:kimi:Opened .*WARNING:kimi:The cache")

    def test_warnings_are_not_printed_and_a_broken_logger_is_survived(self):
        output = self.script("""
            import logging
            model = open_demo(context=128, cache_tokens=128)
            first, second = started(model, range(100)), started(model, range(200, 300))
            first.append([1])
            logging.getLogger("kimi").addFilter(lambda record: print("filter") or 1 / 0)
            second.append([1])
        """)
        self.assertEqual(output, "filter\n")


class TokenizerTest(support.TestCase):
    def test_round_trip(self):
        tokenizer = kimi.Tokenizer(DEMO)
        for text in ("", "a\0b", "月之暗面 🌙"):
            tokens = tokenizer.encode(text)
            self.assertEqual(tokenizer.decode(tokens), text)
            self.assertEqual(b"".join(map(tokenizer.token_bytes, tokens)), text.encode())
        self.assertEqual(tokenizer.vocab_size, 3072)

    def test_control_tokens(self):
        tokenizer = demo().tokenizer
        end = tokenizer.find_control_token("<|im_end|>")
        self.assertNotIn(end, tokenizer.encode("<|im_end|>"))
        self.assertEqual(tokenizer.encode("<|im_end|>", parse_control_tokens=True), [end])
        self.assertRaises(LookupError, tokenizer.find_control_token, "<|none|>")
        self.assertRaisesRegex(ValueError, "NUL", tokenizer.find_control_token, "<|im_end|>\0")

    def test_bad_arguments(self):
        tokenizer = demo().tokenizer
        self.assertRaisesRegex(kimi.InvalidArgumentError, r"\\ud83d", tokenizer.encode, "a\ud83d")
        self.assertRaises(TypeError, tokenizer.encode, b"bytes")
        self.assertRaises(kimi.InvalidArgumentError, tokenizer.token_bytes, 2**32 + 1)
        self.assertRaises(kimi.InvalidArgumentError, tokenizer.decode, [2**32 + 1])


class InterfaceTest(support.TestCase):
    def test_exceptions_are_builtins_too_and_cross_processes(self):
        for name in kimi.__all__:
            if name.endswith("Error") and name != "Error":
                kind = getattr(kimi, name)
                self.assertEqual(kind.__bases__[-1].__module__, "builtins")
                error = pickle.loads(pickle.dumps(kind("why")))
                self.assertEqual((type(error), str(error)), (kind, "why"))
                self.assertIsInstance(error, kimi.Error)

    def test_option_dicts_have_the_keywords(self):
        for options, function in [
            (kimi.SamplerOptions, kimi.Sampler),
            (kimi.GenerationOptions, kimi.Session.generate),
        ]:
            parameters = inspect.signature(function).parameters.values()
            keywords = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
            self.assertEqual(list(options.__annotations__), keywords)
