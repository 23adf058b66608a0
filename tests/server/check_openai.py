"""Checks the server with OpenAI's own client, which here validates every response strictly."""

import json
import unittest
from typing import Any

import jsonschema
import openai
from harness import WEATHER_TOOL, Server, data_url, showing, user
from media_files import MMPROJ, TOKENS, png

KEY = {"Authorization": "Bearer key"}


def essence(message: Any) -> object:
    calls = [
        (call.id, call.function.name, call.function.arguments) for call in message.tool_calls or []
    ]
    return message.role, message.content, getattr(message, "reasoning_content", None), calls


class OpenAiClientTest(unittest.TestCase):
    server: Server
    client: openai.OpenAI

    @classmethod
    def setUpClass(cls) -> None:
        flags = ["--api-key", "key", "--served-model-name", "demo", "--precision", "exact"]
        cls.server = cls.enterClassContext(Server(*flags, "--mmproj", MMPROJ))
        cls.client = cls.enterClassContext(
            openai.OpenAI(
                base_url=f"{cls.server.url}/v1",
                api_key="key",
                max_retries=0,
                _strict_response_validation=True,
            )
        )

    def chat(self, messages: list[Any], **more: Any) -> Any:
        """The choice, which must be the same when the client puts it together from a stream."""
        request = {
            "model": "demo",
            "messages": messages,
            "temperature": 0,
            "max_tokens": 200,
        } | more
        whole = self.client.chat.completions.create(**request)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        usage = {"include_usage": True}
        for chunk in self.client.chat.completions.create(
            **request, stream=True, stream_options=usage
        ):
            state.handle_chunk(chunk)
        streamed = state.get_final_completion()
        self.assertEqual(essence(streamed.choices[0].message), essence(whole.choices[0].message))
        self.assertEqual(streamed.choices[0].finish_reason, whole.choices[0].finish_reason)
        self.assertEqual(streamed.usage.total_tokens, whole.usage.total_tokens)
        return whole.choices[0]

    def test_models(self) -> None:
        self.assertEqual(list(self.client.models.list()), [self.client.models.retrieve("demo")])

    def test_chat(self) -> None:
        message = self.chat(user("Who wrote Emma?"), logprobs=True, top_logprobs=2).message
        self.assertEqual(message.content, "Jane Austen wrote it.")
        self.assertIn("novels", message.reasoning_content)

        switch = {"thinking": {"type": "disabled"}}
        message = self.chat(user("Who wrote Emma?"), extra_body=switch).message
        self.assertEqual(essence(message), ("assistant", "Jane Austen wrote it.", None, []))

    def test_tool_loop(self) -> None:
        messages: list[Any] = user("What is the weather in Paris?")
        choice = self.chat(messages, tools=[WEATHER_TOOL])
        self.assertEqual(choice.finish_reason, "tool_calls")
        (call,) = choice.message.tool_calls
        self.assertEqual(call.function.name, "get_weather")
        self.assertEqual(json.loads(call.function.arguments), {"city": "Paris"})

        result = json.dumps({"weather": "sunny", "temperature": 21})
        messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": result}]
        choice = self.chat(messages, tools=[WEATHER_TOOL])
        self.assertEqual(choice.finish_reason, "stop")
        self.assertIn("Paris", choice.message.content)

    def test_constrained_output(self) -> None:
        schema = {
            "type": "object",
            "properties": {"city": {"enum": ["Bath", "Oslo"]}, "warm": {"type": "boolean"}},
            "required": ["city", "warm"],
            "additionalProperties": False,
        }
        wanted = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
        message = self.chat(user("Hello"), response_format=wanted).message
        jsonschema.validate(json.loads(message.content), schema)

        function = {"name": "visit", "parameters": schema, "strict": True}
        tool = {"type": "function", "function": function}
        message = self.chat(user("Hello"), tools=[tool], tool_choice="required").message
        jsonschema.validate(json.loads(message.tool_calls[0].function.arguments), schema)

    def test_a_second_turn_reuses_a_picture(self) -> None:
        def ask(messages: list[Any]) -> tuple[Any, int, int, float]:
            answer: Any = self.client.chat.completions.create(
                model="demo", messages=messages, temperature=0, max_tokens=20
            )
            cached = answer.usage.prompt_tokens_details.cached_tokens
            encoded = self.server.metrics(KEY)["kimi_media_encoded_total"]
            return answer.choices[0].message, answer.usage.prompt_tokens, cached, encoded

        question = showing(data_url(png(1)))
        body = {"messages": question, "return_token_strs": True}
        names = self.server.call("/tokenize", body, KEY)["token_strs"]
        start = names.index("<|media_pad|>")

        message, length, cached, encoded = ask(question)
        self.assertEqual((length, encoded), (len(names), 1))
        self.assertLessEqual(cached, start)

        _, _, cached, encoded = ask([*question, message, *user("Are you sure?")])
        self.assertGreaterEqual(cached, start + TOKENS)
        self.assertEqual(encoded, 1)

        _, length, cached, encoded = ask(showing(data_url(png(2))))
        self.assertEqual((length, encoded), (len(names), 2))
        self.assertLessEqual(cached, start)

    def test_completions(self) -> None:
        request = {
            "model": "demo",
            "prompt": "It was a fine morning, and",
            "seed": 1,
            "logprobs": 1,
        }
        (whole,) = self.client.completions.create(**request).choices
        self.assertEqual("".join(whole.logprobs.tokens), whole.text)
        # The client's type for a chunk has no null finish_reason, though OpenAI's service sends it.
        lenient = openai.OpenAI(base_url=self.client.base_url, api_key="key")
        chunks = self.enterContext(lenient).completions.create(**request, stream=True)
        self.assertEqual("".join(chunk.choices[0].text for chunk in chunks), whole.text)

    def test_errors(self) -> None:
        with self.assertRaises(openai.BadRequestError) as caught:
            self.chat(user("so " * 3000))
        self.assertEqual(caught.exception.code, "context_length_exceeded")
        self.assertRaises(openai.NotFoundError, self.chat, user("Hello"), model="other")
        stranger = self.client.with_options(api_key="wrong")
        self.assertRaises(openai.AuthenticationError, stranger.models.list)


if __name__ == "__main__":
    unittest.main()
