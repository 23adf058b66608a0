"""kimi pull on a hub that works: what it chooses, where it puts it, and finding it again."""

import contextlib
import json
import os
import shutil
import subprocess
import unittest
from unittest import mock

from mock_hub import REPO, HubTest, Reply, blob_name
from tool import DEMO, call, command

GGUFS = [
    "README.md",
    "imatrix_unsloth.gguf",
    "mmproj-BF16.gguf",
    "mmproj-F16.gguf",
    "K2-BF16.gguf",
    "K2-F16.gguf",
    "K2-UD-IQ1_S.gguf",
    "K2-IQ1_S.gguf",
    "K2-Q2_K.gguf",
    "UD-Q2_K_XL/K2-UD-Q2_K_XL-00001-of-00002.gguf",
    "UD-Q2_K_XL/K2-UD-Q2_K_XL-00002-of-00002.gguf",
]
SPLITS = GGUFS[-2:]


class LayoutTest(HubTest):
    def test_the_cache_has_the_standard_layout(self) -> None:
        self.hub.files |= {"empty": b"", "a b#c%20ü?.txt": b"odd", "twin": b"odd"}
        wanted = dict(self.hub.files)
        self.hub.files |= {"figures/logo.png": b"png", "pytorch_model.bin": b"bin"}
        self.assertEqual(self.output("pull", REPO), f"{self.snapshot}\n")
        self.assertEqual(self.pulled(), wanted)
        blobs = {name: blob_name(name, data) for name, data in wanted.items()}
        for name, blob in blobs.items():
            self.assertEqual(os.readlink(self.snapshot / name), f"../../blobs/{blob}")
        self.assertEqual(set(os.listdir(self.repository / "blobs")), set(blobs.values()))
        self.assertEqual(sorted(os.listdir(self.repository)), ["blobs", "refs", "snapshots"])
        self.assertEqual((self.repository / "refs/main").read_text(), self.hub.commit)
        self.assertRegex((self.cache / "CACHEDIR.TAG").read_text(), "^Signature: 8a477f597d28d1727")

    def test_only_what_has_changed_is_downloaded(self) -> None:
        self.output("pull", REPO)
        self.hub.commit = "2" * 40
        self.hub.files["README.md"] = b"New."
        self.hub.requests.clear()
        self.snapshot = self.snapshot.with_name(self.hub.commit)
        self.assertEqual(self.output("pull", REPO), f"{self.snapshot}\n")
        self.assertEqual(self.pulled(), self.hub.files)
        fetched = {each.path.split("/")[-1] for each in self.hub.requests if "resolve" in each.path}
        self.assertEqual(fetched, {"README.md"})

    def test_each_setting_of_the_cache_overrides_those_before_it(self) -> None:
        for name, value, folder in [
            ("XDG_CACHE_HOME", f"{self.folder}/xdg", "xdg/huggingface/hub"),
            ("HF_HOME", "~/home", "home/hub"),
            ("HUGGINGFACE_HUB_CACHE", "$HOME/old", "old"),
            ("HF_HUB_CACHE", "${HOME}/new$KIMI_UNSET/", "new$KIMI_UNSET"),
        ]:
            os.environ[name] = value
            snapshot = self.folder / folder / self.snapshot.relative_to(self.cache)
            self.assertEqual(self.output("pull", REPO, "--file", "config.json"), f"{snapshot}\n")

    def test_a_terminal_shows_progress(self) -> None:
        reader, writer = self.open_terminal()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        for name, shown in ("pull", b"Pulling ["), ("verify", b"Verifying ["):
            subprocess.run(command(name, REPO), stdout=subprocess.PIPE, stderr=writer, check=True)
            text = b""
            os.write(writer, b"<end>")
            while not text.endswith(b"<end>"):
                text += os.read(reader, 4096)
            self.assertIn(shown, text)
            self.assertTrue(text.endswith(b"\r\033[K<end>"), text)

    def test_bad_names_and_settings_are_refused_before_any_request(self) -> None:
        for name in "Kimi", "../x", "a/b/c", "a--b/c", "a/b:", "/b", "a/..", "a/b?c":
            self.assert_fails(2, "OWNER/NAME", "pull", name)
        for name, value in [
            ("HF_HUB_OFFLINE", "1"),
            ("TRANSFORMERS_OFFLINE", "1"),
            ("HF_HUB_DOWNLOAD_TIMEOUT", "soon"),
            ("HF_ENDPOINT", self.hub.url.removeprefix("http://")),
            ("HF_TOKEN", "a\r\nX-Other: b"),
        ]:
            with mock.patch.dict(os.environ, {name: value}):
                self.assert_fails(1, name, "pull", REPO)
        self.assertEqual(self.hub.requests, [])


