"""Lets Ctrl-C, a task's cancellation and the interpreter's exit stop a call into the library.

Python runs signal handlers only on the main thread, and only between its own instructions. So a
long call from there is a job for a worker, while the main thread waits in Python. A coroutine's
call is one too. Whoever gives up waiting cancels what the job is evaluating.
"""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from ._errors import CancelledError

P = ParamSpec("P")
T = TypeVar("T")

_IDLE_SECONDS = 1.0  # A worker with nothing to do ends after this long.
_POLL_SECONDS = 0.05  # A signal that another thread receives does not wake the main one.


class _Job(Generic[T]):
    def __init__(self, function: Callable[[], T], on_finish: Callable[[], object]) -> None:
        self._function = function
        self._context = contextvars.copy_context()
        self._on_finish = on_finish
        self._result: T
        self._error: BaseException | None = None
        self.started = self.finished = self.interrupted = False

    def run(self) -> None:
        self.started = True
        _local.job = self
        try:
            if not self.interrupted:
                self._result = self._context.run(self._function)
        except BaseException as error:
            self._error = error
        _local.job = None
        del self._function

    def finish(self) -> None:
        self.finished = True
        self._on_finish()

    def interrupt(self) -> bool:
        """Stops the job. Gives whether it has started, and so must be waited for."""
        self.interrupted = True
        for job, cancel in _calls.copy().values():
            if job is self:
                cancel()
        return self.started

    def take(self) -> T:
        """Returns or raises the outcome."""
        if self._error is not None:
            raise self._error
        return self._result

    def forget(self) -> None:
        """Drops the outcome. An error's traceback leads back here, and holds handles."""
        self._error = None
        vars(self).pop("_result", None)


class _Local(threading.local):
    job: _Job[Any] | None = None


_local = _Local()
_idle: list[queue.SimpleQueue[_Job[Any]]] = []  # The inboxes of workers that have no job.
_handover = threading.RLock()  # Keeps a worker from ending as it is given one.
_calls: dict[object, tuple[_Job[Any] | None, Callable[[], None]]] = {}  # See cancellable().
_exiting = False


def _serve(inbox: queue.SimpleQueue[_Job[Any]]) -> None:
    while True:
        try:
            job = inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            with _handover:
                if not inbox.empty():
                    continue
                with contextlib.suppress(ValueError):  # Ctrl-C came between taking and using it.
                    _idle.remove(inbox)
                return
        job.run()
        _idle.append(inbox)
        job.finish()
        del job


def _submit(job: _Job[Any]) -> None:
    """No job waits for a worker, since calls must be in the library together to share a step."""
    with _handover:
        if _idle:
            _idle.pop().put(job)
            return
    inbox: queue.SimpleQueue[_Job[Any]] = queue.SimpleQueue()
    inbox.put(job)
    threading.Thread(target=_serve, args=(inbox,), name="kimi", daemon=True).start()


def on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def interrupted() -> bool:
    """Whether the calling thread's work is no longer wanted."""
    job = _local.job
    return (job is not None and job.interrupted) or (_exiting and not on_main_thread())


def cancellable(call: Callable[[], T], cancel: Callable[[], None]) -> T:
    """Makes a call that evaluates or loads. `cancel` is used if it becomes interrupted()."""
    if on_main_thread():
        return call()
    key = object()
    _calls[key] = (_local.job, cancel)
    try:
        if interrupted():
            raise CancelledError("the call was cancelled")
        return call()
    except CancelledError:
        if _exiting:
            raise SystemExit from None  # Which ends a thread silently.
        raise
    finally:
        _calls.pop(key, None)  # A fork in a callback has cleared them.


def interruptibly(function: Callable[[], T]) -> T:
    """Calls `function` so that signal handlers run meanwhile. One that raises interrupts it."""
    if not on_main_thread() or _exiting:
        return function()
    wake: queue.SimpleQueue[None] = queue.SimpleQueue()
    job = _Job(function, functools.partial(wake.put, None))

    def wait() -> None:
        while not job.finished:
            with contextlib.suppress(queue.Empty):
                wake.get(timeout=_POLL_SECONDS)

    try:
        try:
            _submit(job)
        except RuntimeError:  # No thread can be started, as in some versions' exit handlers.
            if job.interrupt():
                raise
        else:
            wait()
            return job.take()
    except BaseException:
        if job.interrupt():
            wait()  # A second Ctrl-C gives this up too. The job keeps what it uses.
        raise
    finally:
        job.forget()
    return function()


async def to_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Awaits a blocking call, such as `to_thread(session.append, prompt)`, on another thread.

    Unlike with asyncio.to_thread(), cancelling the task cancels what the call is evaluating or
    loading, and waits for it to stop, so that the session is free afterwards. Any number of calls
    run at once, and share the model's steps.
    """
    import asyncio  # It takes longer to import than all of this package.

    loop = asyncio.get_running_loop()
    finished = asyncio.Event()

    def wake() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(finished.set)

    job = _Job(functools.partial(function, *args, **kwargs), wake)
    try:
        _submit(job)
        await finished.wait()
        return job.take()
    except BaseException as error:
        if job.interrupt() and isinstance(error, asyncio.CancelledError):
            await finished.wait()
        raise
    finally:
        job.forget()


@atexit.register
def _stop_calls() -> None:
    """Gets daemon threads out of the library, and keeps them out.

    Once the interpreter is finalising, it kills a thread that asks for the GIL. In a log or
    progress callback, with C++ frames on the stack, that would abort the process.
    """
    global _exiting
    _exiting = True
    for _, cancel in _calls.copy().values():
        cancel()
    while _calls:
        time.sleep(0.001)


def _forget_threads() -> None:
    global _handover
    _handover = threading.RLock()
    _idle.clear()
    _calls.clear()


os.register_at_fork(after_in_child=_forget_threads)
