"""The README shows the example that is built and tested, and the manual's links lead somewhere."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class ReadmeTest(unittest.TestCase):
    def test_the_program_is_the_example(self):
        program = (ROOT / "examples/cpp/generate.cc").read_text()
        self.assertIn(program, (ROOT / "README.md").read_text())
        self.assertLessEqual(len(program.splitlines()), 20)

    def test_links_exist(self):
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
            for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
                self.assertTrue((page.parent / target).exists(), f"{page.name}: {target}")


if __name__ == "__main__":
    unittest.main()
