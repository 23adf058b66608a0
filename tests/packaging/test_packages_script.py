"""cmake/install-packages.sh does without MPI where it must. Every program it runs is a stand-in."""

import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "cmake/install-packages.sh"


def install(*groups, lacks="*openmpi*", user=0, apt_get=0, mpicc=1):
    """Gives the exit status and the remarks. The last two arguments are statuses too."""
    programs = {
        "dpkg-query": f"case $3 in {lacks}) ;; *) echo installed ;; esac",
        "id": f"echo {user}",
        "sudo": "exit 1",
        "apt-get": f"exit {apt_get}",
        "mpicc": f"exit {mpicc}",
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, body in programs.items():
            Path(folder, name).write_text(f"#!/bin/sh\n{body}\n")
            Path(folder, name).chmod(0o755)
        for name in "env", "grep":
            Path(folder, name).symlink_to(shutil.which(name))
        command = ["/bin/sh", SCRIPT, *groups]
        result = subprocess.run(command, env={"PATH": folder}, capture_output=True, text=True)
    return result.returncode, result.stderr


class MpiGroupTest(unittest.TestCase):
    def test_it_is_installed_if_it_is_asked_for_and_there_is_no_other(self):
        self.assertEqual(install("build", "mpi"), (0, "Installing libopenmpi-dev openmpi-bin\n"))
        self.assertEqual(install("build", "test"), (0, ""))
        self.assertEqual(install("build", "mpi", mpicc=0), (0, ""))

    def test_lacking_only_mpi_is_no_failure(self):
        for obstacle in {"user": 1000}, {"apt_get": 100}:
            status, remarks = install("build", "test", "mpi", **obstacle)
            self.assertEqual(status, 0)
            self.assertIn("Going on without MPI", remarks)

    def test_lacking_more_is(self):
        for obstacle in {"user": 1000}, {"apt_get": 100}:
            status, remarks = install("build", "mpi", lacks="*openmpi* | cmake", **obstacle)
            self.assertNotEqual(status, 0)
            self.assertIn(" cmake", remarks)


if __name__ == "__main__":
    unittest.main()
