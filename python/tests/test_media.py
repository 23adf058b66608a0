"""Pictures and videos, shown to the demo model through a tower of random weights."""

import asyncio
import base64
import copy
import functools
import gc
import io
import json
import shutil
import weakref

import support

import kimi

TOWER = support.ROOT / "tests/data/demo-mmproj.gguf"
GRADIENT = support.ROOT / "tests/data/gradient.png"


@functools.cache
def seeing():
    return support.open_demo(precision="exact", mmproj=TOWER)


def pixels(shade=0):
    """Those of GRADIENT, plus `shade`."""
    rgb = [value + shade for y in range(28) for x in range(56) for value in (4 * x, 8 * y, x + y)]
    return memoryview(bytes(rgb)).cast("B", (28, 56, 3))


def about(*parts):
    return [{"role": "user", "content": [*parts, "Why?"]}]


def url(value, key="image_url"):
    return {"type": key, key: {"url": value}}


def logits_of(part):
    """With nothing reused."""
    seeing().clear_cache()
    with kimi.Session(seeing()) as session, session.reply(about(part)):
        return session.logits().tobytes()


class Reader:
    def __init__(self, read=pixels):
        self.read, self.asked = read, []

    def __len__(self):
        return 15

    def __getitem__(self, index):
        self.asked.append(index)
        return self.read(index)


