"""Real servers on loopback, run on a thread of the test's process."""

import socket
import threading
from dataclasses import replace

import pytest

pytest.importorskip("fastapi")

import uvicorn

from mnemo import Mnemo
from mnemo.memory import draft, inbox
from mnemo.web.access import Access
from mnemo.web.options import Options
from mnemo.web.server import build_app
from support import browser
from support.serving import Client

LINK_TOKEN = "the-token-of-the-link"


@pytest.fixture
def serve(home, repo):
    """Starts a server with the given options, and returns a client that holds its link."""
    running = []

    def start(**given):
        options = Options(**{"rate": 1_000_000, **given})
        access = Access(Mnemo(home=home, project=repo), LINK_TOKEN, exposed=options.is_exposed)
        server = uvicorn.Server(uvicorn.Config(build_app(access, options), log_config=None, ws="none"))
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        running.append((server, threading.Thread(target=server.run, args=([listener],))))
        running[-1][1].start()
        return Client(f"http://127.0.0.1:{listener.getsockname()[1]}", LINK_TOKEN)

    yield start
    for server, thread in running:
        server.should_exit = True
        thread.join()


@pytest.fixture
def api(no_model, serve):
    return serve()


@pytest.fixture
def captured():
    """Puts an unconfirmed note in someone's inbox, as automatic capture does."""

    def capture(memory, text):
        def admit(ws):
            return inbox.admit(ws, replace(draft.draft(ws, text, source="capture"), confirmed=False))

        return memory.run(admit)

    return capture


@pytest.fixture(scope="module")
def chromium():
    from tests.web.pages import sync_api

    if not browser.find_chromium():
        pytest.skip("Chromium is not on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield browser.launch(playwright)


@pytest.fixture
def visit(chromium):
    """Follows a client's link, and then goes to a view."""
    from tests.web.pages import expect, follow

    context = chromium.new_context(viewport={"width": 1360, "height": 850}, has_touch=True, timezone_id="UTC")
    page, faults, urls = context.new_page(), [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: urls.append(request.url))

    def open_link(client, view=None):
        page.goto(client.link)
        expect(page.locator("#view h1")).to_have_text("Memories")
        if view:
            follow(page, view, "nav")
            expect(page.locator("#view h1")).to_have_text(view)
        return page

    yield open_link
    context.close()
    assert not faults
    assert all(url.startswith("http://127.0.0.1:") for url in urls)