class AccessTest(HubTest):
    def test_the_token_reaches_the_hub_and_no_other_server(self) -> None:
        self.hub.token = os.environ["HF_TOKEN"] = "hf_secret"
        self.output("pull", REPO)
        sent = {(each.server, each.headers.get("authorization")) for each in self.hub.requests}
        self.assertEqual(sent, {("hub", "Bearer hf_secret"), ("store", None)})

    def test_nor_does_it_follow_a_page_or_another_name_for_the_host(self) -> None:
        os.environ["HF_TOKEN"] = "hf_secret"
        self.hub.files["page"] = b"[]"
        alias = self.hub.url.replace("127.0.0.1", "localhost")
        link = {
            "Link": f'<{self.hub.url}>; rel="prev", <{self.hub.store_url}/store/page>; rel=next'
        }
        self.hub.fail("/revision", lambda _: Reply(301, {"Location": f"{alias}/api/models/{REPO}"}))
        self.hub.fail("cursor=6", lambda reply: Reply(200, link, reply.body))
        self.output("pull", REPO, "--file", "config.json")
        bare = [each.path for each in self.hub.requests if "authorization" not in each.headers]
        self.assertEqual(bare, [f"/api/models/{REPO}", "/store/page"])

    @unittest.skipUnless(shutil.which("openssl"), "openssl is not installed")
    def test_https_is_verified_and_never_left(self) -> None:
        pem = self.folder / "hub.pem"
        request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=hub"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
        subprocess.run(["openssl", *request.split(), *names], capture_output=True, check=True)
        self.hub.secure(pem)
        os.environ["HF_ENDPOINT"] = self.hub.url
        self.assert_fails(1, "certificate", "pull", REPO)
        self.assertEqual(self.hub.requests, [])
        os.environ["SSL_CERT_FILE"] = str(pem)
        self.output("pull", REPO, "--file", "config.json")
        self.assert_fails(1, f"{self.hub.store_url}, which is not secure", "pull", REPO)
        self.assertEqual(self.hub.ranges("/store/"), [])

    def test_a_refusal_names_the_setting_that_matters(self) -> None:
        self.hub.token = "hf_secret"
        self.assert_fails(1, "private, set HF_TOKEN", "pull", REPO)
        os.environ.update(HF_TOKEN="hf_secret", HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
        self.assert_fails(1, "private, unset HF_HUB_DISABLE_IMPLICIT_TOKEN", "pull", REPO)

    def test_the_token_file(self) -> None:
        self.hub.token = "hf_secret"
        pull = "pull", REPO, "--file", "config.json"
        self.assert_fails(1, "401 (Invalid username or password.); check the name", *pull)
        self.cache.mkdir(parents=True)
        self.write(".cache/huggingface/token", "hf_secret\r\n")
        self.output(*pull)
        for name, value in [
            ("HF_TOKEN", "hf_wrong"),
            ("HF_TOKEN_PATH", "~/none"),
            ("HF_PROFILE", "work"),
            ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true"),
        ]:
            with mock.patch.dict(os.environ, {name: value}):
                self.assert_fails(1, "401", *pull)


class SelectionTest(HubTest):
    def setUp(self) -> None:
        super().setUp()
        self.hub.files = {name: name.encode() for name in GGUFS}

    def test_a_gguf_brings_its_splits_and_one_projector(self) -> None:
        usual = "mmproj-F16.gguf"
        for arguments, files in [
            ([f"{REPO}:q2_k"], ["K2-Q2_K.gguf", usual]),
            ([f"{REPO}:F16"], ["K2-F16.gguf", usual]),
            ([f"{REPO}:IQ1_S"], ["K2-IQ1_S.gguf", usual]),
            ([f"{REPO}:UD-IQ1_S"], ["K2-UD-IQ1_S.gguf", usual]),
            ([f"{REPO}:Q2_K_XL"], [*SPLITS, usual]),
            ([REPO, "--file", "*00002-of*", "--file", "*.md"], [*SPLITS, usual, "README.md"]),
            ([f"{REPO}:BF16", "--file", "mmproj-BF16*"], ["K2-BF16.gguf", "mmproj-BF16.gguf"]),
        ]:
            with self.subTest(arguments):
                self.assertEqual(self.output("pull", *arguments), f"{self.snapshot / files[0]}\n")
                self.assertEqual(self.pulled(), {name: name.encode() for name in files})
                shutil.rmtree(self.snapshot)

    def test_no_model_or_several_is_an_error_that_lists_them(self) -> None:
        self.assert_fails(1, "has 6 models; name one", "pull", REPO)
        self.assert_fails(1, "88 B  UD-Q2_K_XL/K2-UD-Q2_K_XL\n", "pull", f"{REPO}:Q2")
        self.assert_fails(1, "2 models that are UD", "pull", f"{REPO}:UD")
        self.assert_fails(1, "matches '*.bin'", "pull", REPO, "--file", "*.bin")
        del self.hub.files[SPLITS[1]]
        self.assert_fails(1, f"lacks {SPLITS[1]}", "pull", f"{REPO}:UD-Q2_K_XL")
        self.assertFalse(self.cache.exists())

    def test_a_name_finds_its_gguf_in_an_earlier_snapshot(self) -> None:
        self.output("pull", f"{REPO}:Q2_K_XL")
        self.hub.commit = "2" * 40
        self.output("pull", f"{REPO}:F16")
        # These are no real GGUFs, so the error shows which was opened.
        self.assert_fails(1, str(self.snapshot / SPLITS[0]), "inspect", f"{REPO}:Q2_K_XL")
        self.assert_fails(1, f"{self.hub.commit}/K2-F16.gguf", "inspect", REPO)
        self.assert_fails(1, f"run `kimi pull {REPO}:Q2_K`", "inspect", f"{REPO}:Q2_K")
        self.output("pull", f"{REPO}:Q2_K")
        self.assert_fails(1, "has 2 models; name one", "inspect", REPO)

    def test_a_failed_update_does_not_hide_the_whole_gguf(self) -> None:
        name = f"{REPO}:Q2_K_XL"
        self.output("pull", name)
        self.hub.commit = "2" * 40
        self.hub.files[SPLITS[1]] = b"New."
        self.output("pull", f"{REPO}:F16")
        self.hub.fail("00002-of", lambda _: Reply(404, {}))
        self.assert_fails(1, "404", "pull", name, "--connections", 1)
        self.assert_fails(1, str(self.snapshot / SPLITS[0]), "inspect", name)
        (self.snapshot / SPLITS[1]).resolve().unlink()
        self.assert_fails(1, f"{self.hub.commit}/{SPLITS[0]}", "inspect", name)


class NameTest(HubTest):
    def test_some_files_of_a_new_commit_do_not_hide_the_whole_model(self) -> None:
        shard, index = "model-00001-of-00002.safetensors", "model.safetensors.index.json"
        self.output("pull", REPO)
        weights = self.hub.files.pop("model.safetensors")
        shards = {"a": shard, "b": shard.replace("1", "2")}
        self.hub.files |= dict.fromkeys(shards.values(), weights)
        self.hub.files[index] = json.dumps({"weight_map": shards}).encode()
        self.hub.commit = "2" * 40
        for pattern in "config.json", shard, index, "model*":
            self.output("pull", REPO, "--file", pattern)
            for model in REPO, self.repository:
                self.assertIn("6 files, 6 with a hash", self.output("verify", model))
        # Once it has all its files it is opened, though its shards are damaged.
        self.output("pull", REPO)
        for model in REPO, self.repository:
            self.assert_fails(1, self.hub.commit, "inspect", model)

    def test_a_pulled_name_is_a_model_and_needs_no_hub(self) -> None:
        self.assert_fails(1, f"run `kimi pull {REPO}`", "run", REPO)
        self.output("pull", REPO)
        self.hub.requests.clear()
        for name, *flags in [
            ["run", "-p", "It was", "-n", 4, "--temperature", 0],
            ["tokenize", "-p", "Hello"],
        ]:
            self.assertEqual(self.output(name, REPO, *flags), self.output(name, DEMO, *flags))
        self.assertRegex(self.output("inspect", REPO), "name +Kimi-Tiny\n")
        for name in "chat", "serve", "bench", "logits", "render", "parse", "verify":
            self.assertIn(b"kimi pull no/model", call(name, "no/model").stderr)
        self.assertEqual(self.hub.requests, [])

    def test_a_path_that_exists_wins(self) -> None:
        self.output("pull", REPO)
        (self.folder / REPO).mkdir(parents=True)
        with contextlib.chdir(self.folder):
            self.assert_fails(1, f"{REPO}: there is no model here", "inspect", REPO)
