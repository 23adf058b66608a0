"""Writes pictures and videos, for the tests of the tool and of its server."""

import os
import random
import shutil
import struct
import subprocess
import unittest
import zlib
from collections.abc import Iterable
from pathlib import Path

# A random tower, so the demo model takes pictures but makes nothing of them.
MMPROJ = Path(__file__).resolve().parents[1] / "data/demo-mmproj.gguf"
WIDTH, HEIGHT = 84, 56
TOKENS = WIDTH // 28 * HEIGHT // 28  # Of a picture, and of a chunk of up to four frames.

needs_ffmpeg = unittest.skipUnless(
    shutil.which("ffmpeg") and shutil.which("ffprobe"), "FFmpeg is not installed"
)


def pixels(seed: int) -> bytes:
    return random.Random(seed).randbytes(3 * WIDTH * HEIGHT)


def png(seed: int, claimed: tuple[int, int] = (WIDTH, HEIGHT)) -> bytes:
    """Of pixels(seed). Its header may claim another size."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    data, row = pixels(seed), 3 * WIDTH
    rows = b"".join(b"\0" + data[at : at + row] for at in range(0, len(data), row))
    header = b"IHDR" + struct.pack(">IIBBBBB", *claimed, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [header, b"IDAT" + zlib.compress(rows), b"IEND"])
    )


def ffmpeg(*words: object, stdin: bytes = b"") -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, words)], input=stdin, check=True)


def write_clip(path: Path, seeds: Iterable[int], fps: float, *options: object) -> Path:
    """A lossless video, with pixels(seed) for each frame."""
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{WIDTH}x{HEIGHT}", "-r", fps, "-i", "-"]
    ffmpeg(*raw, "-c:v", "png", *options, path, stdin=b"".join(map(pixels, seeds)))
    return path


def logging_ffmpeg(folder: Path, told: Path) -> dict[str, str]:
    """The environment for one that logs its process id, and then which earlier ones still run."""
    program = folder / "ffmpeg"
    program.write_text(
        f"""#!/bin/sh
echo $$ $(for id in $(cut -d' ' -f1 '{told}'); do [ -e /proc/$id ] && echo $id; done) >> '{told}'
exec '{shutil.which("ffmpeg")}' "$@"
""",
        encoding="utf-8",
    )
    program.chmod(0o755)
    told.touch()
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def stalling_ffprobe(folder: Path, told: Path) -> dict[str, str]:
    """The environment for one that adds its process id to `told`, and never ends."""
    program = folder / "ffprobe"
    program.write_text(f"#!/bin/sh\necho $$ >> '{told}'\nexec sleep 600\n", encoding="utf-8")
    program.chmod(0o755)
    return {"PATH": f"{folder}:{os.defpath}"}
