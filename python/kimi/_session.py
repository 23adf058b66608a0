"""One token sequence and its attention state."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import _abi as abi
from . import _convert as convert
from ._convert import StrPath, Tokens
from ._errors import InvalidArgumentError
from ._evaluation import SessionHandle
from ._functions import lib
from ._generation import Generation, GenerationHandle, generation_options
from ._handle import Resource, handle_of
from ._media import Media, Picture, as_media, media_array
from ._reply import Reply, ReplyHandle
from ._request import ChatOptions, JsonObject, build_request
from ._sampler import Sampler
from ._tokenizer import encode_options, tokenizer_of

if TYPE_CHECKING:
    from typing_extensions import Buffer, Unpack

    from ._model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionCounters:
    """A session's work since it was created or forked."""

    tokens_evaluated: int
    """That went through the model, even if they had before."""
    tokens_reused: int
    """That were appended, enqueued or synced, and did not have to."""
    draft_passes: int
    """Passes over the weights that verified drafts."""
    tokens_drafted: int
    """The drafts that those verified."""
    tokens_accepted: int
    """Those that became output. So such a pass yields 1 + tokens_accepted / draft_passes tokens."""


class LogitsHandle(abi.kimi_buffer):
    """A buffer that keeps its model open."""

    def __init__(self, model: abi.kimi_model) -> None:
        super().__init__()
        self.model = model


def _shown(media: Iterable[Picture] | None) -> ctypes.Array[abi.kimi_media] | None:
    if media is None:
        return None
    return media_array([as_media("each of media", each) for each in media])


