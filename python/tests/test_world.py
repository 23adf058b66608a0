"""A model that is split among threads, or among the processes of mpirun."""

import shutil
import textwrap

import support
from support import DEMO, open_demo

import kimi

PRELUDE = """
import signal, threading, unittest, kimi
from support import *
signal.signal(signal.SIGINT, signal.default_int_handler)
test = unittest.TestCase()
options = {"device": "cpu", "threads": 1, "precision": "exact", "rank_timeout": 30}
"""


class OneProcessTest(support.TestCase):
    def test_a_split_gives_the_same_logits(self):
        whole = support.demo()
        expected = support.started(whole).logits()
        for split in [(2, 1, False), (2, 1, True), (1, 2, False)]:
            names = ("tensor_parallel", "pipeline_parallel", "expert_parallel")
            options = dict(zip(names, split, strict=True))
            with self.subTest(split), open_demo(precision="exact", threads=2, **options) as model:
                for described in model.info, kimi.plan(DEMO, device="cpu", **options):
                    self.assertEqual({name: getattr(described, name) for name in names}, options)
                    self.assertIsInstance(described.expert_parallel, bool)
                self.assertLess(model.info.rank_weight_bytes, whole.info.weight_bytes)
                pairs = zip(support.started(model).logits(), expected, strict=True)
                self.assertLess(max(abs(a - b) for a, b in pairs), 1e-3)

    def test_a_plan_has_a_rank_on_each_machine(self):
        plan = kimi.plan(DEMO, vram_bytes=[], machines=2)
        self.assertEqual(plan.tensor_parallel * plan.pipeline_parallel, 2)
        self.assertGreater(plan.collectives, 0)
        self.assertTrue(plan.ram_bytes / 2 <= plan.rank_ram_bytes < plan.ram_bytes)

    def test_mistakes_are_refused(self):
        for options, words in [
            ({"tensor_parallel": 0}, "tensor_parallel is 0"),
            ({"tensor_parallel": 3}, "3 ranks cannot divide"),
            ({"rank_timeout": 0}, "rank_timeout is 0"),
            ({"rank_timeout": 1e9}, "rank_timeout is"),
            ({"world": kimi.World(size=0)}, "world.size is 0"),
            ({"world": kimi.World(1, 2)}, "rank 1 follows"),
            ({"world": kimi.World(0, 2, "a\0b")}, "NUL"),
            ({"world": kimi.World(0, 2, "not an id")}, "hexadecimal"),
        ]:
            with self.subTest(options), self.assertRaisesRegex(kimi.InvalidArgumentError, words):
                kimi.Model(DEMO, **options)
        with self.assertRaisesRegex(TypeError, "world must be a kimi.World"):
            kimi.Model(DEMO, world=(0, 1))
        with self.assertRaisesRegex(kimi.InvalidArgumentError, "only other ranks follow"):
            kimi.follow(DEMO)

    def test_a_world_that_was_not_joined_is_refused_and_holds_nothing_back(self):
        with self.assertRaisesRegex(kimi.Error, "MPI"):
            kimi.follow(DEMO, world=kimi.World(1, 2))
        kimi.leave_mpi()

    def test_without_the_modules(self):
        library = shutil.copy(kimi._library.PATH, self.folder())
        for call, module in ("join_mpi", "libkimi-mpi.so"), ("new_nccl_id", "libkimi-cuda.so"):
            result = support.python("-c", f"import kimi; kimi.{call}()", KIMI_LIBRARY=library)
            self.assertRegex(result.stderr, f"UnsupportedError: .*{module}")


class MpiTest(support.TestCase):
    def job(self, source):
        return support.under_mpirun("-c", PRELUDE + textwrap.dedent(source))

    def assert_ends_well(self, source):
        result = self.job(source)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_two_processes_give_the_same_logits(self):
        self.assert_ends_well("""
            with kimi.join_mpi() as world:
                test.assertEqual(world.size, 2)
                if world.rank > 0:
                    raise SystemExit(kimi.follow(DEMO, world=world, **options))
                with kimi.Model(DEMO, world=world, **options) as model:
                    test.assertEqual(model.info.tensor_parallel * model.info.pipeline_parallel, 2)
                    logits = started(model).logits()
                error = max(abs(a - b) for a, b in zip(logits, started().logits()))
                test.assertLess(error, 1e-3)
                with test.assertRaisesRegex(kimi.FailedPreconditionError, "still uses MPI"):
                    kimi.leave_mpi()
                del logits
        """)

    def test_an_exception_while_a_follower_loads_cancels_all_ranks(self):
        self.assert_ends_well("""
            with kimi.join_mpi() as world:
                if world.rank == 0:
                    with test.assertRaisesRegex(kimi.CancelledError, "rank 1"):
                        kimi.Model(DEMO, world=world, **options)
                else:
                    with test.assertRaises(ZeroDivisionError):
                        kimi.follow(DEMO, world=world, on_progress=lambda *_: 1 / 0, **options)
        """)

    def test_ctrl_c_after_loading_waits_for_rank_0(self):
        self.assert_ends_well("""
            import logging, os

            class Interrupter(logging.Handler):
                def emit(self, record):
                    if record.getMessage().startswith("Rank 1 of 2"):
                        os.kill(os.getpid(), signal.SIGINT)

            with kimi.join_mpi() as world:
                if world.rank == 0:
                    with kimi.Model(DEMO, world=world, **options) as model:
                        time.sleep(0.3)
                        model.complete(PROMPT, max_tokens=5)
                else:
                    logging.basicConfig(level=logging.INFO, handlers=[Interrupter()])
                    with test.assertRaises(KeyboardInterrupt):
                        kimi.follow(DEMO, world=world, **options)
        """)

    def test_an_exception_on_one_rank_ends_the_job(self):
        result = self.job("""
            with kimi.join_mpi() as world:
                if world.rank > 0:
                    kimi.follow(DEMO, world=world, **options)
                model = kimi.Model(DEMO, world=world, **options)
                1 / 0
        """)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("ZeroDivisionError", result.stderr)
        self.assertNotRegex(result.stderr, "time limit|still uses MPI|DeviceFailureError")
