"""kimi chat, render and parse, and the example programs that chat."""

import json
import os
import select
import signal
import subprocess
import unittest
from pathlib import Path

from tool import DEMO, ToolTest, call, command

PARIS = "The capital of France is Paris.\n"
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "parameters": {"properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
HELLO = {"messages": [{"role": "user", "content": 'Hi "}, <think>'}]}
# Such a reply never leaves its reasoning, and outgrows a terminal's buffer.
ENDLESS = ["--logit-bias", "260=100", "--context", 100_000, "--yarn-factor", 400]


def lines(*objects):
    return "".join(json.dumps(item) + "\n" for item in objects).encode()


class ChatTest(ToolTest):
    def test_a_pipe_gets_the_answers_alone(self):
        typed = b"What is the capital of France?\n/clear\n/think off\n"
        typed += b"/thnk on\nWho are you?\n/exit\r\nHi\n"
        done = call("chat", "--temperature", 0, stdin=typed)
        self.assertRegex(done.stdout.decode(), rf"\A{PARIS}I am .*\n\Z")
        remarks = r"\A.*France.*\n\[\d+ tokens.*\n\nThere is no command /thnk on\.\nCtrl-C"
        self.assertRegex(done.stderr.decode(), remarks)

    def test_tool_results_are_typed_in(self):
        tools = self.write("tools.json", json.dumps([WEATHER]))
        typed = b"What is the weather in Oslo?\nrainy, 12 degrees\n"
        done = call("chat", "--temperature", 0, "--tools", tools, stdin=typed)
        self.assertIn(b'[calls get_weather] {"city": "Oslo"}\n', done.stderr)
        self.assertRegex(done.stdout, rb"\AIt is .* in Oslo")

    def test_answers_fit_a_schema(self):
        schema = self.write("schema.json", '{"enum": ["yes", "no"]}')
        words = ["chat", "--temperature", 0, "--json-schema"]
        self.assertIn(json.loads(self.output(*words, schema, stdin=b"Hello!\n")), ["yes", "no"])
        self.assert_fails(1, "contains", *words, self.write("odd.json", '{"contains": {}}'))

    def test_flags_that_could_have_no_effect_are_refused(self):
        self.assert_fails(2, "no effect in the k2.5", "chat", "--thinking-effort", "low")
        self.assert_fails(2, "low, high or max", "chat", "--thinking-effort", "medium")
        self.assert_fails(1, "JSON list", "chat", "--tools", self.write("tools.json", "{}"))

    def test_example_programs(self):
        text = self.output(DEMO, program="chat_cpp")
        self.assertRegex(text, r'\[get_weather {"city": "Oslo"}\]\nIt is')
        self.assertEqual(self.output(DEMO, program="chat_c"), text)


class TerminalTest(ToolTest):
    def start(self, *flags):
        self.ours, theirs = self.open_terminal()
        self.addCleanup(os.close, self.ours)
        environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self.process = subprocess.Popen(command("chat", *flags), env=environment, **streams)
        self.addCleanup(self.process.wait)
        self.addCleanup(self.process.kill)
        os.close(theirs)

    def read_until(self, words):
        seen = b""
        while words not in seen:
            self.assertTrue(select.select([self.ours], [], [], 60)[0], seen[-200:])
            seen += os.read(self.ours, 64)
        return seen

    def stop_a_reply(self):
        os.write(self.ours, b"Hello!\n")
        self.read_until(b"\x1b[2m")
        self.process.send_signal(signal.SIGINT)
        self.assertIn(b"[stopped; ", self.read_until(b"forgotten.\r\n\r\n> "))

    def leave(self):
        os.write(self.ours, b"\x04")
        self.assertEqual(self.process.wait(), 0)

    def test_reasoning_is_dim_and_ctrl_c_stops_only_the_reply(self):
        self.start(*ENDLESS)
        for _ in range(2):
            self.stop_a_reply()
        self.leave()

    @unittest.skipIf(
        os.environ.get("KIMI_SANITIZE") == "thread",
        "ThreadSanitizer holds a signal back while stdio waits for a line",
    )
    def test_ctrl_c_at_the_prompt_says_how_to_leave(self):
        self.start(*ENDLESS)
        self.stop_a_reply()
        for _ in range(2):
            self.process.send_signal(signal.SIGINT)
            self.read_until(b"leaves)\r\n> ")
        self.leave()


class ProbeTest(ToolTest):
    def test_render(self):
        text = self.output("render", DEMO, "--text", stdin=lines(HELLO))
        self.assertRegex(text, r"\A<\|im_user\|>user.*Hi .*<think>\Z")
        ids = [int(word) for word in self.output("render", DEMO, stdin=lines(HELLO)).split()]
        typed = lines({"a": {"request": 1}, "request": HELLO, "z": []}, {}, {"request": {}})
        answers = self.output("render", DEMO, "--jsonl", stdin=typed + b"{\n").splitlines()
        self.assertEqual(json.loads(answers[0]), {"ids": ids})
        self.assertEqual([list(json.loads(line)) for line in answers[1:]], [["error"]] * 3)

    def test_a_nul_does_not_end_a_line(self):
        typed = json.dumps({"request": HELLO, "text": "Hi"}).encode() + b'\0"'
        for probe in "render", "parse", "tokenize":
            self.assertIn("NUL", self.output(probe, DEMO, "--jsonl", stdin=typed))

    def test_parse(self):
        spelled = ["-p", "a</think>b<|im_end|>", "--parse-control-tokens"]
        ids = [int(word) for word in self.output("tokenize", DEMO, *spelled).split()]
        typed = lines({"request": HELLO, "ids": ids}, {"request": HELLO, "ids": [2**32]})
        good, bad = map(json.loads, self.output("parse", DEMO, "--jsonl", stdin=typed).splitlines())
        message = {"role": "assistant", "content": "b", "reasoning_content": "a"}
        self.assertEqual(good, {"message": message, "finish_reason": "stop"})
        self.assertIn("token ids", bad["error"])

    @unittest.skipUnless("KIMI_REFERENCE_DATA" in os.environ, "KIMI_REFERENCE_DATA is not set")
    def test_reference_outputs_parse_alike_however_they_are_fed(self):
        data = Path(os.environ["KIMI_REFERENCE_DATA"])
        listed = (data / "golden/text/parse.jsonl").read_bytes().splitlines()
        cases = [json.loads(line) for line in listed]
        for family in {case["family"] for case in cases}:
            own = [case for case in cases if case["family"] == family]
            wanted = [{key: case[key] for key in ("message", "finish_reason")} for case in own]
            for chunk in ["--chunk", 1], ["--chunk", 4], []:
                words = ["parse", data / "data/tokenizer" / family, "--jsonl", *chunk]
                answers = self.output(*words, stdin=lines(*own)).split("\n")[:-1]
                self.assertEqual(list(map(json.loads, answers)), wanted, (family, chunk))
