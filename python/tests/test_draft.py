"""Speculative decoding."""

import os
from pathlib import Path
from unittest import mock

import support

import kimi

DRAFT = kimi.demo_draft()


class DraftTest(support.TestCase):
    def test_the_options_reach_the_model(self):
        chosen = {
            "draft_tokens": 2,
            "draft_sampling": "probabilistic",
            "draft_verify": "standard",
            "draft_kv_cache": "f32",
            "draft_stream": "attn_res",
        }
        info = support.open_demo(draft=DRAFT, **chosen).info
        self.assertEqual({name: getattr(info, name) for name in chosen}, chosen)
        self.assertEqual(support.open_demo(draft="lookup").info.draft, "lookup")
        self.assertIsNone(support.demo().info.draft)
        plain, drafted = (
            kimi.plan(support.DEMO, draft=each, device="cpu") for each in (None, DRAFT)
        )
        self.assertGreater(drafted.ram_bytes, plain.ram_bytes)

    def test_stepping_gives_the_same_tokens_in_fewer_steps(self):
        model = support.open_demo(precision="exact", draft=DRAFT, draft_tokens=3)
        session = support.started(model)
        generation, events = support.greedy(session, 32), []
        while not generation.done:
            model.step([session])
            while session.ready and not generation.done:
                events.append(next(generation))
        self.assertEqual(support.ids(events), support.ids(support.greedy(support.started(), 32)))
        own, total = session.counters(), model.counters()
        self.assertTrue(0 < own.tokens_accepted < own.tokens_drafted <= 3 * own.draft_passes, own)
        self.assertEqual(total.tokens_accepted, own.tokens_accepted)
        self.assertLessEqual(total.steps, 32 - own.tokens_accepted + 1)

    def test_refusals(self):
        for error, words, options in [
            (kimi.InvalidArgumentError, "draft", {"draft_tokens": 2}),
            (kimi.InvalidArgumentError, "draft_tokens is 0", {"draft": DRAFT, "draft_tokens": 0}),
            (kimi.InvalidArgumentError, "standard, block", {"draft": DRAFT, "draft_verify": "all"}),
            (kimi.NotFoundError, "lookup", {"draft": Path("lookup")}),
        ]:
            with self.subTest(options), self.assertRaisesRegex(error, words):
                support.open_demo(**options)

    def test_from_pretrained_downloads_a_draft_that_is_no_path(self):
        repositories = {"moon/model": support.DEMO, "moon/draft": DRAFT}
        folder = self.folder()
        (folder / "here").mkdir()
        (folder / "here/draft").symlink_to(DRAFT)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder)
        for draft, fetched in ("moon/draft", ["moon/draft"]), ("here/draft", []), ("lookup", []):
            with mock.patch("kimi._hub._download") as download:
                download.side_effect = lambda name, *_: repositories[name]
                model = kimi.Model.from_pretrained("moon/model", draft=draft, device="cpu")
            self.assertIsNotNone(model.info.draft)
            names = [call.args[0] for call in download.call_args_list]
            self.assertEqual(names, [*fetched, "moon/model"])
