"""Models from the Hugging Face Hub. The files are chosen as `kimi pull` chooses them."""

from __future__ import annotations

import glob
import importlib
import inspect
import os
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any, TypeVar

from . import _convert as convert
from ._errors import InvalidArgumentError, NotFoundError
from ._model_options import model_options

T = TypeVar("T")

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_SPLIT = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$")
_PARTIAL, _NO_TOKENIZER, _WHOLE = range(3)
_OTHER_WEIGHTS = (".gguf", ".bin", ".pt", ".pth", ".onnx", ".h5", ".msgpack")


def is_repository(name: object) -> bool:
    """Whether it is a str such as "moonshotai/Kimi-K2.5", and no path here."""
    return isinstance(name, str) and bool(_REPOSITORY.fullmatch(name)) and not os.path.lexists(name)


def _name(path: str) -> str:
    return PurePosixPath(path).name.lower()


def _is_projector(path: str) -> bool:
    return path.endswith(".gguf") and "mmproj" in _name(path)


def _gguf_models(paths: list[str]) -> dict[str, list[str]]:
    """The splits of each, in order, by the path that they share."""
    models: dict[str, list[str]] = {}
    for path in sorted(paths):
        is_imatrix = _name(path).startswith("imatrix") or _name(path).endswith(".imatrix.gguf")
        if path.endswith(".gguf") and not _is_projector(path) and not is_imatrix:
            models.setdefault(_SPLIT.sub("", path), []).append(path)
    return models


def _projector(paths: list[str], model: str) -> list[str]:
    """At most one: from the model's own folder or else the root, and F16 before BF16."""
    folders = [PurePosixPath(model).parent, PurePosixPath()]

    def rank(path: str) -> tuple[int, int, str]:
        precision = 1 if "bf16" in _name(path) else 0 if "f16" in _name(path) else 2
        return folders.index(PurePosixPath(path).parent), precision, path

    near = [path for path in paths if _is_projector(path) and PurePosixPath(path).parent in folders]
    return sorted(near, key=rank)[:1]


def choose(repo_id: str, paths: list[str], filename: str | None) -> tuple[str, list[str]]:
    """The path to open, which is "" for the root, and all the files that the model needs."""

    def is_wanted(path: str) -> bool:
        return filename is None or path == filename or fnmatchcase(path, filename)

    root = [path for path in paths if "/" not in path]
    if any(path.endswith(".safetensors") and is_wanted(path) for path in root):
        return "", [path for path in root if not path.endswith(_OTHER_WEIGHTS)]

    models = _gguf_models(paths)
    matches = {stem: splits for stem, splits in models.items() if any(map(is_wanted, splits))}
    if len(matches) > 1:
        raise InvalidArgumentError(
            f"{repo_id}: filename must choose one GGUF model of {', '.join(matches)}"
        )
    if not matches:
        like = "" if filename is None else f" like {filename!r}"
        others = ", ".join(splits[0] for splits in models.values())
        advice = f"; it has {others}" if others else ""
        raise NotFoundError(f"{repo_id} has no safetensors or GGUF model{like}{advice}")
    (splits,) = matches.values()
    return splits[0], splits + _projector(paths, splits[0])


def _import_hub() -> ModuleType:
    try:
        return importlib.import_module("huggingface_hub")
    except ImportError as error:
        raise ImportError(
            "Model.from_pretrained() needs huggingface_hub; install it, or libkimi's extra [hub]"
        ) from error


def _cached_snapshot(hub: ModuleType, repo_id: str, revision: str | None) -> Path | None:
    try:  # It asks for no file, since a snapshot seldom has them all.
        return Path(
            hub.snapshot_download(
                repo_id, revision=revision, allow_patterns=[], local_files_only=True
            )
        )
    except FileNotFoundError:
        return None


def _completeness(snapshot: Path, model: str, needed: list[str]) -> int:
    """Of what choose() gave. Only the presence of files counts: damage is to be reported."""

    def has(*paths: str) -> bool:
        return all((snapshot / path).exists() for path in paths)

    if model:
        split = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", model)
        splits = [model]
        if split:
            splits += (f"{split[1]}-{i + 1:05}-of-{split[2]}.gguf" for i in range(int(split[2])))
        return _WHOLE if has(*splits) else _PARTIAL
    index = snapshot / "model.safetensors.index.json"
    if index.exists():
        names = set(re.findall(rb'"([^"]*\.safetensors)"', index.read_bytes()))
        has_shards = has(*(name.decode(errors="replace") for name in names))
    else:
        has_shards = any(p.endswith(".safetensors") and "-of-" not in p and has(p) for p in needed)
    if not has_shards or not has("config.json"):
        return _PARTIAL
    return _WHOLE if has("tiktoken.model", "tokenizer_config.json") else _NO_TOKENIZER


def find_cached(repo_id: str, current: Path, filename: str | None, *, exact: bool) -> Path:
    """The model where it is most complete: in the snapshot `current`, or else in the latest."""
    others = [] if exact else [p for p in current.parent.iterdir() if p != current and p.is_dir()]
    others.sort(key=lambda path: (path.stat().st_mtime_ns, path), reverse=True)
    found: list[tuple[int, Path]] = []
    errors: list[Exception] = []
    for snapshot in current, *others:
        files = (path for path in snapshot.rglob("*") if not path.is_dir())
        cached = [path.relative_to(snapshot).as_posix() for path in files]
        try:
            model, needed = choose(f"the cached part of {repo_id}", cached, filename)
        except NotFoundError as error:
            errors.append(error)
            continue
        except InvalidArgumentError:
            if not found:
                raise
            continue
        found.append((_completeness(snapshot, model, needed), snapshot / model))
        if found[-1][0] == _WHOLE:
            break
    if not found:
        raise errors[0]
    return max(found, key=lambda each: each[0])[1]


def _download(repo_id: str, filename: str | None, revision: str | None) -> Path:
    hub = _import_hub()
    try:
        paths = hub.list_repo_files(repo_id, revision=revision)
    except Exception:  # What a lost connection raises depends on the version's HTTP library.
        snapshot = _cached_snapshot(hub, repo_id, revision)
        if snapshot is None:
            raise
        return find_cached(repo_id, snapshot, filename, exact=revision is not None)
    model, needed = choose(repo_id, paths, filename)
    patterns = [glob.escape(path) for path in needed]
    return Path(hub.snapshot_download(repo_id, revision=revision, allow_patterns=patterns), model)


def open_pretrained(
    open_model: Callable[..., T],
    repo_id: str,
    filename: str | None,
    revision: str | None,
    options: Mapping[str, Any],
) -> T:
    convert.text("repo_id", repo_id)
    for name, value in ("filename", filename), ("revision", revision):
        if value is not None:
            convert.text(name, value)
    # A mistake should not cost a download.
    signature = inspect.signature(open_model)
    signature.bind("", **options)
    rest: Any = {name: options[name] for name in options.keys() - signature.parameters.keys()}
    model_options(rest)
    if is_repository(options.get("draft")):  # The smaller one first.
        options = {**options, "draft": _download(options["draft"], None, None)}
    return open_model(_download(repo_id, filename, revision), **options)
