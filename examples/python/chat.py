"""A chat in which the model may call a tool."""

import json
import sys
from collections.abc import Mapping

import kimi

WEATHER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Current weather for a city.",
        "strict": True,
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
            "additionalProperties": False,
        },
    },
}

if len(sys.argv) != 2:
    sys.exit("usage: chat MODEL")

messages: list[Mapping[str, object]] = [{"role": "user", "content": "What is the weather in Oslo?"}]
with kimi.Model(sys.argv[1]) as model, kimi.Session(model) as session:
    while messages[-1]["role"] != "assistant":
        reply = session.reply(messages, tools=[WEATHER_TOOL], temperature=0)
        for event in reply:
            if isinstance(event, kimi.TextEvent):
                print(event.text, end="", flush=True)
        message = reply.message()
        messages.append(message)
        for call in message.get("tool_calls", []):
            print(f"[{call['function']['name']} {call['function']['arguments']}]")
            weather = json.dumps({"temperature": 12, "conditions": "rainy"})
            messages.append({"role": "tool", "content": weather, "tool_call_id": call["id"]})
    print()