class Session(Resource[SessionHandle]):
    """One token sequence and its attention state. len() counts its tokens, pending ones included.

    All sessions of a model share its steps and its cache. Calls from different threads or tasks
    are batched, and what any session has evaluated is not evaluated again while the cache has it.

    A session takes one call at a time, and a second raises BusyError; but cancel(), len(), ready,
    counters() and close() are for any thread at any time. Ctrl-C acts as cancel() does.

    A `prompt` is token ids, or text to encode as Tokenizer.encode() does. Any `media` take the
    place of its placeholders (ModelInfo.media_token), of which each picture and each chunk of a
    video has one.
    """

    def __init__(self, model: Model) -> None:
        """An empty session."""
        handle = SessionHandle(handle_of("model", model, abi.kimi_model))
        lib.kimi_session_create(handle.model, handle)
        self._owned = handle

    def __len__(self) -> int:
        return int(lib.kimi_session_size(self._handle))

    def __bool__(self) -> bool:
        """True, even if it is empty."""
        return True

    @property
    def ready(self) -> bool:
        """Whether it has tokens, and none is pending."""
        return bool(lib.kimi_session_ready(self._handle))

    def tokens(self) -> list[int]:
        """The tokens so far, pending ones included.

        Those of a picture or a chunk all have one negative id, which this session also takes for as
        long as it holds any of them.
        """
        session = self._handle
        data, count = ctypes.POINTER(abi.kimi_token)(), ctypes.c_uint64()
        with session.claim():
            lib.kimi_session_tokens(session, data, count)
            return data[: count.value]

    def counters(self) -> SessionCounters:
        """Reads the session's counters."""
        counters = abi.kimi_session_counters()
        lib.kimi_session_get_counters(self._handle, counters)
        return convert.read_struct(SessionCounters, counters)

    def append(
        self,
        prompt: str | Tokens | Media,
        *,
        media: Iterable[Picture] | None = None,
        parse_control_tokens: bool = False,
    ) -> None:
        """Evaluates any number of tokens. Raises ContextFullError if they do not fit.

        A Media as the prompt is appended within the markers that a chat would give it.
        """
        session = self._handle
        shown = _shown(media)
        if isinstance(prompt, Media):
            if shown or parse_control_tokens:
                raise InvalidArgumentError("a prompt that is a Media takes no other argument")
            alone = prompt._handle
            session.evaluate(lambda: lib.kimi_session_append_media(session, alone))
        elif shown is not None:
            ids = self._ids(prompt, parse_control_tokens)
            append = lib.kimi_session_append_with_media
            session.evaluate(lambda: append(session, ids, len(ids), shown, len(shown)))
        elif isinstance(prompt, str):
            text, options = convert.text("prompt", prompt), encode_options(parse_control_tokens)
            session.evaluate(
                lambda: lib.kimi_session_append_text(session, text, len(text), options)
            )
        elif ids := self._ids(prompt, parse_control_tokens):
            session.evaluate(lambda: lib.kimi_session_append(session, ids, len(ids)), adds=len(ids))

    def append_with_logits(
        self, prompt: str | Tokens, *, parse_control_tokens: bool = False
    ) -> memoryview[float]:
        """As append(), and gives the logits after each token: float32, [tokens, vocab_size]."""
        session = self._handle
        ids = self._ids(prompt, parse_control_tokens)
        if not ids:
            raise InvalidArgumentError("the prompt is empty, so it has no logits")
        info = abi.kimi_model_info()
        lib.kimi_model_get_info(session.model, info)
        kind = ctypes.c_float * (len(ids) * info.vocab_size)
        # It may be gigabytes, which a mapping leaves untouched until the library writes them.
        memory = mmap.mmap(-1, ctypes.sizeof(kind), mmap.MAP_PRIVATE)
        rows = kind.from_buffer(memory)
        session.evaluate(
            lambda: lib.kimi_session_append_with_logits(session, ids, len(ids), rows, len(rows)),
            adds=len(ids),
        )
        return memoryview(memory).cast("f", (len(ids), info.vocab_size))

    def enqueue(
        self,
        prompt: str | Tokens,
        *,
        media: Iterable[Picture] | None = None,
        parse_control_tokens: bool = False,
    ) -> None:
        """Adds tokens, which are pending until Model.step() or a call that needs logits."""
        session = self._handle
        ids = self._ids(prompt, parse_control_tokens)
        if (shown := _shown(media)) is not None:
            enqueue = lib.kimi_session_enqueue_with_media
            session.prepare(lambda: enqueue(session, ids, len(ids), shown, len(shown)))
        else:
            with session.edit():
                lib.kimi_session_enqueue(session, ids, len(ids))

    def sync(
        self,
        prompt: str | Tokens,
        *,
        media: Iterable[Picture] | None = None,
        parse_control_tokens: bool = False,
    ) -> None:
        """Makes the session hold exactly these tokens, and evaluates only what is not known."""
        session = self._handle
        ids = self._ids(prompt, parse_control_tokens)
        if (shown := _shown(media)) is not None:
            sync = lib.kimi_session_sync_with_media
            session.evaluate(lambda: sync(session, ids, len(ids), shown, len(shown)))
        else:
            session.evaluate(lambda: lib.kimi_session_sync(session, ids, len(ids)))

    def rewind(self, size: int) -> None:
        """Keeps the first `size` tokens, and evaluates nothing yet.

        A model with recurrent state replays from the nearest checkpoint when it is next evaluated.
        """
        session = self._handle
        with session.edit():
            lib.kimi_session_rewind(session, convert.integer("size", size))

    def fork(self) -> Session:
        """A new session with the same tokens. The two share their state."""
        session = self._handle
        fork = SessionHandle(session.model)
        with session.claim():
            lib.kimi_session_fork(session, fork)
        return Session._adopt(fork)

    def clear(self) -> None:
        """Empties the session, lets go of its cache, and withdraws a cancel() that nothing met."""
        session = self._handle
        with session.edit():
            session.cancel_wanted = False
            lib.kimi_session_clear(session)

    def cancel(self) -> None:
        """Makes the evaluation in progress, or else the next one, raise CancelledError.

        A cancelled append() or sync() keeps the new tokens of its finished steps: see len(), and
        append the rest or sync again to resume. Callable from any thread or a signal's handler.
        """
        self._handle.cancel()

    def withdraw_cancel(self) -> None:
        """Forgets a cancel() that no evaluation has met, such as one that came too late."""
        session = self._handle
        session.cancel_wanted = False
        session.drop_stale_cancel()

    def logits(self) -> memoryview[float]:
        """The score of each possible next token: finite float32, read-only.

        numpy.asarray() views them without a copy. They never change, whatever becomes of the
        session, and keep the model's memory until they are dropped. Pending tokens are evaluated
        first. Raises FailedPreconditionError if the session is empty.
        """
        session = self._handle
        buffer = LogitsHandle(session.model)
        session.evaluate(lambda: lib.kimi_session_share_logits(session, buffer), adds=0)
        return convert.view_buffer(buffer).cast("f")

    def generate(
        self,
        sampler: Sampler | None = None,
        *,
        max_tokens: int | None = None,
        stop: str | Iterable[str] | None = None,
        stop_tokens: Tokens | None = None,
        ignore_eos: bool = False,
    ) -> Generation:
        """Continues the session as the result is iterated. It evaluates nothing yet.

        Raises FailedPreconditionError if the session is empty, and ContextFullError if it is full.

        Args:
            sampler: By default Sampler(), which draws from the model's distribution.
            max_tokens: None: no limit but the context.
            stop: Texts that end the generation, wherever token boundaries fall.
            stop_tokens: Tokens that end it, besides the model's own.
            ignore_eos: Whether to carry on past the model's own stop tokens.
        """
        options = generation_options(max_tokens, stop, stop_tokens, ignore_eos)
        chooser = handle_of("sampler", Sampler() if sampler is None else sampler, abi.kimi_sampler)
        return Generation(GenerationHandle(self._handle, chooser, options))

    def reply(self, messages: Iterable[JsonObject], **options: Unpack[ChatOptions]) -> Reply:
        """Starts the assistant's next message. It checks everything, and evaluates nothing yet.

        The session comes to hold the conversation's prompt. What it or the cache has of that is
        not evaluated again, so give each turn the whole conversation.
        """
        return Reply(ReplyHandle(self._handle, build_request(messages, options)))

    def save(self, path: StrPath, *, sampler: Sampler | None = None) -> None:
        """Writes the session's tokens, state and logits, and `sampler` if there is one.

        Pending tokens are evaluated first. However the call or the process ends, `path` is the
        old file or the new.
        """
        name = convert.path("path", path)
        self._transfer(
            sampler, lambda session, sampler: lib.kimi_session_save(session, name, sampler)
        )

    def save_to_memory(self, *, sampler: Sampler | None = None) -> bytes:
        """The bytes that save() would write."""
        buffer = abi.kimi_buffer()
        self._transfer(
            sampler,
            lambda session, sampler: lib.kimi_session_save_to_memory(session, sampler, buffer),
        )
        return bytes(convert.view_buffer(buffer))

    def restore(self, path: StrPath, *, sampler: Sampler | None = None) -> None:
        """Becomes the session that was saved, bit for bit, and `sampler` the one saved with it.

        Raises DataLossError if the data is damaged, and FailedPreconditionError if it is from
        another model, cache type, precision, `dense_bits` or YaRN setting. Other sessions may
        reuse what is restored, so restore only data that you trust.
        """
        name = convert.path("path", path)
        self._transfer(
            sampler, lambda session, sampler: lib.kimi_session_restore(session, name, sampler)
        )

    def restore_from_memory(self, data: Buffer, *, sampler: Sampler | None = None) -> None:
        """As restore(), from the bytes of a saved session."""
        saved = data if isinstance(data, bytes) else memoryview(data).tobytes()
        restore = lib.kimi_session_restore_from_memory
        self._transfer(
            sampler, lambda session, sampler: restore(session, saved, len(saved), sampler)
        )

    def _ids(
        self, prompt: str | Tokens, parse_control_tokens: bool
    ) -> ctypes.Array[ctypes.c_int32]:
        if isinstance(prompt, str):
            tokenizer = tokenizer_of(self._handle.model)
            prompt = tokenizer.encode(prompt, parse_control_tokens=parse_control_tokens)
        elif parse_control_tokens:
            raise InvalidArgumentError("parse_control_tokens is for text, but the prompt is ids")
        return convert.tokens("prompt", prompt)

    def _transfer(
        self,
        sampler: Sampler | None,
        function: Callable[[SessionHandle, abi.kimi_sampler | None], None],
    ) -> None:
        """Saves or restores, with both the session and any sampler claimed."""
        session = self._handle
        chooser = None if sampler is None else handle_of("sampler", sampler, abi.kimi_sampler)

        def call() -> None:
            with contextlib.nullcontext() if chooser is None else chooser.claim():
                function(session, chooser)

        session.evaluate(call)
