"""Opens a model, with the two callbacks that the library makes into Python."""

import contextlib
import logging
from collections.abc import Callable

from . import _abi as abi
from . import _threads as threads
from ._convert import read_name
from ._functions import lib

_logger = logging.getLogger("kimi")
_logger.addHandler(logging.NullHandler())


def _log(level: int, message: bytes, user_data: object) -> int:
    # Nothing can be raised through C, and no call fails for want of a message.
    with contextlib.suppress(BaseException):
        grave = level >= abi.KIMI_LOG_WARNING
        _logger.log(logging.WARNING if grave else logging.INFO, read_name(message))
    return 0


_on_log = abi.kimi_log_callback(_log)  # One for all models, so that it outlives each.


def open_model(
    path: bytes,
    options: abi.kimi_model_options,
    on_progress: Callable[[int, int], object] | None,
) -> abi.kimi_model:
    raised: list[BaseException] = []

    def report(loaded: int, total: int, user_data: object) -> int:
        try:
            if on_progress is not None:
                on_progress(loaded, total)
        except BaseException as error:
            raised.append(error)
        return bool(raised) or threads.interrupted()

    def call() -> abi.kimi_model:
        options.on_log = _on_log
        options.on_progress = abi.kimi_progress_callback(report)
        model = abi.kimi_model()
        try:
            lib.kimi_model_open(path, options, model)
        except Exception:
            if not raised:
                raise
        if raised:
            raise raised.pop()
        return model

    # There is nothing to cancel: report() stops the load.
    return threads.interruptibly(lambda: threads.cancellable(call, cancel=lambda: None))
