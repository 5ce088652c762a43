import json
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from loadtests import servers

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    opened, errors = browser.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    opened.close()
    assert not errors


def test_context_flips_the_verdict_by_keyboard_with_no_outside_request(page, server):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(server.url)
    expect(page.locator("#verdict")).to_contain_text("Sarcastic")
    page.get_by_role("button", name="Flight cancelled").focus()
    for verdict in ("Not flagged", "Sarcastic", "Not flagged"):
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_contain_text(verdict)
    expect(page.locator("#effects")).to_contain_text("Turn 1: Your refund has been approved.")
    assert all(url.startswith(server.url) for url in requested)


def test_text_stays_text_and_the_curl_command_works(page, server, classifier):
    reply = "🙄🙄 it's <img/src=x/onerror=alert(1)> $(great)"
    page.goto(server.url)
    page.get_by_label("Reply to judge").fill(reply)
    expect(page.locator("#words")).to_have_text(reply)
    assert sorted(page.locator("mark").all_inner_texts()) == sorted(reply.split())
    assert page.locator("img").count() == 0
    printed = subprocess.check_output(["sh", "-c", page.locator("#curl").inner_text()])
    expected = classifier.classify(reply, ["Your flight has been cancelled."]).probability
    assert json.loads(printed)["probability"] == pytest.approx(expected, abs=1e-5)


def test_it_fits_a_phone_and_follows_dark_mode(page, server):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(server.url)
    page.get_by_label("Reply to judge").fill("So" + "o" * 200 + " good")
    expect(page.locator("#words")).to_contain_text("good")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 340
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 21, 23)")


def test_it_asks_for_a_key_and_keeps_it_out_of_the_command(page):
    with servers.deadpan("--api-keys", "open-sesame") as server:
        page.goto(server.url)
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("open")
        expect(page.locator("#verdict")).to_contain_text("not accepted")
        page.keyboard.type("-sesame")
        expect(page.locator("#verdict")).to_contain_text("Sarcastic")
        assert "sesame" not in page.locator("#curl").inner_text()
