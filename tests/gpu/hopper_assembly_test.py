"""ptxas makes of the Hopper kernels what their design counts on.

Takes the path of ptxas, and then the objects, whose PTX it assembles again to read the remarks.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

REGISTERS = 65536

# These say that wgmma was serialised, that a wait was put in, or that setmaxnreg was ignored.
REMARK = r".*(\(C75\d\d\)|Performance Loss|warning).*"
NO_SPILLS = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"


def problems(ptxas: str, path: Path) -> Iterator[str]:
    found = re.search(rb"\.version \d+\.\d+\s+\.target sm_90a[^\0]*", path.read_bytes())
    if found is None or b"wgmma.mma_async" not in found[0]:
        yield "has no PTX with wgmma"
        return
    with tempfile.NamedTemporaryFile(suffix=".ptx") as source:
        source.write(found[0])
        source.flush()
        command = [ptxas, "-v", "-arch=sm_90a", source.name, "-o", os.devnull]
        log = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    yield from (remark[0] for remark in re.finditer(REMARK, log))

    for kernel in found[0].decode().split(".entry ")[1:]:
        name = kernel.split("(")[0]
        report = log.split(f"Function properties for {name}\n")[1].splitlines()
        if report[0].strip() != NO_SPILLS:
            yield f"{name}: {report[0].strip()}"
        # A warpgroup waits for ever for registers that its block was not launched with.
        if "setmaxnreg" in kernel:
            threads = int(re.findall(r"\.maxntid (\d+)", kernel)[0])
            if f"Used {REGISTERS // threads // 8 * 8} registers" not in report[1]:
                yield f"{name} does not start with all registers: {report[1]}"


def main(ptxas: str, *paths: str) -> int:
    found = [f"{Path(path).name}: {text}" for path in paths for text in problems(ptxas, Path(path))]
    print("\n".join(found) or f"{len(paths)} objects are clean")
    return 1 if found or not paths else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
