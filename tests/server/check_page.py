"""Uses the chat page in headless Chromium."""

import argparse
import json
import re
import shutil

from harness import Server
from playwright.sync_api import Page, Route, expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def ask(page: Page, text: str) -> None:
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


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
        route.continue_(post_data=route.request.post_data_json | {"temperature": 0})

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
        assert not complaints, complaints

        with Server(*flags, "--api-key", "secret") as server:
            page.goto(server.url)
            check_key(page)
            check_chat(page)
    print("The page works.")


if __name__ == "__main__":
    main()
