"""Replies, chat formats, and OpenAI's shapes."""

import json
import math
import types

import support
from support import HELLO, TOOLS, WEATHER, demo, open_demo

import kimi

CALL = {"messages": WEATHER, "tools": TOOLS, "temperature": 0}


def text_of(events, kind):
    return "".join(event.text for event in events if isinstance(event, kind))


class ReplyTest(support.TestCase):
    def test_events_add_up_to_the_message(self):
        session = kimi.Session(demo())
        reply = session.reply(**CALL)
        size = len(session)
        events = list(reply)
        message = reply.message()
        (call,) = message["tool_calls"]
        (begun,) = [event for event in events if isinstance(event, kimi.ToolCallEvent)]
        self.assertEqual((begun.index, begun.id, begun.name), (0, call["id"], "get_weather"))
        self.assertEqual(json.loads(text_of(events, kimi.ToolArgumentsEvent)), {"city": "Oslo"})
        self.assertEqual(text_of(events, kimi.ReasoningEvent), message["reasoning_content"])
        self.assertEqual(events[-1].reason, "tool_calls")

        tokens = [event.sample.token for event in events if event.sample]
        self.assertEqual(tokens, session.tokens()[size:])
        usage = events[-1].usage
        self.assertEqual((usage.prompt_tokens, usage.completion_tokens), (size, len(tokens)))
        self.assertTrue(0 < usage.reasoning_tokens < len(tokens))

    def test_finish(self):
        events = list(kimi.Session(demo()).reply(HELLO, temperature=0))
        reply = kimi.Session(demo()).reply(HELLO, temperature=0)
        next(reply)
        self.assertEqual(reply.finish()["content"], text_of(events, kimi.TextEvent))
        self.assertEqual((reply.done, list(reply)), (True, []))

    def test_the_format_and_the_parser_agree_with_a_reply(self):
        session = kimi.Session(demo())
        message = session.reply(**CALL).finish()
        chat_format = kimi.ChatFormat(demo().tokenizer)
        prompt = chat_format.render(CALL)
        self.assertEqual(prompt, session.tokens()[: len(prompt)])
        parser = kimi.ReplyParser(chat_format, CALL)
        events = parser.feed(session.tokens()[len(prompt) : -1])
        self.assertEqual(text_of(events, kimi.ReasoningEvent), message["reasoning_content"])
        self.assertEqual(parser.end()[-1].reason, "length")
        self.assertEqual(parser.message(), message)

    def test_the_formats_description_and_options(self):
        chat_format = kimi.ChatFormat(demo().tokenizer)
        info = chat_format.info
        self.assertEqual(
            (info.family, info.has_tools, info.has_thinking_effort), ("k2.5", True, False)
        )
        sampling, limits = chat_format.read_options({"messages": HELLO, "max_tokens": 3})
        self.assertAlmostEqual(sampling["top_p"], 0.95)
        self.assertEqual(limits["max_tokens"], 3)


