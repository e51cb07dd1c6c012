"""The project's long-running commands as real processes, on loopback."""

import os
import subprocess

from blobtool.client import Client, read_token
from tests.released import build
from tests.support import command


def clean_environment(**variables):
    """Settings in the shell must not point a test at somebody's real service."""
    ours = "BLOBTOOL_", "BLOB_SERVICE_", "BLOB_AGENT_"
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return kept | {"OPENBLAS_NUM_THREADS": "1"} | {k: str(v) for k, v in variables.items()}


class Process:
    """Runs while it is entered, and can be killed and started again. stderr goes to `log`.

    With `released`, it is the first release's command.
    """

    def __init__(self, log, name, *arguments, wrapper=(), released=False, **variables):
        variables |= build.variables() if released else {}
        program = build.command(name) if released else [command(name)]
        self.log, self.environment = log, clean_environment(**variables)
        self.arguments = [*wrapper, *program, *map(str, arguments)]
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.arguments, env=self.environment, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def first_line(self):
        line = self.process.stdout.readline().strip()
        assert line, self.log.read_text()[-2000:]
        return line

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()


def as_variables(settings):
    return {f"BLOB_SERVICE_{name.upper()}": value for name, value in settings.items()}


class Api(Process):
    """`blob-service serve`. It keeps its port when it is started again."""

    def __init__(self, data, *options, log=None, wrapper=(), port=0, released=False, **settings):
        arguments = "serve", "--data", data, *options, "--port", port
        log = log or data.with_name("api.log")
        options = {"wrapper": wrapper, "released": released} | as_variables(settings)
        super().__init__(log, "blob-service", *arguments, **options)
        self.token_file = data / "admin.token"

    def start(self):
        super().start()
        self.url = self.first_line()
        self.arguments[-1] = self.url.rpartition(":")[2]

    def admin(self, **options):
        return Client(self.url, read_token(self.token_file), **options)


class Worker(Process):
    def __init__(self, data, **settings):
        log = data.with_name("worker.log")
        super().__init__(log, "blob-service", "worker", "--data", data, **as_variables(settings))
