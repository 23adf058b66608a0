"""The tool on emulated GPUs."""

import json
import os
import re
import shutil
import struct
import subprocess
import unittest
from typing import Any, NamedTuple

from imatrix_files import assert_close
from tool import BIN, DEMO, DEMO_PROMPT, ToolTest, call, command

CUDA = ("--device", "cuda")
GREEDY = ("--temperature", 0, "--ignore-eos")
BRIEF = ("run", "-p", "It", "-n", 1)
LIB = BIN.parent / "lib"


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    report: dict[str, Any]


class EmulatedTest(ToolTest):
    def emulate(self, machine: tuple[object, ...], *words: object) -> Outcome:
        """Runs the tool, which may fail but must not leak unless a GPU has faulted."""
        path = self.folder / "report.json"
        done = call(*machine, "--report", path, *command(*words), program="kimi-emulate")
        self.assertIn(done.returncode, (0, 1), done.stderr)
        report = json.loads(path.read_text(encoding="utf-8"))
        if report["faults"] == 0:
            self.assertEqual(set(report["leaks"].values()), {0}, (machine, report["leaks"]))
        return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode(), report)

    def test_a_constraint_overrules_the_gpus_best_token(self) -> None:
        schema = self.write("schema.json", '{"const": 7}')
        chat = command("chat", *CUDA, "--temperature", 0, "--no-thinking", "--json-schema", schema)
        self.assertEqual(self.output(*chat, program="kimi-emulate", stdin=b"Hello!\n"), "7\n")

    def test_the_demo_writes_the_cpus_text_by_graph_replay_across_a_page(self) -> None:
        prompt = " ".join([DEMO_PROMPT] * 7)
        length = len(self.output("tokenize", DEMO, "-p", prompt).split())
        self.assertIn(length, range(48, 62))
        steps = 68 - length
        words = ("run", "-p", prompt, "-n", steps + 1, *GREEDY)
        want = self.output(*words, "--device", "cpu", "--precision", "exact")

        done = self.emulate((), *words)
        self.assertEqual(done.stdout, want, done.stderr)
        self.assertIn("cuda (GPU 0, NVIDIA A100-SXM4-80GB, portable kernels), fast", done.stderr)
        self.assertGreaterEqual(done.report["graph_launches"], steps - 1)
        self.assertEqual(done.report["device_to_host_bytes"], 4 * (steps + 1))

    def test_importance_matrices_equal_the_cpus(self) -> None:
        self.output(self.folder, program="kimi-test-models")
        ids = self.write("ids", " ".join(str(i * i % 95) for i in range(180)))
        got, want = self.folder / "got", self.folder / "want"
        exact = ("--precision", "exact")
        hybrid = ("--gpu-experts", 1, "--stream-tokens", 3)
        has_nccl = (BIN.parent / "emulator/libnccl.so.2").exists()
        split = ("--tensor-parallel", 2, "--expert-parallel") if has_nccl else ()
        # The last chunk is long enough for inference to expand the cache. There, rounding sends a
        # few tokens to other experts.
        for model, length, chunks, flags, tolerance in [
            ("k3", 5, 2, (*exact, *split), 1e-4),
            ("k3", 5, 3, (*exact, *hybrid, "--experts", "disk", "--step-tokens", 10), 1e-4),
            ("seeing", 180, 1, (), 5e-2),
        ]:
            words = ("imatrix", self.folder / model, "--tokens", ids, "--chunk-tokens", length)
            self.output(*words, "--chunks", chunks, *exact, "--out", want)
            machine = ("--arch", "sm_90", "--gpus", 2)
            done = self.emulate(machine, *words, "--chunks", chunks, *CUDA, *flags, "--out", got)
            self.assertEqual(done.status, 0, done.stderr)
            assert_close(self, got, want, tolerance)

    def test_only_an_h100_takes_the_hopper_kernels_unless_told_not_to(self) -> None:
        words = ("run", "-p", " ".join([DEMO_PROMPT] * 7), "-n", 2, *GREEDY)
        texts = set()
        for arch, flags, tier in [
            ("sm_90", (), "hopper"),
            ("sm_90", ("--gpu-kernels", "portable"), "portable"),
            ("sm_120", (), "portable"),
        ]:
            done = self.emulate(("--arch", arch), *words, *flags)
            self.assertIn(f", {tier} kernels)", done.stderr)
            ran = any("hopper::" in kernel for kernel in done.report["kernels"])
            self.assertEqual(ran, tier == "hopper")
            texts.add(done.stdout)
        self.assertEqual(len(texts), 1)

    def test_bench_fetches_no_logits(self) -> None:
        done = self.emulate(("--gpus", 2), "bench", DEMO, "-p", 2, "-n", 2, "--gpu", 1)
        self.assertIn("cuda (GPU 1, ", done.stdout)
        self.assertEqual(done.report["largest_device_to_host_bytes"], 4)

    def test_cuda_fails_and_auto_falls_back_for_the_same_reason(self) -> None:
        for machine, reason in [
            (("--no-driver",), "no NVIDIA driver"),
            (("--gpus", 0), "finds no GPU"),
            (("--arch", "sm_75"), "Tesla T4 has compute capability 7.5, but at least 8.0"),
            (("--memory", "1MiB"), r"needs at least [\d.]+ MiB .* but 1.0 MiB is available"),
            (("--memory", "16MiB"), r"of GPU memory .* but 16.0 MiB is available"),
        ]:
            refused = self.emulate(machine, *BRIEF, *CUDA)
            self.assertEqual(refused.status, 1, machine)
            self.assertRegex(refused.stderr, reason)
            automatic = self.emulate(machine, *BRIEF)
            self.assertEqual(automatic.status, 0, automatic.stderr)
            self.assertRegex(automatic.stderr, f"device: cpu.*\n +No GPU is used: .*{reason}")

    def test_every_allocation_can_fail(self) -> None:
        hybrid = ("--experts", "cpu")  # It makes all that a GPU alone does, and more.
        whole = self.emulate((), *BRIEF, *CUDA, *hybrid)
        self.assertEqual(whole.status, 0, whole.stderr)
        self.assertIn("with 4 experts a layer, and cpu", whole.stderr)
        self.assertGreater(whole.report["allocations"], 10)
        for number in range(
            1, whole.report["allocations"] + whole.report["pinned_allocations"] + 1
        ):
            done = self.emulate(("--fail-allocation", number), *BRIEF, *CUDA, *hybrid)
            self.assertEqual((done.status, done.stdout), (1, ""), number)
            self.assertRegex(
                done.stderr, "^kimi: .*cannot allocate .* of (GPU|pinned host) memory for "
            )

    def test_a_fault_is_an_error(self) -> None:
        done = self.emulate(("--fault-at-launch", 10), *BRIEF, *CUDA)
        self.assertEqual((done.status, done.stdout), (1, ""))
        self.assertRegex(done.stderr, r"kimi: .*illegal memory access.*CUDA error 700")


