"""Runs the calls that evaluate a session's tokens: on which thread, and what cancels them."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from . import _abi as abi
from . import _threads as threads
from ._errors import CancelledError, Error, InvalidArgumentError
from ._frames import reading_frames
from ._functions import lib, take_error

T = TypeVar("T")


class SessionHandle(abi.kimi_session):
    """A session, as it is shared with its generations and replies."""

    def __init__(self, model: abi.kimi_model) -> None:
        super().__init__()
        self.model = model

        # Whether the user has a cancel outstanding. C keeps any cancel until an evaluation meets
        # it, so one that came too late for an interrupted call must be told from the user's.
        self.cancel_wanted = False

        # The model's count of pre-emptions when the session last had one token pending at most.
        self._caught_up_at: int | None = None

    def edit(self) -> threading.Lock:
        """claim(), for a call that may leave many tokens to be evaluated."""
        self._caught_up_at = None
        return self.claim()

    def prepare(self, call: Callable[[], None]) -> None:
        """Makes a call that leaves tokens pending, but may first take long over their media."""
        self._caught_up_at = None
        threads.interruptibly(functools.partial(self._run, call))

    def evaluate(self, call: Callable[[], T], *, adds: int | None = None) -> T:
        """Claims the session, and makes a call that may evaluate it.

        `adds` is for calls that evaluate all that is pending: how many tokens they append first.
        The main thread hands a call to a worker, unless it is a step of decoding that has nothing
        to wait for and nothing to evaluate again. That is too short to need it, or to pay for it.
        """
        if not threads.on_main_thread() or (adds == 0 and lib.kimi_session_ready(self)):
            return self._run(call)
        counters = abi.kimi_model_counters()
        lib.kimi_model_get_counters(self.model, counters)
        is_alone = counters.sessions_running + counters.sessions_waiting == 0
        if adds in (0, 1) and is_alone and self._caught_up_at == counters.preemptions:
            return self._run(call)
        self._caught_up_at = None
        result = threads.interruptibly(functools.partial(self._run, call))
        if adds == 0 or lib.kimi_session_ready(self):
            self._caught_up_at = counters.preemptions
        return result

    def _run(self, call: Callable[[], T]) -> T:
        with self.claim():
            self.drop_stale_cancel()
            try:
                return threads.cancellable(lambda: reading_frames(call), self.interrupt)
            except CancelledError:
                self._caught_up_at = None
                self.cancel_wanted = False
                raise

    def cancel(self) -> None:
        self.cancel_wanted = True
        self.interrupt()

    def interrupt(self) -> None:
        """Cancels the call in progress, and no later one."""
        lib.kimi_session_cancel(self)

    def drop_stale_cancel(self) -> None:
        """In this order, so that a cancel() from another thread is not lost."""
        lib.kimi_session_withdraw_cancel(self)
        if self.cancel_wanted:
            self.interrupt()


def step(model: abi.kimi_model, sessions: Sequence[SessionHandle]) -> list[Error | None]:
    """Runs one step, and gives each session's outcome."""
    count = len(sessions)
    if len({session.value for session in sessions}) < count:
        raise InvalidArgumentError("a session is listed twice in one step")
    pointers = (abi.kimi_session * count)(*(session.value for session in sessions))
    errors = (abi.kimi_error * count)()

    def interrupt() -> None:
        for session in sessions:
            session.interrupt()

    def outcome(session: SessionHandle, error: abi.kimi_error) -> Error | None:
        failure = take_error(error) if error else None
        if isinstance(failure, CancelledError):
            session.cancel_wanted = False
        return failure

    def run() -> list[Error | None]:
        with contextlib.ExitStack() as claims:
            for session in sessions:
                claims.enter_context(session.claim())
                session.drop_stale_cancel()
            call = functools.partial(lib.kimi_model_step, model, pointers, count, errors)
            threads.cancellable(call, interrupt)
            return list(map(outcome, sessions, errors))

    return threads.interruptibly(run)
