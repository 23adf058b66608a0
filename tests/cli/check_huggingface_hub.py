"""The tool and huggingface_hub share one cache, and Python downloads with the latter.

It needs that package, and PYTHONPATH and KIMI_LIBRARY for the kimi package.
"""

import os
import subprocess
import sys
import textwrap
import unittest
from dataclasses import replace

from mock_hub import PATIENCE, REPO, HubTest, Reply
from tool import call

PRELUDE = f"import huggingface_hub as hf, kimi\nREPO = {REPO!r}\n"
SPLITS = ["Q4_0/K[2]-Q4_0-00001-of-00002.gguf", "Q4_0/K[2]-Q4_0-00002-of-00002.gguf"]


class ClientTest(HubTest):
    def python(self, source: str, **settings: str) -> str:
        """In a new interpreter, since the package reads its settings as it is imported."""
        done = subprocess.run(
            [sys.executable, "-B", "-c", PRELUDE + textwrap.dedent(source)],
            env={**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", **settings},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_the_package_finds_what_was_pulled_through_faults(self) -> None:
        self.hub.fail(
            "/store/",
            lambda reply: replace(reply, cut=1000),
            lambda _: Reply(429, {"Retry-After": "0"}),
            lambda reply: replace(reply, body=bytes(len(reply.body))),
        )
        path = self.output("pull", REPO)
        self.assertEqual(len(self.hub.ranges("/store/")), 4)
        self.hub.requests.clear()
        found = self.python("""
            cache = hf.scan_cache_dir()
            (repo,) = cache.repos
            print(cache.warnings, repo.repo_id, repo.nb_files, *repo.refs)
            print(hf.snapshot_download(REPO, local_files_only=True))
            print(hf.snapshot_download(REPO))
        """)
        self.assertEqual(found, f"[] {REPO} {len(self.hub.files)} main\n{path}{path}")
        self.assertEqual(self.hub.ranges("/store/"), [])

    def test_the_tool_finds_and_verifies_what_the_package_downloaded(self) -> None:
        local = self.folder / "local"
        self.python(f"""
            hf.snapshot_download(REPO, local_dir={str(local)!r})
            hf.snapshot_download(REPO)
        """)
        self.hub.requests.clear()
        self.assertEqual(self.output("pull", REPO), f"{self.snapshot}\n")
        self.assertEqual(self.hub.ranges("resolve"), [])
        for model, folder in (local, local), (REPO, self.snapshot):
            self.assertIn("6 files, 6 with a hash", self.output("verify", model))
            (folder / "chat_template.jinja").write_text("Changed.")
            self.assertIn(
                b"chat_template.jinja: the file has changed", call("verify", model).stdout
            )

    def test_from_pretrained_downloads_and_then_needs_no_hub(self) -> None:
        wanted = dict(self.hub.files)
        self.hub.files["figures/logo.png"] = b"png"
        source = """
            info = kimi.Model.from_pretrained(REPO, context=128).info
            print(info.name, info.context)
        """
        self.assertEqual(self.python(source), "Kimi-Tiny 128\n")
        self.assertTrue(self.pulled() == wanted)
        self.hub.requests.clear()
        self.assertEqual(self.python(source, HF_HUB_OFFLINE="1"), "Kimi-Tiny 128\n")
        self.assertEqual(self.hub.requests, [])

    def test_from_pretrained_downloads_a_draft_by_its_name(self) -> None:
        """The mock has one repository, so that stands for both."""
        source = """
            class Recorder(kimi.Model):
                def __init__(self, path, **options):
                    print(options["draft"])

            for draft in REPO, "lookup":
                Recorder.from_pretrained(REPO, draft=draft)
        """
        for offline in "0", "1":
            found = self.python(source, HF_HUB_OFFLINE=offline)
            self.assertEqual(found, f"{self.snapshot}\nlookup\n")

    def test_offline_an_earlier_snapshot_serves_unless_a_revision_is_named(self) -> None:
        self.hub.files = {name: name.encode() for name in [*SPLITS, "K2-BF16.gguf"]}
        path = self.output("pull", f"{REPO}:BF16")
        self.hub.commit = "2" * 40
        self.output("pull", f"{REPO}:Q4_0")
        source = """
            class Recorder(kimi.Model):
                def __init__(self, path):
                    print(path)

            Recorder.from_pretrained(REPO, filename="*BF16*")
            try:
                Recorder.from_pretrained(REPO, filename="*BF16*", revision="main")
            except kimi.NotFoundError:
                print("not found")
        """
        self.assertEqual(self.python(source, HF_HUB_OFFLINE="1"), f"{path}not found\n")

    def test_from_pretrained_chooses_as_the_tool_does(self) -> None:
        names = [*SPLITS, "mmproj-F16.gguf", "mmproj-F32.gguf", "K2-Q8_0.gguf", "README.md"]
        self.hub.files = {name: name.encode() for name in names}
        opened = self.python("""
            class Recorder(kimi.Model):
                def __init__(self, path):
                    print(path)

            Recorder.from_pretrained(REPO, filename="*Q4_0*")
            try:
                Recorder.from_pretrained(REPO, revision="other")
            except hf.errors.HfHubHTTPError as error:
                print(error.response.status_code)
        """)
        self.assertEqual(sorted(self.pulled()), sorted(names[:3]))
        self.assertEqual(opened, self.output("pull", f"{REPO}:Q4_0") + "404\n")
        self.assertEqual(sorted(self.pulled()), sorted(names[:3]))


if __name__ == "__main__":
    unittest.main()
