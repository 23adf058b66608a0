"""Uses the chat page in headless Chromium."""

import argparse
import json
import re
import shutil

from harness import Server, data_url
from media_files import MMPROJ, WIDTH, png
from playwright.sync_api import Page, Route, expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def ask(page: Page, text: str) -> None:
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def hand_over(
    page: Page, event: str, name: str, data: bytes, media_type: str = "image/png"
) -> None:
    """Drops or pastes a file."""
    script = """([event, name, bytes, type]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], name, { type }));
        const init = { dataTransfer: data, clipboardData: data, bubbles: true, cancelable: true };
        const Kind = event === "drop" ? DragEvent : ClipboardEvent;
        document.body.dispatchEvent(new Kind(event, init));
    }"""
    page.evaluate(script, [event, name, list(data), media_type])


def check_pictures(page: Page, server: Server) -> None:
    waiting = page.locator("#pictures img")
    hand_over(page, "drop", MARKUP, png(1))
    expect(waiting).to_have_count(1)
    hand_over(page, "paste", "unwanted.png", png(2))
    page.get_by_role("button", name="Remove unwanted.png").click()
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Add a picture").click()
    chooser.value.set_files({"name": "chosen.png", "mimeType": "image/png", "buffer": png(3)})
    expect(waiting).to_have_count(2)
    hand_over(page, "drop", "notes.txt", b"Hello", "text/plain")
    expect(page.get_by_role("alert")).to_contain_text("notes.txt cannot be read")

    for turn, question in enumerate(["What is this?", "Thank you."], 1):
        with page.expect_request("**/completions") as sent:
            ask(page, question)
        expect(page.locator(".speed", has_text="first after")).to_have_count(turn)
        expect(page.get_by_role("button", name="Send")).to_be_visible()
        parts = json.loads(sent.value.post_data or "")["messages"][0]["content"]
        assert [part["image_url"]["url"] for part in parts[:-1]] == [
            data_url(png(1)),
            data_url(png(3)),
        ]
        assert server.metrics()["kimi_media_encoded_total"] == 2
    expect(waiting).to_have_count(0)
    expect(page.locator(".user img").first).to_have_js_property("naturalWidth", WIDTH)
    expect(page.locator("b")).to_have_count(0)


def check_key(page: Page) -> None:
    expect(page.get_by_role("alert")).to_have_text("This server needs an API key.")
    page.get_by_label("API key").fill("secret")
    page.keyboard.press("Tab")
    expect(page.locator("#model")).to_contain_text("demo")
    expect(page.get_by_role("alert")).to_be_hidden()


def check_chat(page: Page) -> None:
    reply = page.locator(".assistant").last
    for question, answer, thinking in [
        ("Who are you?", "a toy", True),
        ("Who wrote Moby-Dick?", "Melville", False),
        ("Thank you.", "welcome", True),
    ]:
        page.get_by_label("Thinking").set_checked(thinking)
        ask(page, question)
        expect(reply.locator(".content")).to_contain_text(answer)
        expect(page.get_by_role("button", name="Send")).to_be_visible()
        expect(reply.locator(".reasoning")).to_be_visible(visible=thinking)
        expect(reply.locator(".speed")).to_contain_text(re.compile(r"[\d.]+ tokens/s"))


def check_stop(page: Page, server: Server) -> None:
    def never_end(route: Route) -> None:
        route.continue_(post_data=route.request.post_data_json | {"ignore_eos": True})

    page.route("**/completions", never_end, times=1)
    ask(page, "Hello")
    expect(page.locator(".content").last).not_to_be_empty()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".speed").last).to_contain_text("stopped")
    server.await_metrics(requests_cancelled_total=1, slots_busy=0)


def check_markup_stays_text(page: Page) -> None:
    """The demo model cannot be made to write markup, so its reply is replaced."""
    chunk = {"choices": [{"delta": {"reasoning_content": MARKUP, "content": MARKUP}}]}
    body = f": keep-alive\n\ndata: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    page.route("**/completions", lambda route: route.fulfill(body=body), times=1)
    page.get_by_role("button", name="New chat").click()
    ask(page, MARKUP)
    expect(page.locator(".user, .reasoning, .content")).to_have_text([MARKUP] * 3)
    expect(page.locator("img, b")).to_have_count(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chromium", default=shutil.which("chromium"))
    parser.add_argument("--screenshot", help="where to save a picture of the chat")
    args = parser.parse_args()

    def greedy(route: Route) -> None:
        route.continue_(
            post_data=route.request.post_data_json | {"temperature": 0, "max_tokens": 200}
        )

    # A long context keeps a reply that never ends going until it is stopped.
    flags = ["--served-model-name", "demo", "--yarn-factor", 64, "--context", 16000]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=args.chromium)
        page = browser.new_page(viewport={"width": 1000, "height": 760})
        complaints: list[str] = []
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda message: complaints.append(message.text))
        page.route("**/completions", greedy)

        with Server(*flags) as server:
            page.goto(server.url)
            check_chat(page)
            if args.screenshot:
                page.screenshot(path=args.screenshot)
            check_stop(page, server)
            check_markup_stays_text(page)
            hand_over(page, "drop", "a.png", png(1))
            expect(page.get_by_role("alert")).to_have_text("This model takes only text.")
        with Server(*flags, "--mmproj", MMPROJ) as server:
            page.goto(server.url)
            expect(page.get_by_role("button", name="Add a picture")).to_be_visible()
            check_pictures(page, server)
        assert not complaints, complaints

        with Server(*flags, "--api-key", "secret") as server:
            page.goto(server.url)
            check_key(page)
            check_chat(page)
    print("The page works.")


if __name__ == "__main__":
    main()
