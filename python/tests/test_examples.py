"""The examples, the benchmark, and the manual's snippets."""

import re

import support
from support import DEMO, ROOT

EXAMPLES = ROOT / "examples/python"


class ExampleTest(support.TestCase):
    def test_generate(self):
        self.assertRegex(
            self.output_of(EXAMPLES / "generate.py", DEMO, support.PROMPT), r"(?s)\S.*\n\Z"
        )

    def test_chat(self):
        output = self.output_of(EXAMPLES / "chat.py", DEMO)
        self.assertRegex(output, r'\A\[get_weather \{"city": ?"Oslo"\}\]\n.+\n\Z')

    def test_batch(self):
        output = self.output_of(EXAMPLES / "batch.py", DEMO, "Miss Bennet", "The whale")
        self.assertRegex(output, "(?m)^Miss Bennet")
        self.assertRegex(output, "(?m)^The whale")
        tokens, steps = map(int, re.search(r"\n\n(\d+) tokens in (\d+) steps\n\Z", output).groups())
        self.assertTrue(steps <= 40 and steps < tokens)

    def test_the_benchmark(self):
        output = self.output_of(ROOT / "bench/bindings/decode.py", DEMO, 5, 2)
        session = support.started(support.open_demo(), range(1, 9))
        total = sum(support.ids(support.greedy(session, 5)))
        self.assertRegex(output, rf"\A([0-9.]+ {total}\n){{2}}\Z")


class ManualTest(support.TestCase):
    def setUp(self):
        manual = (ROOT / "docs/python.md").read_text()
        snippets = re.findall(r"^```python\n(.*?)^```", manual, flags=re.S | re.M)
        self.assertEqual(len(snippets), manual.count("```py"))
        (self.job,) = [snippet for snippet in snippets if "join_mpi" in snippet]
        self.snippets = [snippet for snippet in snippets if snippet != self.job]

    def test_the_program_for_mpirun(self):
        result = support.under_mpirun("-c", self.job)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, r"\w")

    def test_snippets_run_in_order(self):
        """Those that need NumPy run apart, after the first, which opens the model."""
        snippets = self.snippets
        plain = [snippet for snippet in snippets if "numpy" not in snippet]
        folder = self.folder()
        (folder / "tests").symlink_to(ROOT / "tests")
        self.output_of("-c", "\n".join(plain), cwd=folder)
        with self.subTest("numpy"):
            support.optional("numpy")
            rest = [snippet for snippet in snippets if snippet not in plain]
            self.output_of("-c", "\n".join([snippets[0], *rest]), cwd=self.folder())
