"""The callback through which the library reads a video's frames from Python."""

import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from . import _abi as abi
from . import _threads as threads
from ._errors import CancelledError, Error, IoError
from ._functions import lib

T = TypeVar("T")


class VideoHandle(abi.kimi_media):
    """A video that reads its frames when they are wanted.

    It owns `read`, so C needs no release callback, and the garbage collector sees any cycle. The
    library reads only during a call that was given the video, and such a call keeps this handle.
    """

    def __init__(
        self, source: abi.kimi_video_source, read: Callable[[int], abi.kimi_media]
    ) -> None:
        super().__init__()
        self.read = read
        _videos[id(self)] = self
        source.read, source.user_data = _on_frame, id(self)
        lib.kimi_media_from_video(source, self)


class _Local(threading.local):
    raised: BaseException | None = None  # By a reader, in this thread's call.


_local = _Local()
_videos: weakref.WeakValueDictionary[int, VideoHandle] = weakref.WeakValueDictionary()


def _read_frame(frame: int, out: object, key: int) -> int:
    try:
        if threads.interrupted():
            return CancelledError.code
        lib.kimi_media_clone(_videos[key].read(frame), out)
    except BaseException as error:  # Nothing can be raised through C.
        _local.raised = error
        return IoError.code
    return 0


_on_frame = abi.kimi_frame_callback(_read_frame)  # One for all videos, so that it outlives each.


def reading_frames(call: Callable[[], T]) -> T:
    """Makes a call that may read frames. If a reader raises an exception, so does this."""
    try:
        return call()
    except Error:
        if _local.raised is None:
            raise
    try:
        raise _local.raised
    finally:
        _local.raised = None
