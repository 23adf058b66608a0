"""Checks decoding, resampling and whole grids against Pillow, to the last bit.

Usage: check_pillow.py PATH_OF_media_driver
"""

import io
import itertools
import math
import struct
import subprocess
import sys
import tempfile
import unittest
import zlib

import numpy as np
from PIL import Image, ImageOps

DRIVER = sys.argv.pop(1)
PATCH = 14
# Each pass's first column and row, and its steps.
ADAM7 = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]
# By colour type: the samples of a pixel, and their possible depths.
PNG_TYPES = {
    0: (1, [1, 2, 4, 8, 16]),
    2: (3, [8, 16]),
    3: (1, [1, 2, 4, 8]),
    4: (2, [8, 16]),
    6: (4, [8, 16]),
}


def ours(command, file, *arguments):
    with tempfile.NamedTemporaryFile(suffix=".gif") as named:  # The name is to count for nothing.
        named.write(file)
        named.flush()
        words = [DRIVER, command, named.name, *map(str, arguments)]
        done = subprocess.run(words, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b""), done.stderr
    sizes, pixels = done.stdout.split(b"\n", 1)
    width, height, channels = map(int, sizes.split())
    return np.frombuffer(pixels, np.uint8).reshape(height, width, channels)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def opened(file):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file)))


def expanded(image):
    keyed = image.mode != "RGB" and "transparency" in image.info
    return np.asarray(image.convert("RGBA" if keyed or "A" in image.getbands() else "RGB"))


