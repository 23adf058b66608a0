"""Reads and compares the importance matrices that the tool writes."""

import array
import io
import math
import struct
from pathlib import Path

from tool import ToolTest


def read_tensors(path: Path) -> dict[str, list[float]]:
    stream = io.BytesIO(path.read_bytes())

    def take(layout: str) -> tuple[int, ...]:
        return struct.unpack("<" + layout, stream.read(struct.calcsize("<" + layout)))

    def text() -> str:
        return stream.read(*take("Q")).decode()

    _, _, tensors, keys = take("IIQQ")
    for _ in range(keys):  # Each is a u32, a string or a list of strings.
        text()
        (kind,) = take("I")
        kind, count = take("IQ") if kind == 9 else (kind, 1)
        for _ in range(count):
            text() if kind == 8 else take("I")
    table = [(text(), take("IQQIQ")) for _ in range(tensors)]
    data = stream.getvalue()[-(-stream.tell() // 32) * 32 :]
    return {
        name: array.array("f", data[at : at + 4 * columns * rows]).tolist()
        for name, (_, columns, rows, _, at) in table
    }


def assert_close(test: ToolTest, got: Path, want: Path, tolerance: float = 1e-4) -> None:
    ours, theirs = read_tensors(got), read_tensors(want)
    test.assertEqual(ours.keys(), theirs.keys())
    for name, values in theirs.items():
        test.assertLess(math.dist(ours[name], values), tolerance * math.hypot(*values), name)
