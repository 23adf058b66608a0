"""Sessions, their logits, saving, and stepping many."""

import gc
import math

import support
from support import PROMPT, demo, greedy, ids, open_demo, started

import kimi


class SessionTest(support.TestCase):
    def test_edits(self):
        session = kimi.Session(demo())
        self.assertEqual((len(session), session.ready, session.tokens()), (0, False, []))
        session.append(iter([1, 2, 3]))
        self.assertTrue(session.ready)
        session.enqueue([4, 5])
        self.assertEqual((len(session), session.ready), (5, False))
        session.rewind(4)
        fork = session.fork()
        session.sync([1, 2, 9])
        self.assertEqual((session.tokens(), fork.tokens()), ([1, 2, 9], [1, 2, 3, 4]))
        session.clear()
        self.assertEqual(len(session), 0)

    def test_every_prompt_may_be_text(self):
        text = "Hello<|im_end|>"
        for parse in (False, True):
            for method in ("append", "append_with_logits", "enqueue", "sync"):
                session = kimi.Session(demo())
                getattr(session, method)(text, parse_control_tokens=parse)
                expected = demo().tokenizer.encode(text, parse_control_tokens=parse)
                self.assertEqual(session.tokens(), expected)

    def test_a_failure_changes_nothing(self):
        session = started(prompt=[1, 2])
        for prompt, error in [
            ([3, -1], kimi.InvalidArgumentError),
            ([2**32 + 3], kimi.InvalidArgumentError),
            ("\udc80", kimi.InvalidArgumentError),
            ([1] * 3000, kimi.ContextFullError),
            (b"\1\0\0\0", TypeError),
            ([1.0], TypeError),
            (3, TypeError),
        ]:
            self.assertRaises(error, session.append, prompt)
        self.assertRaises(ValueError, session.append, [1], parse_control_tokens=True)
        self.assertRaises(ValueError, session.append_with_logits, [])
        for size in (-1, 3, 2**64):
            self.assertRaises(kimi.InvalidArgumentError, session.rewind, size)
        self.assertEqual(session.tokens(), [1, 2])

    def test_one_kind_of_object_is_not_taken_for_another(self):
        session = started()
        for call in (
            lambda: kimi.Session(session),
            lambda: kimi.Session(None),
            lambda: kimi.ChatFormat(demo()),
            lambda: kimi.ReplyParser(demo().tokenizer, {}),
            lambda: session.generate(session),
            lambda: session.save_to_memory(sampler=0),
            lambda: kimi.Sampler().sample(demo()),
            lambda: demo().step([kimi.Sampler()]),
        ):
            self.assertRaisesRegex(TypeError, "must be a kimi", call)

    def test_a_cancel_waits_for_one_evaluation(self):
        session = started()
        session.cancel()
        self.assertRaises(kimi.CancelledError, session.append, [1, 2])
        session.append([1, 2])
        session.cancel()
        session.clear()
        session.append([3, 4])
        self.assertEqual(session.tokens(), [3, 4])

    def test_recurrent_state(self):
        model = kimi.Model(
            support.reference("golden/arch/k3"),
            device="cpu",
            precision="exact",
            context=256,
            checkpoint_tokens=64,
        )
        self.assertGreater(model.info.state_bytes, 0)
        self.assertEqual(model.info.checkpoint_tokens, 64)
        session = started(model, range(20))
        logits, saved = session.logits(), session.save_to_memory()
        first = ids(greedy(session))
        session.rewind(20)
        self.assertEqual(ids(greedy(session)), first)
        session.restore_from_memory(saved)
        self.assertEqual(session.logits(), logits)


