"""One exception for each of the library's error codes."""

from typing import ClassVar


class Error(Exception):
    """A failure of the library. The message names the cause and says what to do.

    A call that fails changes nothing, except as Session.cancel() describes.
    """

    code: ClassVar[int] = -1
    """The number of the error in the C API."""


class InvalidArgumentError(Error, ValueError):
    """A value from the caller is out of range or malformed."""

    code = 1


class NotFoundError(Error, FileNotFoundError, LookupError):
    """A file, tensor or token is missing."""

    code = 2


class DataLossError(Error, ValueError):
    """A file is damaged, incomplete or contradicts itself."""

    code = 3


class UnsupportedError(Error, NotImplementedError):
    """A valid model, format or option cannot be run."""

    code = 4


class IoError(Error, OSError):
    """The operating system refused to read or write."""

    code = 5


class OutOfMemoryError(Error, MemoryError):
    """Memory or threads ran out."""

    code = 6


class ContextFullError(Error, ValueError):
    """The session has no room for these tokens."""

    code = 7


class CancelledError(Error, RuntimeError):
    """Session.cancel() stopped the call. It is unrelated to asyncio.CancelledError."""

    code = 8


class FailedPreconditionError(Error, RuntimeError):
    """The object is not in a state that allows the call."""

    code = 9


class BusyError(Error, RuntimeError):
    """Another thread or task is using the object."""

    code = 10


class NonFiniteError(Error, FloatingPointError):
    """Logits hold NaN or infinity."""

    code = 11


class InternalError(Error, RuntimeError):
    """A bug in the library."""

    code = 12


class DeviceFailureError(Error, RuntimeError):
    """A GPU, its driver or a rank is missing or has failed."""

    code = 13


class ClosedError(FailedPreconditionError, ValueError):
    """The object has been closed, or belongs to the process that this one was forked from."""


BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