class PictureTest(support.TestCase):
    def test_every_form_of_a_picture_gives_the_same_logits(self):
        png, expected = GRADIENT.read_bytes(), logits_of(pixels())
        self.assertNotEqual(logits_of(pixels(9)), expected)
        for form in [png, bytearray(png), GRADIENT, kimi.Media.from_file(str(GRADIENT))]:
            for part in [form, url(form), {"type": "image_url", "image_url": form}]:
                self.assertEqual(logits_of(part), expected)
        data = "data:image/png;base64," + base64.b64encode(png).decode()
        self.assertEqual(logits_of(url(data)), expected)

    def test_numpy_arrays_need_not_be_contiguous(self):
        numpy = support.optional("numpy")
        bgr = numpy.asarray(pixels())[:, :, ::-1].copy()
        self.assertEqual(logits_of(bgr[:, :, ::-1]), logits_of(pixels()))
        for wrong in [bgr.astype("float32"), bgr[:, :, 0], bgr.transpose(2, 0, 1)]:
            self.assertRaisesRegex(kimi.InvalidArgumentError, "of uint8", kimi.Media, wrong)

    def test_text_never_names_a_file(self):
        for name in [str(GRADIENT), GRADIENT.as_uri()]:
            for part in [url(name), url(name, "video_url")]:
                self.assertRaisesRegex(kimi.UnsupportedError, "no file", logits_of, part)
        self.assertRaisesRegex(TypeError, "pathlib.Path", kimi.Media, str(GRADIENT))

    def test_a_second_turn_encodes_nothing_again(self):
        model = support.open_demo(mmproj=TOWER)
        messages = about(url(GRADIENT), kimi.Media(pixels(9)))
        parts = list(messages[0]["content"])
        for _ in range(2):
            answer = model.chat(messages, max_tokens=2)["choices"][0]["message"]
            self.assertEqual(model.counters().media_encoded, 2)
            self.assertEqual(messages[0]["content"], [url(GRADIENT), parts[1], "Why?"])
            messages += [answer, {"role": "user", "content": "Oh?"}]
        asyncio.run(model.achat(copy.deepcopy(messages), max_tokens=2))
        self.assertEqual(model.counters().media_encoded, 2)

    def test_a_rendered_prompt_becomes_that_of_a_reply(self):
        request = {"messages": about(GRADIENT)}
        format = kimi.ChatFormat(seeing().tokenizer)
        prompt = format.render(request)
        self.assertTrue(format.info.has_media)
        self.assertEqual(prompt.count(seeing().info.media_token), 1)
        self.assertEqual(format.read_options(request), format.read_options({"messages": about()}))
        self.assertEqual(kimi.ReplyParser(format, request).message()["content"], "")

        first = kimi.Session(seeing())
        first.reply(**request)
        self.assertLess(min(first.tokens()), 0)
        for show in [kimi.Session.append, kimi.Session.enqueue, kimi.Session.sync]:
            show(session := kimi.Session(seeing()), prompt, media=[pixels()])
            self.assertEqual(session.tokens(), first.tokens())
        first.sync(longer := [*first.tokens(), 5])
        self.assertEqual(first.tokens(), longer)

    def test_a_reply_outlives_its_model_and_its_media(self):
        with support.open_demo(mmproj=TOWER) as model, kimi.Media(GRADIENT) as picture:
            shape = (picture.kind, picture.width, picture.height, picture.frames)
            reply = kimi.Session(model).reply(about(picture), max_tokens=2)
        self.assertEqual(shape, ("image", 56, 28, 1))
        self.assertEqual(reply.finish()["role"], "assistant")
        self.assertRaises(kimi.ClosedError, logits_of, picture)

    def test_damaged_and_missing_files(self):
        png = GRADIENT.read_bytes()
        self.assertRaises(kimi.DataLossError, logits_of, kimi.Media(png[: len(png) // 2]))
        self.assertRaisesRegex(kimi.Error, "PNG, JPEG or WebP", kimi.Media, b"no picture at all")
        self.assertRaises(FileNotFoundError, logits_of, self.folder() / "missing.png")

    def test_a_placeholder_needs_its_picture(self):
        placeholder = [seeing().info.media_token]
        with self.assertRaisesRegex(kimi.InvalidArgumentError, "1 placeholders"):
            kimi.Session(seeing()).append(placeholder, media=[])

    def test_options(self):
        self.assertEqual(support.demo().info.image_tokens, 0)
        with self.assertRaisesRegex(kimi.FailedPreconditionError, "only text"):
            support.demo().chat(about(GRADIENT))
        with self.assertRaisesRegex(kimi.InvalidArgumentError, "mmproj"):
            support.open_demo(mmproj=TOWER, vision="off")
        small = support.open_demo(mmproj=TOWER, vision="on", image_tokens=1)
        self.assertLess(small.info.image_tokens, seeing().info.image_tokens)
        planned = kimi.plan(support.DEMO, mmproj=TOWER, image_tokens=1)
        self.assertEqual(planned.image_tokens, small.info.image_tokens)

    def test_no_other_package_is_imported(self):
        source = """
            from test_media import *
            logits_of(pixels()), logits_of(GRADIENT)
            print({"numpy", "PIL"} & set(sys.modules))
        """
        self.assertEqual(self.script(source), "set()\n")


class PillowTest(support.TestCase):
    def setUp(self):
        self.Image = support.optional("PIL.Image")
        self.rgb = self.Image.frombytes("RGB", (56, 28), pixels().tobytes())

    def saved(self, image, **options):
        image.save(file := io.BytesIO(), "PNG", **options)
        return file.getvalue()

    def test_an_image_gives_the_logits_of_its_file(self):
        wide = self.Image.frombytes("I;16", (56, 28), pixels().tobytes()[: 56 * 28 * 2])
        files = [self.saved(self.rgb.convert(mode)) for mode in ["1", "L", "LA", "P", "RGBA"]]
        files += [self.saved(wide), self.saved(self.rgb.convert("P"), transparency=0)]
        for orientation in range(1, 9):
            exif = self.Image.Exif()
            exif[274] = orientation
            files.append(self.saved(self.rgb, exif=exif))
        for index, file in enumerate(files):
            image = self.Image.open(io.BytesIO(file))
            self.assertEqual(logits_of(image), logits_of(file), index)
            self.assertEqual(image.size, (56, 28))

    def test_k3_shrinks_an_indexed_image_as_it_does_its_file(self):
        folder = self.folder() / "demo"
        shutil.copytree(support.DEMO, folder)
        settings = {"transparent_bg_config": {}, "transparent_bg_fill_stage": "after_resize"}
        (folder / "preprocessor_config.json").write_text(json.dumps({"media_proc_cfg": settings}))
        model = kimi.Model(folder, mmproj=TOWER, image_tokens=1, device="cpu")

        def logits(picture):
            session = kimi.Session(model)
            session.append(kimi.Media(picture))
            return session.logits().tolist()

        for image in [self.rgb.convert("1"), self.rgb.convert("P")]:
            self.assertEqual(logits(image), logits(self.saved(image)))
            self.assertNotEqual(logits(image), logits(image.convert("RGB")))

    def test_every_mode_is_taken(self):
        for mode in self.Image.MODES:
            rgb = kimi._pillow.to_rgb(self.Image.new(mode, (3, 2)))
            has_alpha = mode in ["LA", "La", "PA", "RGBA", "RGBa"]
            self.assertEqual(rgb.mode, "RGBA" if has_alpha else "RGB", mode)

    def test_a_colour_key_counts_unless_the_image_is_rgb(self):
        for mode, key, other, expected in [
            ("L", 7, 9, [7, 7, 7, 0, 9, 9, 9, 255]),
            ("I;16", 0x0707, 0x0708, [7, 7, 7, 0, 7, 7, 7, 255]),
            ("RGB", (7, 7, 7), (9, 9, 9), [7, 7, 7, 9, 9, 9]),
        ]:
            image = self.Image.new(mode, (2, 1), key)
            image.putpixel((1, 0), other)
            read = self.Image.open(io.BytesIO(self.saved(image, transparency=key)))
            self.assertEqual(list(kimi._pillow.to_rgb(read).tobytes()), expected)


class VideoTest(support.TestCase):
    def test_a_sequence_is_read_only_where_it_is_looked_at(self):
        reader = Reader()
        video = kimi.Media.from_frames(reader, fps=10)
        self.assertEqual((video.kind, video.width, video.frames), ("video", 56, 15))
        held = kimi.Media.from_frames(map(pixels, range(15)), fps=10)
        self.assertEqual(logits_of(video), logits_of(url(held, "video_url")))
        self.assertEqual(reader.asked, [0, 0, 7, 14])

    def test_a_video_of_media_does_not_need_them_open(self):
        with kimi.Media(GRADIENT) as frame:
            video = kimi.Media.from_frames([frame, frame], fps=2)
        self.assertLess(min(support.started(seeing(), video).tokens()), 0)

    def test_a_readers_exception_is_raised_by_the_call(self):
        video = kimi.Media.from_frames(Reader(lambda index: [pixels()][index]), fps=10)
        session = kimi.Session(seeing())
        self.assertRaises(IndexError, session.append, video)
        self.assertRaises(IndexError, session.reply, about(video))
        self.assertEqual(len(session), 0)
        self.assertRaises(kimi.InvalidArgumentError, session.append, [1 << 30])

    def test_a_reader_that_holds_its_video_is_collected(self):
        reader = Reader()
        reader.video = kimi.Media.from_frames(reader, fps=10)
        logits_of(reader.video)
        reader = weakref.ref(reader)
        gc.collect()
        self.assertIsNone(reader())

    def test_bad_frames(self):
        small = memoryview(bytes(3)).cast("B", (1, 1, 3))
        for frames, fps in [([], 1), (iter([]), 1), ([GRADIENT], 0), (iter([GRADIENT, small]), 1)]:
            self.assertRaises(kimi.InvalidArgumentError, kimi.Media.from_frames, frames, fps)
        mixed = kimi.Media.from_frames([GRADIENT, small], fps=1)
        self.assertRaises(kimi.InvalidArgumentError, logits_of, mixed)
        self.assertRaises(TypeError, kimi.Media.from_frames, [str(GRADIENT)], 1)

    def test_ctrl_c_stops_the_reading(self):
        source = """
            from test_media import *

            def read(index):
                if index == 7:
                    os.kill(os.getpid(), signal.SIGINT)
                    wait_until(kimi._threads.interrupted)
                return pixels()

            reader, session = Reader(read), kimi.Session(seeing())
            try:
                session.reply(about(kimi.Media.from_frames(reader, fps=10)))
            except KeyboardInterrupt:
                print(reader.asked, len(session))
            session.append(kimi.Media(GRADIENT))
        """
        self.assertEqual(self.script(source), "[0, 0, 7] 0\n")
