"""The package on a GPU. Run it under kimi-emulate."""

import math
import unittest

from support import greedy, open_demo, started

import kimi


class GpuTest(unittest.TestCase):
    def test_logits_and_tokens_are_those_of_the_cpu(self):
        gpu, cpu = (open_demo(device=device, precision="exact") for device in ("cuda", "cpu"))
        self.assertEqual((gpu.info.device, gpu.info.gpu_kernels), ("cuda", "portable"))
        with self.assertRaisesRegex(kimi.UnsupportedError, "compute capability 9.0"):
            open_demo(device="cuda", gpu_kernels="hopper")
        with self.assertRaisesRegex(kimi.InvalidArgumentError, "tensor_parallel"):
            open_demo(device="cuda", all_reduce="peer")
        sessions = [started(model, "It was") for model in (gpu, cpu)]
        found, expected = (session.logits() for session in sessions)
        self.assertEqual(*([event.token for event in greedy(each, 3)] for each in sessions))

        for each in (*sessions, gpu, cpu):
            each.close()
        self.assertLess(math.dist(found, expected), 1e-4 * math.hypot(*expected))


if __name__ == "__main__":
    unittest.main()
