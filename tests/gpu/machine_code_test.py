"""The machine code of the CUDA module spills nothing and has the instructions it is meant to.

Takes the path of libkimi-cuda.so. Needs cuobjdump and nvdisasm, and is skipped without them.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator

SKIPPED = 77

MMA = r"HMMA\.16816\.F32\.BF16"
ASYNC_COPY = r"LDGSTS\.E\S*\.128"
MATRIX_LOAD = r"LDSM\.16\.MT?88\.4"
ROLES = [r"SYNCS\.PHASECHK", "USETMAXREG"]
REGISTERS = r" R\d+, R\d+, gdesc"


def hgmma(width: int, operands: str = "") -> str:
    return rf"HGMMA\.64x{width}x16\.F32\.BF16{operands}"


def tma(axes: int) -> str:
    return rf"UTMALDG\.{axes}D"


INTENDED = {
    "TensorProduct": [MMA, ASYNC_COPY],
    "MlaDecodeKernel": [MMA, ASYNC_COPY, MATRIX_LOAD],
    "KdaScanKernel": [MMA, ASYNC_COPY, MATRIX_LOAD],
    "TokenProductKernel": [MMA, ASYNC_COPY],
    "TensorScoresKernel": [MMA],
    "MlaPrefillKernel": [MMA, ASYNC_COPY, MATRIX_LOAD],
    "VisionAttentionKernel": [MMA, ASYNC_COPY, MATRIX_LOAD],
    "PeerSumKernel": [r"STG\.E\.128\.STRONG\.SYS", r"LDG\.E\.128\.STRONG\.SYS"],
    "GroupedProductKernel": [hgmma(64, REGISTERS), hgmma(192, REGISTERS), tma(2), *ROLES],
    "PrefillAttentionKernel": [hgmma(128, REGISTERS), "tnspB", tma(2), tma(3), *ROLES],
    "MlaWideDecodeKernel": [hgmma(32), hgmma(128), "tnspB", tma(3), *ROLES],
}
FORBIDDEN = {
    r"\b(LDL|STL)\b": "uses local memory",
    r"\b(ATOM|RED)\S*\.F(16|32|64)": "has a floating-point atomic",
}


def kernels(module: str) -> Iterator[tuple[str, str]]:
    listing = subprocess.check_output(["cuobjdump", "-sass", module], text=True)
    for image in listing.split("code for ")[1:]:
        architecture = image.split(maxsplit=1)[0]
        for function in image.split("Function : ")[1:]:
            name, code = function.split(maxsplit=1)
            yield f"{name} for {architecture}", code


def main(module: str) -> int:
    if not (shutil.which("cuobjdump") and shutil.which("nvdisasm")):
        print("skipped: cuobjdump and nvdisasm are not on the path")
        return SKIPPED
    problems = []
    unseen = set(INTENDED)
    for name, code in kernels(module):
        problems += [f"{name} {what}" for form, what in FORBIDDEN.items() if re.search(form, code)]
        for family, forms in INTENDED.items():
            if family in name:
                unseen.discard(family)
                problems += [f"{name} lacks {form}" for form in forms if not re.search(form, code)]
    problems += [f"there is no {family}" for family in sorted(unseen)]
    print("\n".join(problems))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
