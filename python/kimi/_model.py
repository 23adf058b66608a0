"""Weights, threads and the attention cache."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _abi as abi
from . import _convert as convert
from ._completion import Answer, ChatStream
from ._convert import StrPath, Tokens
from ._errors import Error, InvalidArgumentError, NotFoundError
from ._evaluation import SessionHandle, step
from ._functions import lib
from ._handle import Resource, handle_of
from ._hub import is_repository, open_pretrained
from ._loading import LoadProgress, open_model
from ._model_info import ModelCounters, ModelInfo, read_info
from ._model_options import ModelOptions, model_options
from ._options import CompletionOptions, split_options
from ._request import ChatOptions, JsonObject
from ._sampler import Sampler
from ._session import Session
from ._threads import to_thread
from ._tokenizer import Tokenizer, tokenizer_of
from .openai_types import ChatCompletion, StreamOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Model(Resource[abi.kimi_model]):
    """A checkpoint that is ready to run. Any number of threads may use it at once."""

    def __init__(
        self,
        path: StrPath,
        *,
        on_progress: Callable[[LoadProgress], object] | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        """Opens a checkpoint as it was downloaded. Ctrl-C stops it.

        `info` says what each None or "auto" resolved to. Remarks go to the logger "kimi".

        Args:
            path: A folder, or any one of its safetensors or GGUF files. They must not change while
                the model lives.
            on_progress: Called often while weights are read, maybe on another thread. An exception
                from it stops the load, and is raised here.
            options: The keys of ModelOptions, such as `device`, `context` and `memory_limit`.
        """
        name = convert.path("path", path)
        try:
            self._owned = open_model(name, model_options(options), on_progress)
        except NotFoundError as error:
            if not is_repository(path):
                raise
            hint = "for a model on the Hugging Face Hub, use Model.from_pretrained()"
            raise NotFoundError(f"{error}; {hint}") from None
        self._info = read_info(self._owned)

    @classmethod
    def from_pretrained(
        cls,
        repo_id: str,
        filename: str | None = None,
        *,
        revision: str | None = None,
        **options: Any,
    ) -> Model:
        """Downloads a model into the Hugging Face cache, unless it is there, and opens it.

        It needs huggingface_hub, whose settings and download errors it has. If the hub cannot be
        reached, the cache alone is used.

        Args:
            repo_id: Such as "moonshotai/Kimi-K2.5".
            filename: A path or pattern, such as "*Q4_0*", that matches a file of one model. All
                its splits come too, and an mmproj. None: the safetensors, or else the only GGUF.
            revision: A branch, tag or commit. None: "main".
            options: As for Model(). A `draft` such as "Inferact/Kimi-K3-DSpark", a str that is no
                path here, is a repository too, whose main branch is downloaded.
        """
        return open_pretrained(cls, repo_id, filename, revision, options)

    @property
    def info(self) -> ModelInfo:
        """Describes the model, even after close()."""
        return self._info

    @property
    def tokenizer(self) -> Tokenizer:
        """A new object each time. Raises the reason if there is none; ids work without one."""
        return tokenizer_of(self._handle)

    def counters(self) -> ModelCounters:
        """Reads the model's counters, all at one moment."""
        counters = abi.kimi_model_counters()
        lib.kimi_model_get_counters(self._handle, counters)
        return convert.read_struct(ModelCounters, counters)

    def check_health(self) -> None:
        """Raises DeviceFailureError once a GPU has failed or a rank is lost. It does not wait."""
        lib.kimi_model_check_health(self._handle)

    def clear_cache(self) -> None:
        """Forgets every checkpoint and encoded picture, and the prefixes that no session holds."""
        lib.kimi_model_clear_cache(self._handle)

    @overload
    def step(
        self, sessions: Iterable[Session], *, return_exceptions: Literal[False] = False
    ) -> None: ...

    @overload
    def step(
        self, sessions: Iterable[Session], *, return_exceptions: Literal[True]
    ) -> list[Error | None]: ...

    def step(
        self, sessions: Iterable[Session], *, return_exceptions: bool = False
    ) -> list[Error | None] | None:
        """Lets one thread drive many sessions: runs one step over their pending tokens.

        It may take more steps for all to become `ready`. A session that fails, or is cancelled,
        keeps its pending tokens and does not disturb the rest. The first such failure is raised;
        or with `return_exceptions`, the result has None or an exception for each session.
        """
        handles = [handle_of("each session", session, SessionHandle) for session in sessions]
        outcomes = step(self._handle, handles)
        if return_exceptions:
            return outcomes
        for error in outcomes:
            if error is not None:
                # A copy: its traceback has this frame, and a cycle would keep the sessions.
                raise copy.copy(error)
        return None

    def complete(self, prompt: str | Tokens, **options: Unpack[CompletionOptions]) -> str:
        """The text that continues `prompt`, in a session of its own.

        The options are those of Session.generate() and Sampler(). Use these to stream, or to get
        more than the text.
        """
        sampling, limits = split_options(options)
        if sampling.get("logprobs"):
            raise InvalidArgumentError(
                "complete() gives only text; Session.generate() has logprobs"
            )
        self.tokenizer.close()  # Without one it raises, where a generation would have no text.
        with Session(self) as session:
            session.enqueue(prompt)
            events = session.generate(Sampler(**sampling), **limits)
            return "".join(event.text for event in events)

    async def acomplete(self, prompt: str | Tokens, **options: Unpack[CompletionOptions]) -> str:
        """complete() for asyncio. Cancelling the task cancels the evaluation."""
        return await to_thread(self.complete, prompt, **options)

    @overload
    def chat(
        self,
        messages: Iterable[JsonObject],
        *,
        stream: Literal[False] = False,
        model: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatCompletion: ...

    @overload
    def chat(
        self,
        messages: Iterable[JsonObject],
        *,
        stream: Literal[True],
        stream_options: StreamOptions | None = None,
        model: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatStream: ...

    @overload
    def chat(
        self,
        messages: Iterable[JsonObject],
        *,
        stream: bool,
        stream_options: StreamOptions | None = None,
        model: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatCompletion | ChatStream: ...

    def chat(
        self,
        messages: Iterable[JsonObject],
        *,
        stream: bool = False,
        stream_options: StreamOptions | None = None,
        model: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatCompletion | ChatStream:
        """Answers a conversation as OpenAI's chat.completions.create() does, in plain dicts.

        Each call has a session of its own, and starts from whatever the cache has of its prompt.
        A bad request is raised here, even for a stream.

        Args:
            messages: The whole conversation. None of its text can become a control token. A list
                of parts may hold pictures and videos: see openai_types.ContentPart.
            stream: Whether to give chunks as they are generated.
            stream_options: With `include_usage`, the usage is in an extra chunk with no choices.
            model: The name to put in the answer. None: the checkpoint's.
            options: Tools, a response format, thinking, sampling and limits: see ChatOptions.
        """
        if stream_options and (not stream or set(stream_options) != {"include_usage"}):
            raise InvalidArgumentError("stream_options needs stream, and takes only include_usage")
        with Session(self) as session:
            reply = session.reply(messages, **options)
        answer = Answer(reply, self.tokenizer, self._info.name if model is None else model)
        if not stream:
            return answer.whole()
        return ChatStream(answer, bool(stream_options and stream_options["include_usage"]))

    @overload
    async def achat(
        self,
        messages: Iterable[JsonObject],
        *,
        stream: Literal[False] = False,
        model: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatCompletion: ...

    @overload
    async def achat(
        self,
        messages: Iterable[JsonObject],
        *,
        stream: Literal[True],
        stream_options: StreamOptions | None = None,
        model: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatStream: ...

    @overload
    async def achat(
        self,
        messages: Iterable[JsonObject],
        *,
        stream: bool,
        stream_options: StreamOptions | None = None,
        model: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatCompletion | ChatStream: ...

    async def achat(
        self,
        messages: Iterable[JsonObject],
        *,
        stream: bool = False,
        stream_options: StreamOptions | None = None,
        model: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatCompletion | ChatStream:
        """chat() for asyncio. Cancelling the task cancels the evaluation.

        Chats that are awaited at the same time share the model's steps.
        """
        return await to_thread(
            lambda: self.chat(
                messages, stream=stream, stream_options=stream_options, model=model, **options
            )
        )
