"""Chat requests, which cross to C as JSON."""

import json
import math
import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from . import _convert as convert
from ._attachments import detach, is_list
from ._errors import InvalidArgumentError
from ._media import media_array

JsonObject: TypeAlias = Mapping[str, Any]


class ChatOptions(TypedDict, total=False):
    """The keys of an OpenAI chat request that the library acts on, besides `messages`.

    None counts as absent. Sampling defaults to what Moonshot recommends for the model.
    """

    tools: Iterable[JsonObject] | None
    tool_choice: str | JsonObject | None
    parallel_tool_calls: bool | None
    response_format: JsonObject | None
    continue_final_message: bool | None

    reasoning_effort: str | None
    thinking: JsonObject | None
    enable_thinking: bool | None
    chat_template_kwargs: JsonObject | None

    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    penalty_window: int | None
    logit_bias: Mapping[int, float] | Mapping[str, float] | None
    seed: int | None
    logprobs: bool | None
    top_logprobs: int | None

    max_tokens: int | None
    max_completion_tokens: int | None
    stop: str | Sequence[str] | None
    stop_token_ids: Sequence[int] | None
    ignore_eos: bool | None

    n: Literal[1] | None
    store: Literal[False] | None


_ADVICE = {
    "extra_body": "pass its items as keywords",
    "timeout": "use asyncio.wait_for() on achat(), or close a stream from another thread",
    "user": "nothing is sent or recorded, so leave it out",
}
_TEMPLATE_KEYS = ("thinking", "enable_thinking", "thinking_effort", "preserve_thinking")


def _plain(value: object) -> object:
    """What the json module does not know by itself, such as generators and NumPy's numbers."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if callable(dump := getattr(value, "model_dump", None)):  # Such as a message of `openai`.
        return dump(exclude_none=True)
    if is_list(value):
        return list(value)
    raise TypeError(f"a request cannot hold {type(value).__name__}; use dicts, lists and strings")


def encode_request(request: JsonObject) -> bytes:
    if isinstance(biases := request.get("logit_bias"), Mapping):
        # JSON has no infinity, and no logit can make up for the lowest float.
        lowest = {token: -sys.float_info.max for token, b in biases.items() if b == -math.inf}
        request = {**request, "logit_bias": {**biases, **lowest}}
    try:
        text = json.dumps(request, ensure_ascii=False, allow_nan=False, default=_plain)
    except ValueError as error:
        raise InvalidArgumentError(f"the request cannot be written as JSON: {error}") from None
    return convert.text("the request", text)


class Request:
    """A request as C takes it. `arguments` are its JSON and its media, each with its size."""

    def __init__(self, request: JsonObject) -> None:
        body, media = detach(request)
        text = encode_request(body)
        self.arguments = (text, len(text), media_array(media), len(media))


def build_request(messages: Iterable[JsonObject], options: ChatOptions) -> Request:
    """A server passes over the keys that it does not know. Among arguments they are mistakes."""
    for key in options:
        if key not in ChatOptions.__optional_keys__:
            advice = _ADVICE.get(key, "kimi.ChatOptions lists those it has")
            raise TypeError(f"a chat has no option {key!r}; {advice}")
    if options.get("n") not in (None, 1):
        raise InvalidArgumentError("n must be 1; make more calls at once, and they are batched")
    if options.get("store"):
        raise InvalidArgumentError("store must be False, as no answer is kept")
    for key in options.get("chat_template_kwargs") or ():
        if key not in _TEMPLATE_KEYS:
            raise InvalidArgumentError(
                f"chat_template_kwargs has {key!r}, but takes only {', '.join(_TEMPLATE_KEYS)}"
            )
    if (seed := options.get("seed")) is not None:
        convert.integer("seed", seed)  # Elsewhere -1 asks for a random one.
    return Request({"messages": messages, **options})