class ModuleTest(ToolTest):
    def test_only_a_search_for_a_gpu_loads_it(self) -> None:
        def loads(*words: object) -> bool:
            env = {**os.environ, "LD_DEBUG": "files"}
            done = subprocess.run(command(*words), env=env, capture_output=True, check=True)
            return b"libkimi-cuda.so" in done.stderr or b"libcudart" in done.stderr

        self.assertTrue(loads(*BRIEF))
        self.assertFalse(loads(*BRIEF, "--device", "cpu"))
        self.assertFalse(loads(*BRIEF, "--isa", "generic"))
        self.assertFalse(loads("inspect", DEMO))
        self.assertFalse(loads("tokenize", DEMO, "-p", "It"))

    def test_it_is_looked_for_beside_the_library(self) -> None:
        shutil.copy(LIB / "libkimi.so.1", self.folder)
        words = command(*BRIEF, *CUDA)
        env = {**os.environ, "LD_LIBRARY_PATH": f".:{LIB}"}
        done = subprocess.run(words, cwd=self.folder, env=env, capture_output=True, check=False)
        missing = self.folder.resolve() / "libkimi-cuda.so"
        self.assertIn(f"without its CUDA backend, {missing}", done.stderr.decode())

    def test_a_card_that_it_has_no_code_for_is_passed_over(self) -> None:
        module = bytearray((LIB / "libkimi-cuda.so").read_bytes())
        for fat_binary in re.finditer(rb"\x50\xed\x55\xba\x01\x00\x10\x00", bytes(module)):
            at = fat_binary.start() + 16
            end = at + struct.unpack_from("<Q", module, at - 8)[0]
            while at < end:  # Relabels each image as being for sm_90.
                struct.pack_into("<I", module, at + 28, 90)
                at += sum(struct.unpack_from("<IQ", module, at + 4))
        (self.folder / "libkimi-cuda.so").write_bytes(module)
        shutil.copy(LIB / "libkimi.so.1", self.folder)
        words = [BIN / "kimi-emulate", "--arch", "sm_89", *command(*BRIEF)]
        env = {**os.environ, "LD_LIBRARY_PATH": str(self.folder)}
        done = subprocess.run(words, env=env, capture_output=True, check=True)
        self.assertRegex(done.stderr.decode(), "device: cpu.*\n.*RTX 4090.*CUDAARCHS=89")

    def test_it_exports_one_function_and_needs_only_the_cuda_runtime(self) -> None:
        def show(*words: str) -> str:
            return subprocess.check_output([*words, LIB / "libkimi-cuda.so"], encoding="utf-8")

        exports = show("nm", "--dynamic", "--defined-only", "--just-symbols")
        self.assertEqual(exports.split(), ["kimi_cuda_module"])
        dynamic = show("readelf", "--dynamic")
        self.assertIn("[libcudart.so.", dynamic)
        self.assertNotRegex(dynamic, r"\[lib(cuda\.|cublas|fmt|absl|kimi)|\(RPATH\)")


if __name__ == "__main__":
    unittest.main()
