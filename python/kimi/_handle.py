"""Who owns a C object, and when it is released.

A Handle releases its object when the last reference to it goes. A call in progress has one, as its
argument, so close() only drops another: it cannot free what some thread is using, and there is no
count of users that a KeyboardInterrupt could leave wrong.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Generic, NoReturn, TypeVar

from ._errors import BusyError, ClosedError
from ._library import lib

if TYPE_CHECKING:
    from typing_extensions import Self


class Handle(ctypes.c_void_p):
    """An owning pointer. It starts as NULL, and is given to C as an output to fill."""

    kind: ClassVar[str]  # The C type is kimi_KIND.
    pid: int | None = None  # ctypes skips __init__ for the copies that it makes, which own nothing.

    def __init__(self) -> None:
        super().__init__()
        self.pid = os.getpid()
        self._lock = threading.Lock()

    def claim(self) -> threading.Lock:
        """The lock to hold during a call, and until all that the call lends has been copied.

        Only a `with` on the lock itself is sure to release it if a signal's handler raises.
        """
        if self._lock.locked():
            name = self.kind.replace("_", " ")
            raise BusyError(f"the {name} is in use by another call; it takes one at a time")
        return self._lock

    # Globals may be gone when the interpreter ends, and the system frees everything then anyway.
    def __del__(self, ending: Callable[[], bool] = sys.is_finalizing) -> None:
        if self and not ending() and self.pid == os.getpid():
            getattr(lib, f"kimi_{self.kind}_release")(self)


class Closeable:
    """A context manager that cannot be copied or pickled."""

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a kimi.{type(self).__name__} cannot be pickled or copied")


H = TypeVar("H", bound=Handle)


class Resource(Closeable, Generic[H]):
    """The public face of a Handle."""

    _owned: H | None = None

    @classmethod
    def _adopt(cls, handle: H) -> Self:
        self = cls.__new__(cls)
        self._owned = handle
        return self

    @property
    def _handle(self) -> H:
        handle = self._owned
        if handle is None:
            raise ClosedError(f"the {type(self).__name__} is closed")
        if handle.pid != os.getpid():
            raise ClosedError(
                f"the {type(self).__name__} belongs to process {handle.pid}, and cannot be used "
                "after a fork; make another in this process"
            )
        return handle

    @property
    def closed(self) -> bool:
        """Whether close() has been called."""
        return self._owned is None

    def close(self) -> None:
        """Makes later calls raise ClosedError. Callable from any thread, any number of times.

        Calls in progress, and objects that were made from this one, go on. Memory is freed with
        the last of them. Dropping the last reference to the object does the same.
        """
        self._owned = None


def handle_of(name: str, value: object, expected: type[H]) -> H:
    """The handle of an argument. C would take any pointer, so its kind is checked here."""
    handle = value._handle if isinstance(value, Resource) else None
    if not isinstance(handle, expected):
        wanted = expected.kind.title().replace("_", "")
        raise TypeError(f"{name} must be a kimi.{wanted}, not {type(value).__name__}")
    return handle
