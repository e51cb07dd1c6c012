"""The real service on a loopback port, in this process, with a switch in front of it."""

import json
import shlex
import socket
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from starlette.requests import Request
from typer.testing import CliRunner

from blobtool.api.access import NewToken
from blobtool.cli.frame import build_app
from blobtool.client import Client
from blobtool.errors import BlobtoolError
from blobtool.release import PublicKey
from service.fleet.watch import recount, watch_rollouts
from service.jobs.loops import Loop
from tests.service.harness import Service

VARIABLES = "SERVER", "TOKEN", "TOKEN_FILE", "CA", "CERTIFICATE"


@contextmanager
def serving(app, **tls):
    """Yields the URL of an ASGI application."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(app, log_config=None, lifespan="off", interface="asgi3", **tls)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http{'s' if tls else ''}://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


class Live:
    """`intercept(request)` may return a response in the service's stead. `requests` is a log."""

    def __init__(self, folder, **settings):
        self.folder, self.requests = folder, []
        self.intercept = lambda request: None
        self._counting = threading.Lock()
        self._running = running = ExitStack()
        self.service = running.enter_context(
            Service({"data": folder / "data", "tick_seconds": 0.2} | settings)
        )
        self.service.context.clock = time.time
        self.url = running.enter_context(serving(self._answer))
        self.stop_worker = Loop(self._work, 0.2, self.service.context.jobs_waiting).stop
        running.callback(self.stop_worker)
        self.admin = running.enter_context(Client(self.url, self.service.token))

    def close(self):
        self._running.close()

    @property
    def key(self):
        return PublicKey.parse(self.admin.releases.signing_key().public_key.encode())

    def token(self, role, name="hall"):
        return self.admin.tokens.create(NewToken(name=name, role=role)).token

    def count(self, path):
        return sum(path in request.url.path for request in self.requests)

    def _work(self):
        self.service.now = time.time()
        self.service.run_jobs()
        with self._counting:
            watch_rollouts(self.service.context)

    def recount(self, rollout_id):
        """Of two counts at once the service keeps the first, which may miss the latest reports."""
        with self._counting:
            recount(self.service.context, rollout_id)

    async def _answer(self, scope, receive, send):
        self.requests.append(request := Request(scope))
        await (self.intercept(request) or self.service.app)(scope, receive, send)


@contextmanager
def as_operator(folder, monkeypatch, **settings):
    """In that folder, with the service and its admin's token in the environment."""
    live = Live(folder, **settings)
    monkeypatch.chdir(folder)
    for name in VARIABLES:
        monkeypatch.delenv(f"BLOBTOOL_{name}", raising=False)
    monkeypatch.setenv("BLOBTOOL_SERVER", live.url)
    monkeypatch.setenv("BLOBTOOL_TOKEN_FILE", str(folder / "data" / "admin.token"))
    try:
        yield live
    finally:
        live.close()


def typed(line, code=0):
    """Run a command line of `blobtool` or `blob-agent` in this process."""
    name, *arguments = shlex.split(line)
    package = "blobtool" if name == "blobtool" else "device_agent"
    app = build_app(name, f"{package}.cli.commands", "", arguments)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def as_json(line, code=0):
    return json.loads(typed(f"{line} --json", code).stdout)


def refused(line, *words):
    with pytest.raises(BlobtoolError) as caught:
        typed(line)
    assert "\n" not in str(caught.value)
    for word in words:
        assert word in str(caught.value)
