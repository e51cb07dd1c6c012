from contextlib import ExitStack

import pytest

from tests.service.dashboard.browser import (
    PATIENCE_MS,
    PREFIX,
    chromium,
    listening,
    proxied,
    sign_in,
)
from tests.service.dashboard.scene import Scene
from tests.service.harness import Service


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """Shared, so tests only look at it."""
    with Service({"data": tmp_path_factory.mktemp("scene") / "data"}) as service:
        yield Scene(service, 13)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Gives a signed-in page. A script's error, or a breach of the policy, fails the test."""
    complaints = []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            complaints.append(message.text)

    def open_page(service, is_proxied=False, **options):
        is_proxied = is_proxied or not service.context.database.is_sqlite
        url = stack.enter_context(listening(proxied(service.app) if is_proxied else service.app))
        url += PREFIX * is_proxied
        context = stack.enter_context(browser.new_context(base_url=f"{url}/ui/", **options))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", complaints.append)
        sign_in(page, f"{url}/", service.token)
        return page

    with ExitStack() as stack:
        yield open_page
    assert complaints == []
