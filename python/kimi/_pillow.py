"""Pillow's images as pixels. Pillow is imported only by those who have passed one."""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING, TypeGuard

if TYPE_CHECKING:
    from PIL.Image import Image


def is_image(value: object) -> TypeGuard[Image]:
    kind = getattr(sys.modules.get("PIL.Image"), "Image", None)
    return kind is not None and isinstance(value, kind)


def is_indexed(image: Image) -> bool:
    """K3 shrinks such a picture in another way, so it must stay one."""
    return image.mode in ("P", "1")


def to_png(image: Image) -> bytes:
    """An upright copy."""
    from PIL import ImageOps

    file = io.BytesIO()
    ImageOps.exif_transpose(image).save(file, "PNG", compress_level=0)
    return file.getvalue()


def to_rgb(image: Image) -> Image:
    """An upright copy in RGB, or in RGBA if it has alpha, as the library would decode its file."""
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(image)
    # Some versions widen these formats' 16-bit grey.
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        upright = _narrow(upright)
    elif image.mode == "La":  # It converts to nothing else.
        upright = upright.convert("LA")
    return upright.convert("RGBA" if _has_alpha(upright) else "RGB")


def _has_alpha(image: Image) -> bool:
    """The colour key of an RGB image does not count, as in Moonshot's processors."""
    if image.mode == "L":
        return "transparency" in image.info
    return image.mode in ("LA", "PA", "RGBA", "RGBa")


def _narrow(grey: Image) -> Image:
    """Scales 16 bits to 8, where Pillow's own conversion clips."""
    from PIL import Image, ImageChops

    data = (grey.convert("I;16") if grey.mode == "I" else grey).tobytes()
    first, second = (Image.frombytes("L", grey.size, data[start::2]) for start in (0, 1))
    is_big_endian = grey.mode == "I;16B" or (grey.mode == "I;16N" and sys.byteorder == "big")
    high, low = (first, second) if is_big_endian else (second, first)
    if (key := grey.info.get("transparency")) is not None:
        differs = high.point(lambda byte: 255 * (byte != key >> 8))
        high.putalpha(
            ImageChops.lighter(differs, low.point(lambda byte: 255 * (byte != key & 255)))
        )
    return high
