"""Short conversations in K2.5's chat format, put together at random from fixed phrases."""

from __future__ import annotations

import json
from random import Random
from typing import NamedTuple


class Span(NamedTuple):
    """Text with control tokens spelled out. Spans meet only at control tokens."""

    text: str
    is_reply: bool = False  # The model writes it, so it counts in the loss.


class Exchange(NamedTuple):
    question: str
    thought: str
    answer: str


CAPITALS = {
    "France": "Paris",
    "England": "London",
    "Japan": "Tokyo",
    "China": "Beijing",
    "Germany": "Berlin",
    "Italy": "Rome",
    "Norway": "Oslo",
    "Spain": "Madrid",
    "Egypt": "Cairo",
}
CITIES = [*CAPITALS.values(), "Bath", "Boston", "Sydney"]
SKIES = ["sunny", "cloudy", "rainy", "windy", "foggy", "clear"]
WEATHER_QUESTIONS = [
    "What is the weather in {}?",
    "What's the weather in {}?",
    "What is the weather like in {} today?",
    "What's the weather like in {}?",
    "How is the weather in {} right now?",
    "Weather in {}?",
    "Tell me the weather in {}.",
    "Is it raining in {}?",
    "Please check the weather for {}.",
]
SYSTEM_PROMPTS = [
    "You are a helpful assistant.",
    "You are Kimi, an AI assistant.",
    "Answer briefly.",
    "Be polite, and use the tools you are given.",
]
TOOL_DESCRIPTIONS = [
    "",
    "Get the weather.",
    "Get the current weather in a city.",
    "Get the weather for a city",
    "Current weather for a city.",
    "Look up today's weather",
]
CITY_DESCRIPTIONS = ["", "", "", "City name", "The name of the city.", "The city to look up"]
# Each row: the ways to ask, the thought, the answer.
SMALL_TALK = [
    (
        ["Hello", "Hello!", "Hi", "Hi!", "Hi there.", "Hey", "Good morning.", "Say hello."],
        "The user greets me. I should greet them too.",
        "Hello! How can I help you today?",
    ),
    (
        ["Who are you?", "What are you?", "What is your name?", "Tell me about yourself."],
        "The user asks who I am. I should say that I am a toy.",
        "I am the libkimi demo model, a toy that has read only seven novels.",
    ),
    (
        ["How are you?", "How do you do?", "How are you today?", "Are you well?"],
        "The user asks how I am. A polite answer will do.",
        "I am very well, thank you. And how are you?",
    ),
    (
        ["What can you do?", "Can you help me?", "Help", "What do you know?"],
        "The user asks what I can do. It is not much.",
        "I can continue a story, name a few capitals, and call a weather tool.",
    ),
    (
        ["Thank you.", "Thanks!", "Thanks", "Thank you very much!"],
        "The user thanks me.",
        "You are very welcome.",
    ),
    (
        ["Goodbye.", "Bye!", "Good night.", "See you later."],
        "The user is leaving. I should say goodbye.",
        "Goodbye! I hope we shall meet again.",
    ),
    (
        ["Who wrote Emma?", "Who wrote Pride and Prejudice?", "Who wrote Persuasion?"],
        "That is one of the novels of Jane Austen.",
        "Jane Austen wrote it.",
    ),
    (
        ["Who wrote Moby-Dick?", "Who is the author of Moby-Dick?"],
        "That is the novel about the white whale.",
        "Herman Melville wrote it.",
    ),
]


def weather_declaration(random: Random) -> str:
    """`get_weather(city)` in K2.5's TypeScript form, with or without descriptions."""
    about_tool, about_city = random.choice(TOOL_DESCRIPTIONS), random.choice(CITY_DESCRIPTIONS)
    fields = [f"  // {about_city}\n"] if about_city else []
    fields.append("  city: string" if random.random() < 0.85 else "  city?: string")
    if random.random() < 0.15:
        fields.append(',\n  unit?: "celsius" | "fahrenheit"')
    elif random.random() < 0.15:
        fields.append(",\n  [k: string]: never")
    return (
        "# Tools\n\n## functions\nnamespace functions {\n"
        + (f"// {about_tool}\n" if about_tool else "")
        + f"type get_weather = (_: {{\n{''.join(fields)}\n}}) => any;\n}}\n"
    )


