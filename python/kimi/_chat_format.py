"""Prompts and replies without a model, for running one some other way."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

from . import _abi as abi
from . import _convert as convert
from ._convert import Tokens
from ._events import ChatEvent, read_event
from ._functions import lib
from ._handle import Resource, handle_of
from ._options import GenerationOptions, SamplerOptions, unpack_options
from ._reply import take_message
from ._request import JsonObject, Request
from ._tokenizer import Tokenizer
from .openai_types import AssistantMessage


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatFormatInfo:
    """What a family can do. The last three say which of a request's preferences have an effect."""

    family: str
    """One of moonlight, k2, k2-thinking, k2.5, k2.6 and k3."""
    has_tools: bool
    has_thinking: bool
    has_media: bool
    switches_thinking: bool
    has_thinking_effort: bool
    switches_preserve_thinking: bool


class ChatFormat(Resource[abi.kimi_chat_format]):
    """How a family of models writes conversations. Any number of threads may use it at once.

    A `request` is the body of an OpenAI chat request, as a server gets it: keys such as `model`
    and `stream`, and unknown ones, are passed over. None of its text can become a control token.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        """Recognises the family from the tokenizer's control tokens and its chat template."""
        handle = abi.kimi_chat_format()
        lib.kimi_chat_format_create(handle_of("tokenizer", tokenizer, abi.kimi_tokenizer), handle)
        self._owned = handle

    @property
    def info(self) -> ChatFormatInfo:
        """Describes the family."""
        info = abi.kimi_chat_format_info()
        lib.kimi_chat_format_get_info(self._handle, info)
        return ChatFormatInfo(
            family=info.family.decode(),
            has_tools=bool(info.has_tools),
            has_thinking=bool(info.has_thinking),
            has_media=bool(info.has_media),
            switches_thinking=bool(info.switches_thinking),
            has_thinking_effort=bool(info.has_thinking_effort),
            switches_preserve_thinking=bool(info.switches_preserve_thinking),
        )

    def render(self, request: JsonObject) -> list[int]:
        """The prompt, up to where the reply begins.

        It has one placeholder for each picture and each chunk of a video, as Session.append() takes
        them.
        """
        read = Request(request)
        return convert.take_tokens(lib.kimi_chat_format_render, self._handle, *read.arguments)

    def read_options(self, request: JsonObject) -> tuple[SamplerOptions, GenerationOptions]:
        """What Moonshot recommends for the family, changed as the request says."""
        read = Request(request)
        options = abi.kimi_json_options()
        lib.kimi_chat_format_read_options(self._handle, *read.arguments, options)
        return unpack_options(options)


class ReplyParser(Resource[abi.kimi_reply_parser]):
    """Turns tokens that were generated elsewhere into the events of a Reply.

    They have no `sample`, and no count of the prompt. They do not depend on how the tokens are
    divided among calls, except in where texts are cut. It takes one call at a time.
    """

    def __init__(self, format: ChatFormat, request: JsonObject) -> None:
        """Begins the reply to `request`."""
        read = Request(request)
        family = handle_of("format", format, abi.kimi_chat_format)
        handle = abi.kimi_reply_parser()
        lib.kimi_reply_parser_create(family, *read.arguments, handle)
        self._owned = handle

    def feed(self, tokens: Tokens) -> list[ChatEvent]:
        """The events of `tokens`. Whatever follows a stop token or string is passed over."""
        ids = convert.tokens("tokens", tokens)
        return self._events(lib.kimi_reply_parser_feed, ids, len(ids))

    def end(self) -> list[ChatEvent]:
        """Ends the reply as cut short, unless it has ended, and gives the last events."""
        return self._events(lib.kimi_reply_parser_end)

    def message(self) -> AssistantMessage:
        """The message so far."""
        parser = self._handle
        with parser.claim():
            return take_message(lib.kimi_reply_parser_message, parser)

    def _events(self, function: Callable[..., None], *arguments: object) -> list[ChatEvent]:
        parser = self._handle
        count, event = ctypes.c_uint64(), abi.kimi_chat_event()
        events = []
        with parser.claim():
            function(parser, *arguments, count)
            for index in range(count.value):
                lib.kimi_reply_parser_get_event(parser, index, event)
                events.append(read_event(event))
        return events
