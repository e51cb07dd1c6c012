"""Real PostgreSQL, PgBouncer and SeaweedFS, on loopback, in folders of their own."""

import json
import os
import secrets
import shutil
import signal
import socket
import socketserver
import subprocess
import tempfile
import threading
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

    def execute(self, statement, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            return connection.execute(statement)

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return self.execute("SELECT 1")

    def new_database(self, options=""):
        """Settings for an empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return {"database_url": self.url(name)}

    def new_schema(self):
        """As good as an empty database for most tests, and far cheaper to make and remove."""
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE SCHEMA {name}")
        return {"database_url": self.url(f"postgres?options=-csearch_path%3D{name}")}


class PgBouncer(Server):
    """In transaction mode, and giving each transaction the next server connection in turn."""

    def __init__(self, postgres):
        self.postgres, self.port = postgres, free_port()

    def prepare(self):
        self.program = shutil.which("pgbouncer", path="/usr/sbin") or need_program("pgbouncer")
        settings = [
            *("[databases]", f"* = host=127.0.0.1 port={self.postgres.port} user=test"),
            *("[pgbouncer]", "listen_addr = 127.0.0.1", f"listen_port = {self.port}"),
            *("unix_socket_dir =", "auth_type = any", "pool_mode = transaction"),
            *("server_round_robin = 1", "default_pool_size = 5", "min_pool_size = 3"),
        ]
        (self.folder / "pgbouncer.ini").write_text("\n".join([*settings, ""]))
        if self.postgres.user:
            shutil.chown(self.folder, "nobody")

    def start(self):
        self.launch([self.program, "pgbouncer.ini"], **self.postgres.user)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def new_database(self):
        direct = self.postgres.new_database()["database_url"]
        return {"database_url": direct.replace(f":{self.postgres.port}/", f":{self.port}/")}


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


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to another loopback port. `sent` is what clients have sent.

    With `socks` it is a SOCKS5 proxy, which takes every name for that port.
    """

    daemon_threads = True

    def __init__(self, target, socks=False):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.socks, self.port = target, socks, self.server_address[1]
        self.sent, self.bytes_per_second = bytearray(), float("inf")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _address):
        if self.socks:
            for answer in b"\5\0", b"\5\0\0\1" + bytes(6):
                self.sent += client.recv(512)
                client.sendall(answer)
        with socket.create_connection(("127.0.0.1", self.target)) as server:
            back = server, client, bytearray()
            threading.Thread(target=self._pass_on, args=back, daemon=True).start()
            self._pass_on(client, server, self.sent)

    def _pass_on(self, source, sink, log):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                log += data
                sink.sendall(data)
                time.sleep(len(data) / self.bytes_per_second)
            sink.shutdown(socket.SHUT_WR)
