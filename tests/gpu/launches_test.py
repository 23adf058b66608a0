"""Every kernel that ships is launched by some check.

Takes the files that the shards of `kimi-gpu-check --launches` wrote.
"""

import sys
from collections import Counter
from pathlib import Path


def main(paths: list[str]) -> int:
    launches: Counter[str] = Counter()
    for path in paths:
        for line in Path(path).read_text().splitlines():
            count, kernel = line.split(" ", 1)
            launches[kernel] += int(count)
    idle = sorted(kernel for kernel, count in launches.items() if count == 0)
    for kernel in idle:
        print(f"no check launches {kernel}")
    print(f"{len(launches) - len(idle)} of {len(launches)} kernels were launched")
    return 1 if idle or not launches else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