def grid(image, generation, limit):
    """A picture's padded pixels, as Moonshot's processors have Pillow make them."""
    width, height = image.size
    longest = 512 * PATCH
    patches = max(1, width // PATCH) * max(1, height // PATCH)
    scale = min(1, math.sqrt(limit / patches), longest / width, longest / height)
    width, height = (min(max(1, int(side * scale)), longest) for side in image.size)
    if generation != "k3":
        image = image.convert("RGB")
    pixels = expanded(image.resize((width, height), Image.Resampling.BICUBIC))
    if pixels.shape[2] == 4:
        y, x = np.indices((height, width, 1))[:2]
        board = np.where((x // 8 + y // 8) % 2, np.float32(180), np.float32(255))
        alpha = pixels[..., 3:].astype(np.float32) / 255
        pixels = (alpha * pixels[..., :3] + (1 - alpha) * board).astype(np.uint8)
    return np.pad(pixels, [(0, -height % (2 * PATCH)), (0, -width % (2 * PATCH)), (0, 0)])


class PillowTest(unittest.TestCase):
    def setUp(self):
        self.random = np.random.default_rng(12)

    def noise(self, mode, width=67, height=45):
        """A third of its values are 0 or 255, where clamping and alpha have their edges."""
        values = self.random.integers(-64, 320, (height, width, len(mode))).clip(0, 255)
        return Image.frombytes(mode, (width, height), values.astype(np.uint8).tobytes())

    def png(self, colour, depth, interlaced, key=None):
        """Pillow writes few of the kinds that it reads. Any bytes are valid rows."""

        def chunk(name, body):
            return struct.pack(">I", len(body)) + name + body + zlib.crc32(name + body).to_bytes(4)

        width, height, rows = 37, 21, b""
        for x, y, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
            bits = len(range(x, width, across)) * PNG_TYPES[colour][0] * depth
            for row in range(y, height, down):
                rows += bytes([row % 5]) + self.random.bytes(math.ceil(bits / 8))
        file = b"\x89PNG\r\n\x1a\n"
        file += chunk(b"IHDR", struct.pack(">II5B", width, height, depth, colour, 0, 0, interlaced))
        file += chunk(b"gAMA", struct.pack(">I", 100000))
        if colour == 3:
            file += chunk(b"PLTE", self.random.bytes(3 << depth))
        if key:
            file += chunk(b"tRNS", key)
        return file + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")

    def same(self, got, expected):
        np.testing.assert_array_equal(got, expected, strict=True)

    def decodes(self, file, **case):
        with self.subTest(**case):
            self.same(ours("decode", file), expanded(opened(file)))

    def test_resampling(self):
        def size():
            return tuple(int(2 ** self.random.uniform(0, 9.5)) for _ in range(2))

        cases = [(size(), size()) for _ in range(200)]
        cases += [((50, 40), (50, 17)), ((50, 40), (71, 40)), ((50, 40), (50, 40))]
        cases += [((5, height), (3, 77)) for height in (500, 501)] + [((5, 501), (9, 600))]
        cases += [((100000, 3), (7168, 1)), ((3, 100000), (1, 7168))]
        for (before, after), mode in itertools.product(cases, ["RGB", "RGBA"]):
            image = self.noise(mode, *before)
            with self.subTest(mode=mode, before=before, after=after):
                self.same(
                    ours("resample", saved(image, "PNG", compress_level=0), *after),
                    np.asarray(image.resize(after, Image.Resampling.BICUBIC)),
                )

    def test_png(self):
        for colour, (_, depths) in PNG_TYPES.items():
            for depth, interlaced in itertools.product(depths, [0, 1]):
                file = self.png(colour, depth, interlaced)
                if (colour, depth) == (0, 16):  # Pillow would clip these to 255.
                    high = (np.asarray(opened(file)) >> 8).astype(np.uint8)
                    self.same(ours("decode", file), np.dstack([high] * 3))
                else:
                    self.decodes(file, colour=colour, depth=depth, interlaced=interlaced)

    def test_png_with_trns(self):
        keys = {(0, 1): b"\0\1", (0, 8): b"\0\7", (2, 8): bytes(6), (3, 2): b"\0\x80"}
        keys[3, 8] = self.random.bytes(200)
        for (colour, depth), key in keys.items():
            self.decodes(self.png(colour, depth, 0, key), colour=colour, depth=depth)

    def test_jpeg(self):
        for mode, progressive, subsampling in itertools.product(
            ["L", "RGB", "CMYK"], [False, True], [0, 1, 2]
        ):
            options = {"progressive": progressive, "subsampling": subsampling}
            self.decodes(saved(self.noise(mode), "JPEG", **options), mode=mode, **options)
        for options in {"keep_rgb": True}, {"restart_marker_blocks": 2}, {"quality": 100}:
            self.decodes(saved(self.noise("RGB"), "JPEG", **options), **options)

        ycck = bytearray(saved(self.noise("CMYK"), "JPEG"))
        ycck[ycck.index(b"Adobe") + 11] = 2
        self.decodes(bytes(ycck), mode="YCCK")

    def test_webp(self):
        for mode, lossless in itertools.product(["RGB", "RGBA"], [False, True]):
            file = saved(self.noise(mode), "WEBP", lossless=lossless, exact=True)
            self.decodes(file, mode=mode, lossless=lossless)

    def test_animations_give_their_first_frame(self):
        inset = Image.new("RGBA", (67, 45))  # Its frame will not fill a WebP's canvas.
        inset.paste(self.noise("RGBA", 20, 11), (10, 6))
        kinds = [("PNG", {}), ("WEBP", {}), ("WEBP", {"lossless": True})]
        for first, (kind, options) in itertools.product([self.noise("RGB"), inset], kinds):
            more = {"save_all": True, "append_images": [self.noise(first.mode)]}
            self.decodes(saved(first, kind, **more, **options), kind=kind, mode=first.mode)
        pair = saved(self.noise("RGB"), "MPO", save_all=True, append_images=[self.noise("RGB", 9)])
        self.decodes(pair, kind="MPO")

    def test_orientation(self):
        for kind, value, order in itertools.product(["JPEG", "PNG", "WEBP"], range(10), "<>"):
            exif = Image.Exif()
            exif.endian = order
            exif.update({271: "A maker", 274: value})
            file = saved(self.noise("RGB" if kind == "JPEG" else "RGBA"), kind, exif=exif)
            self.decodes(file, kind=kind, value=value, order=order)

    def test_grids(self):
        for case in range(8):
            size = self.random.integers(1, 400, 2)
            files = {mode: self.noise(mode, *size) for mode in ["RGB", "RGBA", "L", "LA"]}
            files |= {"1": files["L"].convert("1"), "P": files["RGBA"].quantize()}
            for (mode, image), generation in itertools.product(files.items(), ["k2.5", "k3"]):
                file, limit = saved(image, "PNG"), 10 + 30 * case
                with self.subTest(mode=mode, size=size, generation=generation):
                    self.same(
                        ours("prepare", file, generation, limit),
                        grid(opened(file), generation, limit),
                    )


if __name__ == "__main__":
    unittest.main()
