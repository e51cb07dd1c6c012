"""Real PostgreSQL and SeaweedFS, on loopback, in folders of their own."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from tests.support import lacking, need_module, need_program

GRPC_OFFSET = 10_000


def wait_until(condition, seconds=120):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def free_port():
    """Free together with its gRPC twin, and both below the ports that the system hands out."""
    while True:
        port = 12_000 + secrets.randbelow(GRPC_OFFSET)
        with suppress(OSError), ExitStack() as held:
            for number in port, port + GRPC_OFFSET:
                held.enter_context(socket.create_server(("127.0.0.1", number)))
            return port


class Server:
    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="blob-test-"))
        self.process = None
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def launch(self, arguments, **options):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                arguments, cwd=self.folder, stdout=output, stderr=output, **options
            )

        def is_ready():
            assert self.process.poll() is None, log.read_text()[-2000:]
            return self.answers()

        wait_until(is_ready)


class Postgres(Server):
    """`stop` is abrupt, so `start` goes through crash recovery."""

    def prepare(self):
        need_module("psycopg")
        found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
        initdb = Path(next(filter(None, found), None) or lacking("needs PostgreSQL")).resolve()
        self.program, self.port = initdb.with_name("postgres"), free_port()
        self.user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
        if self.user:
            shutil.chown(self.folder, "nobody")
        arguments = [initdb, "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(arguments, cwd=self.folder, check=True, capture_output=True, **self.user)

    def start(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.launch([self.program, "-D", "data", *address, "-c", "fsync=off"], **self.user)

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def url(self, database):
        return f"postgresql://test@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            return connection.execute(statement)

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return self.execute("SELECT 1")

    def new_database(self):
        """Settings for an empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name}")
        return {"database_url": self.url(name)}

    def new_schema(self):
        """As good as an empty database for most tests, and far cheaper to make and remove."""
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE SCHEMA {name}")
        return {"database_url": self.url(f"postgres?options=-csearch_path%3D{name}")}


class Seaweed(Server):
    ACCESS_KEY, SECRET_KEY = "test", "test-secret"

    def prepare(self):
        self.program = need_program("weed")
        self.ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
        keys = {"accessKey": self.ACCESS_KEY, "secretKey": self.SECRET_KEY}
        actions = ["Admin", "Read", "Write", "List"]
        identity = {"name": "test", "credentials": [keys], "actions": actions}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        self.launch(
            [
                *(self.program, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
                *(f"-{part}.port={port}" for part, port in self.ports.items()),
                *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-s3.port.iceberg=0"),
                *("-s3.config=s3.json", f"-filer.localSocket={self.folder}/filer.sock"),
                f"-s3.localSocket={self.folder}/s3.sock",
            ]
        )

    def stop(self):
        self.process.kill()
        self.process.wait()
        for part, port in self.ports.items():
            Path(f"/tmp/seaweedfs-{part}-grpc-{port + GRPC_OFFSET}.sock").unlink(missing_ok=True)

    def answers(self):
        """Writing a file through the filer makes the bucket, and shows that a volume is up."""
        with suppress(httpx.TransportError), httpx.Client(trust_env=False) as client:
            client.get(f"http://127.0.0.1:{self.ports['s3']}/")
            url = f"http://127.0.0.1:{self.ports['filer']}/buckets/tests/ready"
            return client.put(url, content=bytes(4096)).is_success

    def new_store(self):
        """Settings for an empty store."""
        return {
            "store_url": f"s3://tests/{secrets.token_hex(6)}",
            "s3_endpoint": f"http://127.0.0.1:{self.ports['s3']}",
            "s3_access_key": self.ACCESS_KEY,
            "s3_secret_key": self.SECRET_KEY,
        }
