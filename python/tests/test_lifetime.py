"""However objects end, the interpreter survives, and their memory is freed."""

import contextlib
import copy
import gc
import itertools
import pickle
import shutil
import threading
from pathlib import Path
from unittest import mock

import support
from support import DEMO, HELLO, demo, greedy, open_demo, started

import kimi
from kimi._functions import lib


def one_of_each():
    """Each object, with a call that uses it."""
    model = open_demo()
    chat_format = kimi.ChatFormat(model.tokenizer)
    session, sampler = started(model), kimi.Sampler()
    return [
        (model, kimi.Model.counters),
        (model.tokenizer, lambda tokenizer: tokenizer.encode("a")),
        (session, kimi.Session.logits),
        (sampler, kimi.Sampler.reset),
        (session.generate(sampler, ignore_eos=True), next),
        (kimi.Session(model).reply(HELLO, temperature=0), next),
        (model.chat(HELLO, stream=True, temperature=0), next),
        (chat_format, lambda chat_format: chat_format.info),
        (kimi.ReplyParser(chat_format, {"messages": HELLO}), kimi.ReplyParser.message),
    ]


class LifetimeTest(support.TestCase):
    def test_closing_one_leaves_the_rest_usable(self):
        for order in (1, -1):
            objects = one_of_each()[::order]
            while objects:
                thing, use = objects.pop()
                self.assertFalse(thing.closed)
                thing.close()
                thing.close()
                self.assertTrue(thing.closed)
                self.assertRaises(kimi.ClosedError, use, thing)
                for other, use in objects:
                    use(other)

    def test_nothing_can_be_copied(self):
        for thing, _ in one_of_each():
            for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
                self.assertRaisesRegex(TypeError, "cannot be pickled", duplicate, thing)

    def test_the_last_close_frees_the_model_without_the_collector(self):
        folder = shutil.copytree(DEMO, self.folder() / "model")

        def mapped():
            return str(folder) in Path("/proc/self/maps").read_text(errors="replace")

        gc.disable()
        self.addCleanup(gc.enable)
        for order in itertools.permutations(range(3)):
            model = kimi.Model(folder, device="cpu", precision="exact", threads=1)
            session = started(model)
            generation = greedy(session)
            next(generation)
            with contextlib.suppress(ValueError):  # assertRaises would clear the traceback.
                session.append([1, -1])
            session.cancel()
            with contextlib.suppress(kimi.CancelledError):
                model.step([session])
            for index in order:
                self.assertTrue(mapped())
                (model, session, generation)[index].close()
            self.assertFalse(mapped())

    def test_the_collector_frees_a_cycle(self):
        model = open_demo()
        session = started(model)
        session.cycle = [session, greedy(session)]
        del session
        gc.collect()
        self.assertEqual(model.counters().pages_in_use, 0)

    def test_closing_during_another_threads_call(self):
        model = support.open_slow()
        session = kimi.Session(model)
        ended = []
        thread = threading.Thread(target=lambda: ended.append(session.append(range(24))))
        thread.start()
        support.wait_until(lambda: model.counters().steps)
        session.close()
        model.close()
        thread.join()
        self.assertEqual(ended, [None])

    def test_nothing_can_change_what_is_lent_before_it_is_copied(self):
        session, sampler = started(), kimi.Sampler()
        generation = session.generate(sampler, ignore_eos=True)
        reply = kimi.Session(demo()).reply(HELLO)
        parser = kimi.ReplyParser(kimi.ChatFormat(demo().tokenizer), {"messages": HELLO})
        saved = session.save_to_memory(sampler=sampler)

        def restore():
            kimi.Session(demo()).restore_from_memory(saved, sampler=sampler)

        for name, borrow, change in [
            ("session_tokens", session.tokens, generation.__next__),
            ("session_tokens", session.tokens, lambda: demo().step([session])),
            ("sampler_sample", lambda: sampler.sample([0.0] * 3072), restore),
            ("sampler_sample_session", lambda: sampler.sample(session), sampler.reset),
            ("generation_next", generation.__next__, lambda: sampler.observe([1])),
            ("reply_next", reply.__next__, reply.finish),
            ("reply_parser_get_event", parser.end, lambda: parser.feed([1])),
        ]:
            function = getattr(lib, f"kimi_{name}")

            def intrude(*arguments, function=function, change=change):
                function(*arguments)
                self.assertRaises(kimi.BusyError, change)

            with (
                self.subTest(name),
                mock.patch.object(lib, f"kimi_{name}", side_effect=intrude) as spy,
            ):
                borrow()
                spy.assert_called()


class ProcessTest(support.TestCase):
    def test_exit_with_everything_alive(self):
        self.script("""
            from test_lifetime import one_of_each
            objects = one_of_each()
            objects.append((objects, objects[2][0].logits()))
        """)

    def test_exit_while_daemon_threads_are_in_the_library(self):
        self.script("""
            import logging, time
            logging.getLogger("kimi").setLevel(logging.INFO)
            logging.getLogger("kimi").addFilter(lambda record: time.sleep(0.01))
            slow, model = open_slow(), open_demo(threads=2)
            tokenizer = model.tokenizer
            work = [
                lambda: kimi.Session(slow).append(LONG),
                lambda: model.chat(HELLO),
                lambda: open_demo(on_progress=lambda *_: time.sleep(0.01)),
                lambda: tokenizer.encode(PROMPT * 1000),
            ]

            def repeat(call):
                while True:
                    call()

            for call in work:
                threading.Thread(target=repeat, args=(call,), daemon=True).start()
            wait_until(lambda: slow.counters().steps and model.counters().steps)

            class Linger:  # So that the threads wake while the interpreter is finalising.
                def __del__(self, sleep=time.sleep):
                    sleep(0.1)

            sys.linger = Linger()
        """)

    def test_exit_handlers_can_use_the_library(self):
        source = """if True:
            import atexit
            atexit.register(lambda: print(len(support.started(prompt=[1, 2]))))
            import support
            atexit.register(lambda: print(len(support.started(prompt=[1, 2, 3]))))
        """
        self.assertEqual(self.output_of("-c", source), "3\n2\n")

    def test_the_child_of_a_fork(self):
        output = self.script("""
            import warnings
            from test_lifetime import one_of_each
            warnings.simplefilter("ignore")  # About forking with threads.
            objects = one_of_each()
            if os.fork() == 0:
                kimi._functions.lib.kimi_model_release = lambda model: print("released")
                for thing, use in objects:
                    try:
                        use(thing)
                    except kimi.ClosedError as error:
                        print("fork" in str(error))
                    thing.close()
                own = open_demo()
                print(started(own).ready)
                own.close()
                sys.exit()
            print(os.wait()[1])
            for thing, use in objects:
                use(thing)
        """)
        self.assertEqual(output, "True\n" * 10 + "released\n0\n")