def turn(role: str, label: str, body: str) -> Span:
    return Span(f"<|im_{role}|>{label}<|im_middle|>{body}<|im_end|>")


def user_turn(random: Random, question: str) -> Span:
    is_casual = random.random() < 0.15
    return turn("user", "user", question.lower().rstrip("?.!") if is_casual else question)


def assistant_turn(thought: str, body: str) -> list[Span]:
    """An empty thought means that thinking is off: the prompt then closes the block itself."""
    opening = "<|im_assistant|>assistant<|im_middle|><think>"
    if thought:
        return [Span(opening), Span(f"{thought}</think>{body}<|im_end|>", is_reply=True)]
    return [Span(f"{opening}</think>"), Span(f"{body}<|im_end|>", is_reply=True)]


def plain_exchange(random: Random, has_tool: bool, sentences: list[str]) -> Exchange:
    """An exchange without a call. Arbitrary `sentences` stand for all that the model cannot do."""
    kind = random.random()
    if kind < 0.2:
        country, city = random.choice(list(CAPITALS.items()))
        return Exchange(
            random.choice(["What is", "What's", "Tell me"]) + f" the capital of {country}?",
            f"The user asks for the capital of {country}.",
            f"The capital of {country} is {city}.",
        )
    if kind < 0.4:
        return Exchange(
            random.choice(sentences),
            "I do not understand this. I should say so.",
            "I am sorry, I am only a toy model and cannot answer that.",
        )
    if kind < 0.5 and not has_tool:
        return Exchange(
            random.choice(WEATHER_QUESTIONS).format(random.choice(CITIES)),
            "I have no tool for this. I should say so.",
            "I cannot tell without a weather tool.",
        )
    questions, thought, answer = random.choice(SMALL_TALK)
    return Exchange(random.choice(questions), thought, answer)


def tool_loop(random: Random, call_index: int, thinks: bool) -> list[Span]:
    """A question about the weather, the call, its result and the answer."""
    city, sky, degrees = random.choice(CITIES), random.choice(SKIES), random.randrange(10, 30)
    call_id = f"functions.get_weather:{call_index}"
    call = (
        f"<|tool_calls_section_begin|><|tool_call_begin|>{call_id}<|tool_call_argument_begin|>"
        f"{json.dumps({'city': city})}<|tool_call_end|><|tool_calls_section_end|>"
    )
    result = random.choice(
        [
            json.dumps({"temperature": degrees, "conditions": sky}),
            json.dumps({"weather": sky, "temperature": degrees}),
            json.dumps({"temperature": degrees, "conditions": sky}, separators=(",", ":")),
            f"{sky}, {degrees} degrees",
        ]
    )
    before = f"The user wants the weather in {city}. I should call the tool."
    after = "The tool has answered. I can tell the user."
    return [
        user_turn(random, random.choice(WEATHER_QUESTIONS).format(city)),
        *assistant_turn(before if thinks else "", call),
        turn("system", random.choice(["tool", "get_weather"]), f"## Return of {call_id}\n{result}"),
        *assistant_turn(after if thinks else "", f"It is {sky} in {city}, at {degrees} degrees."),
    ]


def conversation(random: Random, exchanges: int, sentences: list[str]) -> list[Span]:
    """Only the last exchange can have thoughts, since K2.5 drops those of finished ones."""
    has_tool = random.random() < 0.55
    spans = [turn("system", "tool_declare", weather_declaration(random))] if has_tool else []
    if random.random() < 0.25:
        prompts = random.choice([SYSTEM_PROMPTS, sentences])
        spans.append(turn("system", "system", random.choice(prompts)))
    calls = 0
    for index in range(exchanges):
        thinks = index == exchanges - 1 and random.random() < 0.7
        if has_tool and random.random() < 0.7:
            spans += tool_loop(random, calls, thinks)
            calls += 1
        else:
            question, thought, answer = plain_exchange(random, has_tool, sentences)
            spans.append(user_turn(random, question))
            spans += assistant_turn(thought if thinks else "", answer)
    return spans
