"""Pictures and videos."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol, TypeAlias, runtime_checkable

from . import _abi as abi
from . import _convert as convert
from . import _pillow as pillow
from ._convert import StrPath
from ._errors import InvalidArgumentError
from ._frames import VideoHandle
from ._functions import lib
from ._handle import Resource

if TYPE_CHECKING:
    from PIL.Image import Image
    from typing_extensions import Buffer

MediaKind: TypeAlias = Literal["image", "video"]


class Array(Protocol):
    """One of NumPy's, whose stubs make it a Buffer only from Python 3.12."""

    @property
    def __array_interface__(self) -> object: ...


Picture: TypeAlias = "Media | Array | Buffer | os.PathLike[str] | Image"
"""What Media() takes. A str is none: text must never be able to name a local file."""


@runtime_checkable
class Frames(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Picture: ...


class Media(Resource[abi.kimi_media]):
    """A picture or a video. It never changes, and belongs to no model.

    Any number of threads may use it at once. A session keeps what it needs of it.
    """

    MAX_PIXELS: ClassVar[int] = abi.KIMI_MAX_IMAGE_PIXELS
    """The most in a picture, or in a frame of a video."""

    def __init__(self, picture: Picture) -> None:
        """Copies a picture, given as any of these:

        - Pixels: a NumPy array or other buffer of uint8, [height, width, 3] for RGB or
          [height, width, 4] for RGBA that is not premultiplied.
        - The bytes of a PNG, JPEG or WebP file, or a path object that names one. It is decoded by
          each call that uses it, so damage after the header is that call's error.
        - A PIL image of any mode.

        Files and PIL images are turned upright as their EXIF data says.
        """
        self._owned = _read("picture", picture)

    @classmethod
    def from_file(cls, path: StrPath) -> Media:
        """A PNG, JPEG or WebP file, which is known by its content. Here a str is a path too."""
        return cls._adopt(_from_file(path))

    @classmethod
    def from_frames(cls, frames: Frames | Iterable[Picture], fps: float) -> Media:
        """A video of pictures of one size. A model looks at a few for each second.

        What has len() and an index, such as a list of paths, an array or a video's reader, is kept
        and must not change. Its first frame is read here. Each call that uses the video then reads
        those that are looked at, maybe on another thread, and raises any exception from that. Any
        other iterable, and a list of Media, is read here in full.
        """
        rate = convert.positive("fps", fps)
        if isinstance(frames, str | bytes | bytearray | Mapping):
            raise convert.wrong_type("frames", frames, "a sequence or an iterable of pictures")
        is_held = isinstance(frames, list | tuple) and all(isinstance(f, Media) for f in frames)
        if is_held or not isinstance(frames, Frames):
            assert isinstance(frames, Iterable)
            pictures = media_array([as_media("each frame", frame) for frame in frames])
            handle = abi.kimi_media()
            lib.kimi_media_from_frames(pictures, len(pictures), rate, handle)
            return cls._adopt(handle)
        if len(frames) == 0:
            raise InvalidArgumentError("frames is empty, but a video needs at least one")
        first = as_media("each frame", frames[0])
        source = abi.kimi_video_source(
            width=first.width, height=first.height, frames=len(frames), fps=rate
        )
        return cls._adopt(VideoHandle(source, lambda index: _read("each frame", frames[index])))

    @property
    def kind(self) -> MediaKind:
        """Whether it is a picture or a video."""
        return "video" if abi.MEDIA[self._info().kind] == "video" else "image"

    @property
    def width(self) -> int:
        """In pixels, once upright."""
        return int(self._info().width)

    @property
    def height(self) -> int:
        """In pixels, once upright."""
        return int(self._info().height)

    @property
    def frames(self) -> int:
        """1 for a picture."""
        return int(self._info().frames)

    def __copy__(self) -> Media:
        """Shares the content. Unlike other objects it can be copied, as conversations are."""
        return Media(self)

    def __deepcopy__(self, memo: object) -> Media:
        return Media(self)

    def _info(self) -> abi.kimi_media_info:
        info = abi.kimi_media_info()
        lib.kimi_media_get_info(self._handle, info)
        return info


def as_media(name: str, value: object) -> Media:
    """Errors call the value `name`."""
    return Media._adopt(_read(name, value))


def is_picture(value: object) -> bool:
    return (
        isinstance(value, Media | os.PathLike) or pillow.is_image(value) or _view(value) is not None
    )


def media_array(media: Sequence[Media]) -> ctypes.Array[abi.kimi_media]:
    """It keeps the handles, whatever becomes of `media`."""
    handles = [each._handle for each in media]
    array = (abi.kimi_media * len(handles))(*(handle.value for handle in handles))
    vars(array)["owners"] = handles
    return array


def _view(value: object) -> memoryview | None:
    try:
        return memoryview(value)  # type: ignore[arg-type]
    except TypeError:
        return None


def _read(name: str, value: object) -> abi.kimi_media:
    if isinstance(value, Media):
        return value._handle
    if isinstance(value, os.PathLike):
        return _from_file(value)
    if pillow.is_image(value) and pillow.is_indexed(value):
        value = pillow.to_png(value)
    elif pillow.is_image(value):
        image = pillow.to_rgb(value)
        return _from_pixels(image.tobytes(), image.height, image.width, len(image.mode))
    if (view := _view(value)) is None:
        expected = "pixels, a file's bytes, a pathlib.Path, a PIL image or a kimi.Media"
        raise convert.wrong_type(name, value, expected)
    shape = view.shape or ()
    if len(shape) == view.itemsize == 1:
        data, handle = view.tobytes(), abi.kimi_media()
        lib.kimi_media_from_bytes(data, len(data), handle)
        return handle
    if not view.format.endswith("B") or len(shape) != 3 or shape[2] not in (3, 4):
        raise InvalidArgumentError(
            f"{name} has the shape {list(shape)} and the format {view.format!r}, but pixels must "
            "be [height, width, 3 or 4] of uint8 ('B')"
        )
    return _from_pixels(view.tobytes(), *shape)


def _from_file(path: StrPath) -> abi.kimi_media:
    handle = abi.kimi_media()
    lib.kimi_media_from_file(convert.path("path", path), handle)
    return handle


def _from_pixels(data: bytes, height: int, width: int, channels: int) -> abi.kimi_media:
    pixels = abi.kimi_pixels(size=len(data), width=width, height=height, channels=channels)
    pixels.data = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value
    handle = abi.kimi_media()
    lib.kimi_media_from_pixels(pixels, handle)
    return handle
