"""What generations, replies and streamed chats have in common."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, Generic, TypeVar

from ._handle import Closeable
from ._threads import to_thread

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")


class Stream(Closeable, Generic[T]):
    """An iterator for both `for` and `async for`, which can go on after it was interrupted."""

    def __init__(self) -> None:
        # An item waits here, so that it is not lost if its call ends just as the caller gives up.
        self._items: collections.deque[T] = collections.deque()

    def _exhausted(self) -> bool:
        """Whether _advance() has made the last item. Raises if the stream is closed."""
        raise NotImplementedError

    def _advance(self) -> None:
        """Generates one token at most, and adds any items that it makes. Raises at the end."""
        raise NotImplementedError

    @property
    def done(self) -> bool:
        """Whether the last item has been given."""
        return self._exhausted() and not self._items

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if self.done:
            raise StopIteration
        while not self._items:
            self._advance()
        return self._items.popleft()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if self.done:
            raise StopAsyncIteration
        while not self._items:
            await to_thread(self._advance)
        return self._items.popleft()

    async def aclose(self) -> None:
        """close(), for contextlib.aclosing() and the like."""
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
