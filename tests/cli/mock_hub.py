"""A Hugging Face hub on loopback, with a second server for its large files, and faults to order."""

import hashlib
import json
import os
import re
import ssl
import threading
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

from tool import DEMO, ToolTest

REPO = "moon/Kimi-Tiny"
PAGE = 3  # Entries in one page of a listing.
PATIENCE = 60


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes = b""
    cut: int | None = None  # The connection closes after so much of the body,
    hold: threading.Event | None = None  # once this is set.


@dataclass
class Request:
    server: str  # "hub" or "store".
    path: str
    headers: dict[str, str]


Fault = Callable[[Reply], Reply]


def is_large(name: str) -> bool:
    return name.endswith((".safetensors", ".gguf"))


def git_hash(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def blob_name(name: str, data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() if is_large(name) else git_hash(data)


def demo_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in DEMO.iterdir()}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.answer(self.path, headers)
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body[: reply.cut])
        if reply.hold:
            reply.hold.wait(PATIENCE)
        self.close_connection = reply.cut is not None

    do_HEAD = do_GET

    def handle(self) -> None:
        try:
            super().handle()
        except (ConnectionError, ssl.SSLError):
            return  # Clients may hang up.

    def log_message(self, *_: Any) -> None:
        pass


class Hub:
    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files
        self.commit = "1" * 40
        self.token: str | None = None  # If set, the repository is private.
        self.claims: dict[str, dict[str, Any]] = {}  # What the listing says of a file instead.
        self.requests: list[Request] = []
        self._faults: list[tuple[str, Fault]] = []
        self._lock = threading.Lock()
        self._servers: list[ThreadingHTTPServer] = []
        self.url = self._start("hub")
        self.store_url = self._start("store")

    def close(self) -> None:
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def fail(self, part: str, *faults: Fault) -> None:
        """Each fault alters one answer, in turn, to a request whose path has `part`."""
        self._faults += [(part, fault) for fault in faults]

    def ranges(self, part: str) -> list[str | None]:
        return [each.headers.get("range") for each in self.requests if part in each.path]

    def secure(self, certificate: Path) -> None:
        """Moves the hub, but not its store, to HTTPS. The file has the key too."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.url = self._start("hub", context)

    def _start(self, name: str, tls: ssl.SSLContext | None = None) -> str:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.answer = lambda path, headers: self._answer(Request(name, path, headers))
        threading.Thread(target=server.serve_forever, args=[0.002], daemon=True).start()
        self._servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def _answer(self, request: Request) -> Reply:
        with self._lock:
            self.requests.append(request)
            reply = self._route(request)
            for i, (part, fault) in enumerate(self._faults):
                if part in request.path:
                    del self._faults[i]
                    return fault(reply)
            return reply

    def _route(self, request: Request) -> Reply:
        url = urlsplit(request.path)
        path = unquote(url.path)
        if request.server == "store":
            return self._content(self.files[path.removeprefix("/store/")], request, {})
        if self.token and request.headers.get("authorization") != f"Bearer {self.token}":
            return Reply(401, {"X-Error-Message": "Invalid username or password."})
        revision = f"(?:main|{self.commit})"
        if re.fullmatch(f"/api/models/{REPO}(/revision/{revision})?", path):
            return Reply(200, {}, json.dumps({"id": REPO, "sha": self.commit}).encode())
        if re.fullmatch(f"/api/models/{REPO}/tree/{revision}", path):
            return self._page(url.path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        found = re.fullmatch(f"/({REPO}/resolve|api/resolve-cache)/{revision}/(.*)", path)
        if not found or found[2] not in self.files:
            return Reply(404, {"X-Error-Code": "RepoNotFound"})
        name, data = found[2], self.files[found[2]]
        etag = f'"{blob_name(name, data)}"'
        headers = {"X-Repo-Commit": self.commit}
        escaped = url.path.split("/", 5)[-1]
        if is_large(name):
            target = f"{self.store_url}/store/{escaped}?signature=secret"
            linked = {"X-Linked-Etag": etag, "X-Linked-Size": str(len(data)), "Location": target}
            return Reply(302, headers | linked)
        if "resolve-cache" not in path:
            return Reply(307, headers | {"Location": f"/api/resolve-cache/{self.commit}/{escaped}"})
        return self._content(data, request, headers | {"ETag": etag})

    def _page(self, path: str, start: int) -> Reply:
        folders = sorted({os.path.dirname(name) for name in self.files} - {""})
        entries = [{"type": "directory", "path": name, "oid": "0" * 40} for name in folders]
        for name, data in sorted(self.files.items()):
            entry = {"type": "file", "path": name, "size": len(data), "oid": git_hash(data)}
            if is_large(name):
                lfs = {"oid": blob_name(name, data), "size": len(data), "pointerSize": 130}
                entry |= {"oid": git_hash(b"a pointer"), "lfs": lfs}
            entries.append(entry | self.claims.get(name, {}))
        following = f"{self.url}{path}?recursive=true&cursor={start + PAGE}"
        link = {"Link": f'<{following}>; rel="next"'} if start + PAGE < len(entries) else {}
        return Reply(200, link, json.dumps(entries[start : start + PAGE]).encode())

    @staticmethod
    def _content(data: bytes, request: Request, headers: dict[str, str]) -> Reply:
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))
        if not asked:
            return Reply(200, headers, data)
        first = int(asked[1])
        body = data[first : int(asked[2] or len(data)) + 1]
        if not body:
            return Reply(416, {})
        span = f"bytes {first}-{first + len(body) - 1}/{len(data)}"
        return Reply(206, headers | {"Content-Range": span}, body)


@unittest.skipIf(os.environ.get("KIMI_PULL") == "0", "this build cannot download")
class HubTest(ToolTest):
    """Programs see the mock, an empty cache, and none of the user's settings or proxies."""

    def setUp(self) -> None:
        super().setUp()
        self.hub = Hub(demo_files())
        self.addCleanup(self.hub.close)
        foreign = re.compile(r"HF_.*|HUGGING.*|TRANSFORMERS_.*|XDG_.*|.*_PROXY", re.IGNORECASE)
        kept = {name: value for name, value in os.environ.items() if not foreign.fullmatch(name)}
        own = {"HF_ENDPOINT": self.hub.url, "HOME": str(self.folder)}
        patch = mock.patch.dict(os.environ, kept | own, clear=True)
        patch.start()
        self.addCleanup(patch.stop)
        self.cache = self.folder / ".cache/huggingface/hub"
        self.repository = self.cache / "models--moon--Kimi-Tiny"
        self.snapshot = self.repository / "snapshots" / self.hub.commit

    def pulled(self) -> dict[str, bytes]:
        files = (path for path in self.snapshot.rglob("*") if not path.is_dir())
        return {str(path.relative_to(self.snapshot)): path.read_bytes() for path in files}
