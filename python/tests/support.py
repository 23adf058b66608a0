"""What the tests share."""

import functools
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest
from pathlib import Path

import kimi

ROOT = Path(__file__).resolve().parents[2]
DEMO = kimi.demo_model()
PROMPT = "It was a fine morning, and"
HELLO = [{"role": "user", "content": "Who are you?"}]
WEATHER = [{"role": "user", "content": "What is the weather in Oslo?"}]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_weather",
            "description": "Current weather for a city.",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
        },
    }
]

# Scalar kernels take many seconds over these tokens, in hundreds of steps.
LONG = list(range(2000))

PATIENCE = 120  # Seconds after which a test counts as hung.


def open_demo(**options):
    return kimi.Model(DEMO, **{"device": "cpu", "threads": 1, "cache_tokens": 8192, **options})


def open_slow(**options):
    return open_demo(device="reference", threads=None, step_tokens=2, **options)


@functools.cache
def demo():
    """Exact, so that what is reused or batched does not change a greedy token."""
    return open_demo(precision="exact")


def started(model=None, prompt=PROMPT):
    session = kimi.Session(model or demo())
    session.append(prompt)
    return session


def greedy(session, count=8):
    return session.generate(kimi.Sampler(temperature=0), max_tokens=count, ignore_eos=True)


def ids(events):
    return [event.token for event in events]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the condition was never met")
        time.sleep(0.001)


def optional(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        raise unittest.SkipTest(f"{name} is not installed") from None


def reference(name):
    if "KIMI_REFERENCE_DATA" not in os.environ:
        raise unittest.SkipTest("KIMI_REFERENCE_DATA is not set")
    return Path(os.environ["KIMI_REFERENCE_DATA"], name)


def python(*arguments, cwd=None, launcher=(), **environment):
    """Runs another interpreter, which imports the same kimi and can import this module."""
    path = os.pathsep.join(
        str(Path(file).resolve().parents[up]) for file, up in [(kimi.__file__, 1), (__file__, 0)]
    )
    library = {"KIMI_LIBRARY": str(kimi._library.PATH)}
    return subprocess.run(
        [*launcher, sys.executable, "-B", "-X", "faulthandler", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **library, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def under_mpirun(*arguments):
    """Runs two interpreters as the ranks of one job."""
    if not shutil.which("mpirun"):
        raise unittest.SkipTest("mpirun is not installed")
    if not kimi._library.PATH.with_name("libkimi-mpi.so").exists():
        raise unittest.SkipTest("libkimi was built without MPI")
    return python(
        *arguments,
        launcher=["mpirun", "-n", "2"],
        MPIEXEC_TIMEOUT=str(PATIENCE // 2),  # Unlike a kill, it leaves no rank behind.
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        OMPI_MCA_rmaps_base_oversubscribe="1",
    )


class TestCase(unittest.TestCase):
    def folder(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def output_of(self, *arguments, **options):
        """Of an interpreter that must end well, with nothing on its standard error."""
        result = python(*arguments, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout)
        return result.stdout

    def script(self, source):
        prelude = "import os, signal, sys, threading, kimi\nfrom support import *\n"
        # A shell starts a background job with SIGINT ignored.
        prelude += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        return self.output_of("-c", prelude + textwrap.dedent(source))
