#!/usr/bin/env python3
"""Fail if a program built against a release's kimi.h might not run with LIBRARY.

It runs libabigail's abidiff against each baseline in this folder. LIBRARY is an x86-64 libkimi.so
that has not been stripped.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

HERE = Path(__file__).resolve().parent


def describe(library: Path) -> Element:
    """The C functions and the types that they reach, with no absolute path."""
    command: list[str | Path] = ["abidw", "--exported-interfaces-only", "--drop-private-types"]
    command += ["--suppressions", HERE / "c-only.suppressions", "--hd", HERE.parent / "include"]
    command += ["--type-id-style", "hash", "--short-locs", "--no-show-locs", "--no-comp-dir-path"]
    command += ["--no-corpus-path", "--no-elf-needed", library]
    corpus = ElementTree.fromstring(subprocess.check_output(command))
    for table in corpus.findall("*[elf-symbol]"):
        table[:] = [symbol for symbol in table if symbol.attrib["name"].startswith("kimi_")]
    if next(growing_structs(corpus), None) is None:  # abidiff would compare names alone, and pass.
        sys.exit(f"{library} has no debugging information")
    return corpus


def growing_structs(corpus: Element) -> Iterator[Element]:
    for struct in corpus.iter("class-decl"):
        if struct.find("data-member/var-decl[@name='struct_size']") is not None:
            yield struct


def write(corpus: Element, path: Path) -> None:
    # libabigail recognises its files by their single quotes.
    path.write_text(ElementTree.tostring(corpus, encoding="unicode").replace('"', "'") + "\n")


def differences(baseline: Path, corpus: Element) -> str:
    """What abidiff finds, once the fields that `corpus` has appended are cut from it.

    A suppression of has_data_member_inserted_at would hide every other change to those structs too.
    """
    old = growing_structs(ElementTree.parse(baseline).getroot())
    old_bits = {struct.attrib["name"]: int(struct.attrib["size-in-bits"]) for struct in old}
    for struct in growing_structs(corpus):
        bits = int(struct.attrib["size-in-bits"])
        bits = min(bits, old_bits.get(struct.attrib["name"], bits))
        struct.set("size-in-bits", str(bits))
        struct[:] = [field for field in struct if int(field.attrib["layout-offset-in-bits"]) < bits]
    with tempfile.TemporaryDirectory() as folder:
        write(corpus, current := Path(folder, "current.xml"))
        command: list[str | Path] = ["abidiff", "--no-added-syms", baseline, current]
        report = subprocess.run(command, capture_output=True, text=True)
    return f"Since {baseline.stem}:\n{report.stdout}{report.stderr}" if report.returncode else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--store", metavar="VERSION", help="write a release's baseline first")
    options = parser.parse_args()
    if options.store:
        write(describe(options.library), HERE / f"{options.store}.xml")
    reports = [differences(baseline, describe(options.library)) for baseline in HERE.glob("*.xml")]
    if any(reports) or not reports:
        sys.exit("".join(reports) or "there is no baseline")


if __name__ == "__main__":
    main()
