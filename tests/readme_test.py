"""The README shows the examples that are tested, and the manual's links lead somewhere."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class ReadmeTest(unittest.TestCase):
    def test_the_programs_are_the_examples(self):
        for name in "cpp/generate.cc", "python/generate.py", "rust/generate.rs":
            program = (ROOT / "examples" / name).read_text()
            self.assertIn(program, (ROOT / "README.md").read_text())
            self.assertLessEqual(len(program.splitlines()), 20)

    def test_links_exist(self):
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("docs/kernels/*.md")]:
            for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
                self.assertTrue((page.parent / target).exists(), f"{page.name}: {target}")


if __name__ == "__main__":
    unittest.main()
