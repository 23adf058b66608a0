"""The assistant's next message, as it is generated."""

import json
from collections.abc import Callable

from . import _abi as abi
from . import _convert as convert
from ._evaluation import SessionHandle
from ._events import ChatEvent, read_event
from ._functions import lib
from ._handle import Handle, Resource
from ._request import Request
from ._stream import Stream
from .openai_types import AssistantMessage


def take_message(function: Callable[..., None], handle: Handle) -> AssistantMessage:
    message: AssistantMessage = json.loads(convert.take_text(function, handle))
    return message


class ReplyHandle(abi.kimi_reply):
    """A claim on its session stands for one on the reply."""

    def __init__(self, session: SessionHandle, request: Request) -> None:
        super().__init__()
        self.session = session
        session.prepare(lambda: lib.kimi_reply_start(session, *request.arguments, self))


class Reply(Resource[ReplyHandle], Stream[ChatEvent]):
    """What Session.reply() gives: typed events, by `for` or `async for`.

    Each event generates one token at most, so Model.step() can drive many replies. After a failure
    or a cancellation, iterating again goes on where it stopped. Leave the session to the reply
    until it is done or closed.
    """

    def __init__(self, handle: ReplyHandle) -> None:
        super().__init__()
        self._owned = handle

    def message(self) -> AssistantMessage:
        """The message so far."""
        reply = self._handle
        with reply.session.claim():
            return take_message(lib.kimi_reply_message, reply)

    def finish(self) -> AssistantMessage:
        """Runs the reply to its end, passing over its events, and gives the message."""
        reply = self._handle
        message = reply.session.evaluate(lambda: take_message(lib.kimi_reply_finish, reply))
        self._items.clear()
        return message

    def _cancel(self) -> None:
        if (reply := self._owned) is not None:
            reply.session.cancel()

    def _exhausted(self) -> bool:
        return bool(lib.kimi_reply_done(self._handle))

    def _advance(self) -> None:
        reply = self._handle

        def call() -> None:
            event = abi.kimi_chat_event()
            try:
                lib.kimi_reply_next(reply, event)
            finally:  # Ctrl-C during a step is raised here, when the token has been made.
                if event.text.data:
                    self._items.append(read_event(event))

        reply.session.evaluate(call, adds=0)
