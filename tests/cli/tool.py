"""Runs the built programs, from the folder that KIMI_BIN names."""

import array
import ast
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

BIN = Path(os.environ["KIMI_BIN"])
DEMO = Path(__file__).resolve().parents[2] / "examples/demo/model"
DEMO_CONFIG = json.loads((DEMO / "config.json").read_text(encoding="utf-8"))
DEMO_PROMPT = "It was a fine morning, and"

# The tests mean the same on a machine that has a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


def command(*words: object, program: str = "kimi") -> list[str]:
    return [str(BIN / program), *map(str, words)]


def call(
    *words: object, program: str = "kimi", stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        command(*words, program=program), input=stdin, capture_output=True, check=False
    )


def read_npy(path: Path) -> tuple[tuple[int, ...], "array.array[float]"]:
    """The shape and the values of a float32 array."""
    data = path.read_bytes()
    end = 10 + int.from_bytes(data[8:10], "little")
    return ast.literal_eval(data[10:end].decode())["shape"], array.array("f", data[end:])


class ToolTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text, encoding="utf-8")
        return path

    def open_terminal(self) -> tuple[int, int]:
        """Our end and the program's. A bare chroot has no terminals."""
        try:
            return os.openpty()
        except OSError as error:
            self.skipTest(f"cannot open a terminal: {error}")

    def output(self, *words: object, program: str = "kimi", stdin: bytes = b"") -> str:
        """The standard output of a call that must succeed."""
        done = call(*words, program=program, stdin=stdin)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.decode()

    def assert_fails(self, status: int, message: str, *words: object) -> None:
        done = call(*words)
        self.assertEqual((done.returncode, done.stdout), (status, b""), (words, done.stderr))
        self.assertIn(message, done.stderr.decode())
