"""Serving with the demo model's draft."""

from concurrent.futures import ThreadPoolExecutor

from harness import CHAT, COMPLETIONS, WEATHER_TOOL, Json, Server, ServerTest, user

EXACT = ("--precision", "exact")
PROSE = {"prompt": "It was a fine morning, and", "max_tokens": 40, "temperature": 0}
WEATHER = {"messages": user("What is the weather in Oslo?"), "tools": [WEATHER_TOOL]}
REQUESTS = [
    (COMPLETIONS, PROSE | {"ignore_eos": True}),
    (COMPLETIONS, PROSE | {"stop": " the"}),
    (CHAT, WEATHER | {"temperature": 0}),
    (CHAT, WEATHER | {"temperature": 0, "tool_choice": "required"}),
]


def answers(server: Server) -> list[Json]:
    with ThreadPoolExecutor(len(REQUESTS)) as clients:
        return list(clients.map(lambda request: server.call(*request)["choices"][0], REQUESTS))


class DraftTest(ServerTest):
    FLAGS = (*EXACT, "--draft", "demo", "--draft-tokens", 3)

    def test_the_answers_are_those_without_a_draft(self) -> None:
        with Server("--threads", 1, *EXACT) as plain:
            self.assertEqual(answers(self.server), answers(plain))
            self.assertEqual(plain.metrics()["kimi_draft_passes_total"], 0)
            self.assertIsNone(plain.call("/v1/models")["data"][0]["draft"])

    def test_accepted_drafts_save_steps(self) -> None:
        for request in REQUESTS[0], REQUESTS[2]:
            before = self.server.metrics()
            tokens = self.server.call(*request)["usage"]["completion_tokens"]
            after = self.server.metrics()
            steps, passes, drafted, accepted = (
                after[f"kimi_{name}_total"] - before[f"kimi_{name}_total"]
                for name in ("steps", "draft_passes", "tokens_drafted", "tokens_accepted")
            )
            self.assertTrue(0 < accepted <= drafted <= 3 * passes, (accepted, drafted, passes))
            self.assertLessEqual(steps, tokens - accepted + 1)  # The last token may be a draft.

    def test_the_draft_is_named(self) -> None:
        name = self.server.call("/v1/models")["data"][0]["draft"]
        self.assertIn(f"Drafts by {name}: up to 3 a pass", self.server.log())