class ChatTest(support.TestCase):
    def test_a_tool_loop(self):
        model = open_demo()
        first = model.chat(**CALL, model="mine")
        (choice,) = first["choices"]
        self.assertEqual((first["model"], choice["finish_reason"]), ("mine", "tool_calls"))
        self.assertEqual(first["usage"]["prompt_tokens_details"]["cached_tokens"], 0)
        (call,) = choice["message"]["tool_calls"]
        result = {"role": "tool", "tool_call_id": call["id"], "content": '{"temperature": 12}'}
        second = model.chat(
            [*WEATHER, choice["message"], result], tools=TOOLS, max_tokens=5, seed=1
        )
        self.assertEqual(
            (second["model"], second["choices"][0]["finish_reason"]), (model.info.name, "length")
        )
        usage = second["usage"]
        self.assertGreaterEqual(
            usage["prompt_tokens_details"]["cached_tokens"], first["usage"]["prompt_tokens"]
        )
        self.assertEqual(usage["total_tokens"], usage["prompt_tokens"] + 5)
        self.assertNotEqual(first["id"], second["id"])
        self.assertEqual(model.counters().pages_in_use, 0)

    def test_chunks_add_up_to_the_whole(self):
        for request in (CALL, {"messages": HELLO, "temperature": 0}):
            whole = open_demo().chat(**request, logprobs=True, top_logprobs=2)
            model = open_demo()
            stream = model.chat(**request, logprobs=True, top_logprobs=2, stream=True)
            chunks = list(stream)
            self.assertEqual(model.counters().pages_in_use, 0)
            choices = [chunk["choices"][0] for chunk in chunks]
            deltas = [choice["delta"] for choice in choices]
            (expected,) = whole["choices"]
            message = expected["message"]

            self.assertEqual(deltas[0], {"role": "assistant", "content": ""})
            for key in ("content", "reasoning_content"):
                self.assertEqual("".join(delta.get(key, "") for delta in deltas), message[key])
            self.assertEqual(
                "".join(
                    c["function"]["arguments"] for d in deltas for c in d.get("tool_calls", [])
                ),
                "".join(call["function"]["arguments"] for call in message.get("tool_calls", [])),
            )
            logprobs = [entry for choice in choices[1:] for entry in choice["logprobs"]["content"]]
            self.assertEqual(logprobs, expected["logprobs"]["content"])
            self.assertEqual(len(logprobs), whole["usage"]["completion_tokens"])
            before = [None] * (len(chunks) - 1)
            self.assertEqual(
                [c["finish_reason"] for c in choices], [*before, expected["finish_reason"]]
            )
            self.assertEqual([chunk["usage"] for chunk in chunks], [*before, whole["usage"]])

    def test_usage_in_a_chunk_of_its_own(self):
        options = {"max_tokens": 2, "seed": 1, "stream_options": {"include_usage": True}}
        *_, ending, last = demo().chat(HELLO, stream=True, **options)
        self.assertEqual((ending["usage"], ending["choices"][0]["finish_reason"]), (None, "length"))
        self.assertEqual((last["choices"], last["usage"]["completion_tokens"]), ([], 2))

    def test_a_token_that_is_part_of_a_character(self):
        token = demo().tokenizer.encode("月")[0]
        answer = demo().chat(HELLO, logit_bias={token: 100}, logprobs=True, max_tokens=1)
        (entry,) = answer["choices"][0]["logprobs"]["content"]
        self.assertEqual((entry["token"], entry["bytes"]), (r"bytes:\xe6", [0xE6]))

    def test_a_bias_of_minus_infinity_forbids_a_token(self):
        def first_token(**options):
            answer = demo().chat(HELLO, temperature=0, logprobs=True, max_tokens=1, **options)
            return answer["choices"][0]["logprobs"]["content"][0]["token"]

        (token,) = demo().tokenizer.encode("a")
        others = {other: -math.inf for other in range(demo().info.vocab_size) if other != token}
        self.assertNotEqual(first_token(), "a")
        self.assertEqual(first_token(logit_bias=others), "a")

    def test_closing_a_stream_frees_its_session(self):
        model = open_demo()
        with model.chat(HELLO, stream=True) as stream:
            next(stream)
            self.assertGreater(model.counters().pages_in_use, 0)
        self.assertEqual(model.counters().pages_in_use, 0)
        self.assertRaises(kimi.ClosedError, next, stream)

    def test_any_mappings_and_iterators(self):
        messages = map(types.MappingProxyType, HELLO)
        answer = demo().chat(messages, temperature=0, tools=None, seed=None)
        self.assertEqual(answer["choices"], demo().chat(HELLO, temperature=0)["choices"])

    def test_bad_requests_are_refused_at_once(self):
        for options, error, words in [
            ({"temprature": 0}, TypeError, "temprature"),
            ({"best_of": 2}, TypeError, "'best_of'"),
            ({"max_tokens": 0}, ValueError, "max_tokens"),
            ({"seed": -1}, ValueError, "seed"),
            ({"temperature": math.nan}, ValueError, "JSON"),
            ({"chat_template_kwargs": {"think": False}}, ValueError, "think"),
            ({"stream_options": {"other": True}}, ValueError, "stream_options"),
            ({"stream": False, "stream_options": {"include_usage": True}}, ValueError, "stream"),
            ({"messages": [{"role": "user", "content": 7}]}, ValueError, r"messages\[0\].content"),
            ({"messages": [{"role": "user", "content": "\ud800"}]}, ValueError, "surrogate"),
            ({"messages": [object()]}, TypeError, "object"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                demo().chat(**{"messages": HELLO, "stream": True, **options})

    def test_the_library_reads_every_option(self):
        for key in kimi.ChatOptions.__annotations__:
            wrong = [0.5] if key != "chat_template_kwargs" else {"thinking": 0.5}
            with self.subTest(key), self.assertRaisesRegex((ValueError, TypeError), key):
                demo().chat(HELLO, stream=True, **{key: wrong})

    def test_a_message_of_openai_can_be_sent_back(self):
        answer = demo().chat(**CALL, n=1, store=False)
        parsed = support.optional("openai.types.chat").ChatCompletion.model_validate(answer)
        plain, rich = answer["choices"][0]["message"], parsed.choices[0].message
        result = {"role": "tool", "tool_call_id": rich.tool_calls[0].id, "content": "12"}
        turns = ({**CALL, "messages": [*CALL["messages"], each, result]} for each in (plain, rich))
        self.assertEqual(*(demo().chat(**turn)["choices"] for turn in turns))

    def test_what_openai_has_and_a_library_has_not_is_explained(self):
        for error, words, option in (
            (ValueError, "more calls", {"n": 2}),
            (ValueError, "no answer is kept", {"store": True}),
            (TypeError, "as keywords", {"extra_body": {"top_k": 1}}),
        ):
            self.assertRaisesRegex(error, words, demo().chat, **CALL, **option)

    def test_openai_takes_the_shapes(self):
        chat = support.optional("openai.types.chat")

        def check(kind, value):
            parsed = kind.model_validate(value, strict=True)
            self.assertEqual(parsed.model_dump(exclude_unset=True), value)
            return extras(parsed)

        def extras(value):
            if isinstance(value, list):
                return set().union(*map(extras, value))
            if not hasattr(value, "model_extra"):
                return set()
            return set(value.model_extra) | extras([field for _, field in value])

        unknown = set()
        for options in ({}, {"logprobs": True, "top_logprobs": 2}):
            unknown |= check(chat.ChatCompletion, demo().chat(**CALL, **options))
            usage = {"include_usage": bool(options)}
            for chunk in demo().chat(**CALL, **options, stream=True, stream_options=usage):
                unknown |= check(chat.ChatCompletionChunk, chunk)
        self.assertEqual(unknown, {"reasoning_content"})
