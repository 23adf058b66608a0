"""kimi verify, and the hashes that only the tool computes. tests/tools/ has each kind of damage."""

import hashlib
import json
import os
import shutil
import unittest

from mock_hub import blob_name
from tool import DEMO, ToolTest, call

HASHES = os.environ.get("KIMI_PULL") != "0"


class VerifyTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.model = self.folder / "model"
        shutil.copytree(DEMO, self.model)
        self.weights = self.model / "model.safetensors"

    def findings(self) -> list[tuple[str, str]]:
        done = call("verify", self.model, "--json")
        findings = json.loads(done.stdout)["findings"]
        self.assertEqual(done.returncode, 1 if findings else 0)
        return [(each["damage"], os.path.basename(each["file"])) for each in findings]

    def assert_finds_changes(self) -> None:
        self.assertEqual(self.findings(), [])
        with self.weights.open("r+b") as file:
            file.seek(-2, os.SEEK_END)
            file.write(b"\x01")
        with (self.model / "config.json").open("a") as file:
            file.write(" ")
        changed = [("changed", "model.safetensors"), ("changed", "config.json")]
        self.assertEqual(self.findings(), changed)

    def test_a_sound_model_with_no_hashes(self) -> None:
        done = call("verify", self.model)
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.stdout, b"^ok: read .* in 1 file, 0 with a hash\n$")
        self.assertIn(b"note: No hash is recorded", done.stderr)
        self.assert_fails(1, "no such file", "verify", self.folder / "none")

    def test_a_missing_tokenizer_is_a_note_or_if_listed_a_finding(self) -> None:
        self.assertNotIn(b"tokenizer", call("verify", self.model).stderr)
        (self.model / "tiktoken.model").unlink()
        self.assertEqual(self.findings(), [])
        self.assertIn(b"note: The model has no tokenizer", call("verify", self.model).stderr)
        self.write("model/SHA256SUMS", f"{'a' * 64}  tiktoken.model\n")
        self.assertEqual(self.findings(), [("missing", "tiktoken.model")])

    def test_a_half_finished_download_is_found_and_is_not_loaded(self) -> None:
        size = self.weights.stat().st_size
        os.truncate(self.weights, size // 2)
        self.assertEqual(self.findings(), [("malformed", "model.safetensors")])
        os.truncate(self.weights, size)
        done = call("verify", self.model)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stdout, b"model.safetensors: tensor `.+` and .* zeros.*\ndamaged: ")
        self.assertTrue(done.stderr.endswith(b"; download the missing or damaged files again\n"))
        self.assert_fails(1, "finish or repeat the download", "run", self.model, "-p", "It")
        self.assertIn("parameters", self.output("inspect", self.model))

    @unittest.skipUnless(HASHES, "this build cannot hash")
    def test_the_metadata_of_a_download_to_a_folder(self) -> None:
        records = self.folder / ".cache/huggingface/download/model"
        records.mkdir(parents=True)
        for path in self.model.iterdir():
            digest = blob_name(path.name, path.read_bytes())
            (records / f"{path.name}.metadata").write_text(f"{'1' * 40}\n{digest}\n1.5\n")
        self.assert_finds_changes()

    @unittest.skipUnless(HASHES, "this build cannot hash")
    def test_a_list_of_sums(self) -> None:
        sums = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in DEMO.iterdir()}
        lines = (f"{digest.upper()} *./{path.name}\r\n" for path, digest in sums.items())
        self.write("model/SHA256SUMS", "".join(lines))
        self.assert_finds_changes()

    @unittest.skipUnless(HASHES, "this build cannot hash")
    def test_a_list_of_tagged_sums(self) -> None:
        sums = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in DEMO.iterdir()}
        lines = (f"SHA256 (model/{path.name}) = {digest}\n" for path, digest in sums.items())
        self.write("SHA256SUMS", "".join(lines))
        self.assert_finds_changes()

    @unittest.skipUnless(HASHES, "this build cannot hash")
    def test_blobs_that_lead_to_a_shared_store(self) -> None:
        (self.folder / "blobs/ab").mkdir(parents=True)
        for number, path in enumerate(list(self.model.iterdir())):
            blob = self.folder / "blobs" / blob_name(path.name, path.read_bytes())
            blob.symlink_to(path.rename(self.folder / f"blobs/ab/{number:064}"))
            path.symlink_to(f"../blobs/{blob.name}")
        self.assert_finds_changes()
