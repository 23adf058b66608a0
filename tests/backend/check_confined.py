"""Check that code built for one instruction set cannot be linked into code for another.

The linker keeps one copy of each inline function. If that copy came from an AVX-512 object, the
library would crash on other processors. So such objects may define only their own namespace.
"""

import subprocess
import sys

nm, isa, *objects = sys.argv[1:]
listing = subprocess.run(
    [nm, "--defined-only", "--extern-only", *objects], check=True, capture_output=True, text=True
).stdout
symbols = [line.split() for line in listing.splitlines()]
functions = [symbol[2] for symbol in symbols if len(symbol) == 3 and symbol[1] in "TW"]
strays = [
    name
    for name in functions
    if f"4kimi3cpu{len(isa)}{isa}" not in name and name != "__clang_call_terminate"
]
if strays or not functions:
    sys.exit(f"of {len(functions)} functions, these are outside kimi::cpu::{isa}: {strays}")
