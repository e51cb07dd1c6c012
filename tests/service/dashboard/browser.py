"""Debian's Chromium, and a service of this process on a loopback port."""

import socket
import threading
from contextlib import contextmanager

import uvicorn

from tests.service.servers import wait_until
from tests.support import need_module, need_program

PATIENCE_MS = 90_000
PREFIX = "/blob"
# The browser resolves no name, so it can reach nothing but the tests' own servers.
_ISOLATED = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"


@contextmanager
def chromium():
    need_module("playwright")
    from playwright.sync_api import expect as assertions
    from playwright.sync_api import sync_playwright

    assertions.set_options(timeout=PATIENCE_MS)
    program = need_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_ISOLATED)


@contextmanager
def listening(app):
    """Gives the URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def proxied(app):
    """As a proxy serves it that takes the prefix off, and tells the service nothing of it."""

    async def proxy(scope, receive, send):
        assert scope["path"].startswith(f"{PREFIX}/")
        inner = {name: scope[name][len(PREFIX) :] for name in ("path", "raw_path")}
        await app(scope | inner, receive, send)

    return proxy


def sign_in(page, url, token):
    page.goto(url)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()


def expect(thing):
    """Playwright's own, imported late so that the tests can be collected without it."""
    from playwright import sync_api

    return sync_api.expect(thing)
