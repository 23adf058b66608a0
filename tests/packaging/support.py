"""What the checks of each way to get libkimi share: a user's folder, and the manual's snippets."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KIMI_BUILD", ROOT / "build/release"))
DEMO = ROOT / "examples/demo/model"
PROMPT = "It was a fine morning, and"

# Whatever could lead a program to a libkimi other than the one that is being checked.
LEADS = (
    "KIMI_",
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
    "CARGO_T",
)


def snippet(page, words):
    """The one block of code on `page` that has `words`."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    (block,) = (block for block in blocks if words in block)
    return block


class UserTest(unittest.TestCase):
    """Works in an empty folder outside the checkout."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(LEADS)
        }

    def call(self, *command):
        """Its standard output. It must succeed."""
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, 0, f"{command}\n{result.stdout}{result.stderr}")
        return result.stdout

    def shell(self, script):
        return self.call("sh", "-ec", script)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def copy(self, example):
        shutil.copy(ROOT / "examples" / example, self.folder)

    def build_with_cmake(self, project, *options):
        self.write("CMakeLists.txt", project)
        self.call("cmake", "-S", ".", "-B", "build", "-G", "Ninja", *options)
        self.call("cmake", "--build", "build", "--parallel", str(os.cpu_count()))

    def assert_is_text(self, output):
        self.assertRegex(output, r"[a-z]{2}")

    def assert_generates(self, *program, model=DEMO):
        """`program` is one of the examples named generate."""
        self.assert_is_text(self.call(*program, model, PROMPT))
