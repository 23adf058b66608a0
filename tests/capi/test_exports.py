"""libkimi.so exports its two interfaces and nothing else. KIMI_LIBRARY names the file."""

import os
import re
import subprocess
import unittest
from pathlib import Path

HEADER = Path(__file__).resolve().parents[2] / "capi/include/kimi.h"
PUBLIC_CXX = re.compile(
    r"kimi::(ChatFormat|Generation|Model|Reply|ReplyParser|Sampler|Session|Tokenizer)"
    r"::(~?\w+|operator=)(\[abi:\w+\])?\(.*"
    r"|kimi::(ReadJsonOptions|ToJson|Version|tools::Inspect)(\[abi:\w+\])?\(.*"
    r"|(typeinfo|typeinfo name|vtable) for kimi::Error@@KIMI_CXX"
)


def exported_symbols() -> set[str]:
    """Demangled names with their versions, without the absolute symbols that name the versions."""
    command = [os.environ.get("NM", "nm"), "--dynamic", "--defined-only", "--demangle"]
    listing = subprocess.check_output([*command, os.environ["KIMI_LIBRARY"]], encoding="utf-8")
    rows = (line.split(maxsplit=2) for line in listing.splitlines())
    return {name for _, kind, name in rows if kind != "A"}


class ExportsTest(unittest.TestCase):
    def test_c_functions_are_those_of_the_header(self) -> None:
        header = HEADER.read_text(encoding="utf-8")
        declared = re.findall(r"^KIMI_API [^(]*\b(kimi_\w+)\(", header, re.MULTILINE)
        exported = {name for name in exported_symbols() if name.startswith("kimi_")}
        self.assertIn("kimi_model_open", declared)
        self.assertEqual(exported, {f"{name}@@KIMI_1.0" for name in declared})

    def test_all_else_is_the_public_cxx_api(self) -> None:
        others = {name for name in exported_symbols() if not name.startswith("kimi_")}
        self.assertIn("typeinfo for kimi::Error@@KIMI_CXX", others)
        self.assertEqual({name for name in others if not PUBLIC_CXX.fullmatch(name)}, set())

    def test_no_nvidia_library_is_needed(self) -> None:
        needed = subprocess.check_output(["ldd", os.environ["KIMI_LIBRARY"]], encoding="utf-8")
        self.assertIn("libstdc++", needed)
        self.assertNotRegex(needed, r"libcu(da|blas)")


if __name__ == "__main__":
    unittest.main()