class LogitsTest(support.TestCase):
    def test_they_are_read_only_floats(self):
        session = started()
        logits = session.logits()
        self.assertEqual((logits.format, logits.shape, logits.readonly), ("f", (3072,), True))
        self.assertEqual(ids(greedy(session, 1)), [logits.tolist().index(max(logits))])
        self.assertRaises(kimi.FailedPreconditionError, kimi.Session(demo()).logits)

    def test_they_outlast_everything(self):
        kept = []
        with open_demo() as model, started(model) as session:
            for token in range(100):  # More than the model has checkpoints.
                session.append([token])
                kept.append((session.logits()[1:], session.logits().tobytes()[4:]))
        gc.collect()
        started(open_demo())
        self.assertTrue(all(view.tobytes() == copy for view, copy in kept))
        self.assertEqual(len({copy for _, copy in kept}), 100)

    def test_numpy_does_not_copy_them(self):
        numpy = support.optional("numpy")
        session = started(prompt=numpy.arange(5))
        one, other = numpy.asarray(session.logits()), numpy.asarray(session.logits())
        self.assertEqual((one.dtype, one.flags.writeable), (numpy.float32, False))
        self.assertTrue(numpy.shares_memory(one, other))
        for logits in (one, one.astype(float), one[::-1], one.astype(">f4")):
            self.assertEqual(kimi.Sampler(temperature=0).sample(logits).token, logits.argmax())
        self.assertRaises(ValueError, kimi.Sampler().sample, one.reshape(2, -1))

    def test_a_row_for_each_token(self):
        rows = kimi.Session(demo()).append_with_logits([5, 6, 7])
        self.assertEqual(rows.shape, (3, 3072))
        for size, row in enumerate(rows.tolist(), 1):
            alone = started(prompt=[5, 6, 7][:size]).logits()
            self.assertLess(math.dist(row, alone), 1e-4 * math.hypot(*alone))


class SavingTest(support.TestCase):
    def test_a_file_with_a_sampler(self):
        path = self.folder() / "session"
        session, sampler = started(), kimi.Sampler(seed=5)
        session.save(path, sampler=sampler)
        self.assertEqual(path.read_bytes(), session.save_to_memory(sampler=sampler))
        expected = ids(session.generate(sampler, max_tokens=8))
        session, sampler = kimi.Session(demo()), kimi.Sampler(temperature=0)
        session.restore(path, sampler=sampler)
        self.assertEqual(ids(session.generate(sampler, max_tokens=8)), expected)

    def test_any_buffer(self):
        original = started()
        saved = original.save_to_memory()
        for data in (saved, bytearray(saved), memoryview(saved)):
            session = kimi.Session(demo())
            session.restore_from_memory(data)
            self.assertEqual(session.logits(), original.logits())

    def test_failures(self):
        session = started()
        self.assertRaises(
            kimi.DataLossError, session.restore_from_memory, session.save_to_memory()[:-1]
        )
        self.assertRaises(TypeError, session.restore_from_memory, 100)
        self.assertRaises(FileNotFoundError, session.restore, self.folder() / "missing")
        self.assertRaises(OSError, session.save, self.folder() / "missing" / "session")
        self.assertRaisesRegex(ValueError, "NUL", session.save, self.folder() / "a\0b")


class StepTest(support.TestCase):
    def pending(self, model, count):
        sessions = [kimi.Session(model) for _ in range(count)]
        for index, session in enumerate(sessions):
            session.enqueue(f"{index}. {PROMPT}")
        return sessions

    def test_sessions_share_each_step(self):
        model = open_demo(precision="exact")
        sessions = self.pending(model, 3)
        generations = [greedy(session, 5) for session in sessions]
        together = []
        while not generations[0].done:
            model.step(sessions)
            together.append(ids(map(next, generations)))
        self.assertEqual(model.counters().steps, 5)
        alone = [ids(greedy(session, 5)) for session in self.pending(demo(), 3)]
        self.assertEqual([list(column) for column in zip(*together, strict=True)], alone)

    def test_a_failure_stops_only_its_session(self):
        model = open_demo()
        first, second = sessions = self.pending(model, 2)
        second.cancel()
        outcomes = model.step(sessions, return_exceptions=True)
        self.assertEqual(list(map(type, outcomes)), [type(None), kimi.CancelledError])
        self.assertEqual((first.ready, second.ready), (True, False))
        second.cancel()
        self.assertRaises(kimi.CancelledError, model.step, sessions)
        model.step(sessions)
        self.assertTrue(second.ready)

    def test_bad_lists(self):
        session = started()
        demo().step([])
        self.assertRaisesRegex(ValueError, "twice", demo().step, [session, session])
        self.assertRaisesRegex(ValueError, "another model", open_demo().step, [session])
