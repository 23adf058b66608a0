"""Finds and loads libkimi.so, and the demo model that comes with it."""

import ctypes
import os
from pathlib import Path

from ._errors import NotFoundError

KIMI_VERSION = 100  # Of the kimi.h that this package mirrors.

_PACKAGE = Path(__file__).resolve().parent
_CHOSEN = os.environ.get("KIMI_LIBRARY")
PATH = Path(_CHOSEN).absolute() if _CHOSEN else _PACKAGE / "libkimi.so"


def unusable(reason: str) -> ImportError:
    return ImportError(
        f"kimi cannot use {PATH}: {reason}. Install the libkimi wheel, or set KIMI_LIBRARY to the "
        "libkimi.so of a current build.",
        name="kimi",
        path=str(PATH),
    )


def _dotted(version: int) -> str:
    return f"{version // 10000}.{version // 100 % 100}.{version % 100}"


def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(PATH))
        version = library.kimi_version()
    except (OSError, AttributeError) as error:
        raise unusable(str(error).removeprefix(f"{PATH}: ")) from None
    if version < KIMI_VERSION:
        raise unusable(f"it is version {_dotted(version)}, but {_dotted(KIMI_VERSION)} is needed")
    return library


lib = _load()
__version__ = _dotted(KIMI_VERSION)


def library_version() -> str:
    """The version of the libkimi.so that is loaded: `__version__`, or a later one."""
    return _dotted(lib.kimi_version())


def _demo(part: str, name_in_package: str) -> Path:
    installed = _PACKAGE / name_in_package
    in_checkout = _PACKAGE.parent.parent / "examples" / "demo" / part
    for folder in (installed, in_checkout):
        if folder.is_dir():
            return folder
    raise NotFoundError(f"{installed}: the demo {part} is missing; install libkimi again")


def demo_model() -> Path:
    """The folder of a toy chat model with Kimi K2's architecture, for trying things out."""
    return _demo("model", "demo")


def demo_draft() -> Path:
    """The folder of a DSpark draft for demo_model()."""
    return _demo("draft", "demo-draft")
