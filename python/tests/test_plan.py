"""plan(), and the options that place a model."""

import support
from support import DEMO, open_demo

import kimi


class PlanTest(support.TestCase):
    def test_hardware_arrives(self):
        plan = kimi.plan(
            DEMO, vram_bytes=[1, 1 << 30], disk_bandwidth=1e6, experts="disk", gpu_experts=3
        )
        self.assertEqual((plan.fits, plan.device, plan.gpu, plan.gpu_experts), (True, "cuda", 1, 3))
        self.assertEqual(plan.disk_bandwidth, 1e6)
        self.assertEqual(plan.vram_bytes, sum(item.vram_bytes for item in plan.items))
        self.assertIn("routed experts", [item.name for item in plan.items])

        small = kimi.plan(DEMO, ram_bytes=1 << 20, vram_bytes=[])
        self.assertFalse(small.fits)
        self.assertIn("1.0 MiB is available", small.advice)

    def test_a_model_follows_its_plan(self):
        options = {"experts": "disk", "memory_limit": 1 << 27, "sessions": 2, "context": 256}
        plan = kimi.plan(DEMO, device="cpu", **options)
        model = kimi.Model(DEMO, device="cpu", **options)
        self.assertEqual((plan.sessions, model.info.experts), (2, "disk"))
        self.assertEqual(model.info.ram_bytes, plan.ram_bytes)
        support.started(model).logits()
        self.assertGreater(model.counters().experts_read, 0)
        with self.assertRaisesRegex(kimi.OutOfMemoryError, "the limit is 1.0 MiB"):
            open_demo(memory_limit=1 << 20)

    def test_mistakes_are_refused(self):
        with self.assertRaisesRegex(TypeError, "vram_bytes must be a list"):
            kimi.plan(DEMO, vram_bytes=1 << 30)
        with self.assertRaisesRegex(TypeError, "'ram'"):
            kimi.plan(DEMO, ram=1 << 30)
        for name in ("gpu_memory_limit", "stream_tokens"):
            with self.assertRaisesRegex(kimi.InvalidArgumentError, name):
                kimi.plan(DEMO, device="cpu", **{name: 1})
