import datetime
import ipaddress
import json
import os
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from blobtool.delta import apply
from service.core.settings import PREFIX
from tests.service.harness import Caller, blob, sha
from tests.service.servers import wait_until
from tests.support import assert_refused, command, run


@contextmanager
def running(log, settings, *arguments):
    environment = os.environ | {f"{PREFIX}{k.upper()}": str(v) for k, v in settings.items()}
    arguments = [command("blob-service"), *map(str, arguments)]
    with (
        log.open("a") as errors,
        subprocess.Popen(
            arguments, env=environment, stdout=subprocess.PIPE, stderr=errors
        ) as child,
    ):
        try:
            yield child
        finally:
            child.terminate()


def events(log):
    return [json.loads(line)["event"] for line in log.read_text().splitlines()]


@pytest.mark.long
def test_200_requests_for_a_new_delta_compute_it_once_on_two_workers(new_backend, tmp_path):
    settings, log = new_backend() | {"data": tmp_path, "lease_seconds": 120}, tmp_path / "log"
    with ExitStack() as stack:
        server = stack.enter_context(running(log, settings, "serve", "--port", 0))
        stack.enter_context(running(log, settings, "worker"))
        url = server.stdout.readline().decode().strip()
        limits = httpx.Limits(max_connections=200)
        http = stack.enter_context(httpx.Client(base_url=url, timeout=120, limits=limits))
        admin = Caller(http, (tmp_path / "admin.token").read_text().strip())
        for number in 1, 2:
            admin.post("/v1/models/digits/versions", content=blob(number).data)
        wait_until(lambda: events(log).count("worker started") == 2)
        path = f"/v1/deltas/{sha(1)}/{sha(2)}"
        with ThreadPoolExecutor(200) as pool:
            statuses = set(pool.map(lambda _: admin.send("GET", path).status_code, range(200)))
        wait_until(lambda: admin.send("HEAD", path).status_code == 200)
        assert apply(blob(1).data, admin.send("GET", path).content) == blob(2).data
    assert statuses <= {200, 202} and events(log).count("patch made") == 1
    assert url.startswith("http://127.0.0.1:") and admin.token not in log.read_text()
    assert (tmp_path / "admin.token").stat().st_mode & 0o077 == 0


@pytest.mark.long
def test_backup_restore_and_a_new_admin_token_then_serving_over_tls(start, tmp_path):
    service, saved, data = start(), tmp_path / "backup.zip", tmp_path / "restored"
    service.push(1)
    made = run("blob-service", "backup", "--data", tmp_path / "data", "-o", saved, "--json")
    assert json.loads(made.stdout)["versions"] == 1
    assert "versions 1" in run("blob-service", "restore", saved, "--data", data).stdout
    token = run("blob-service", "admin-token", "--data", data).stdout.strip()
    tls = _certificate(tmp_path / "tls.pem")
    options = "--port", 0, "--no-worker", "--tls-cert", tls
    with running(tmp_path / "log", {"data": data}, "serve", *options) as server:
        url, trust = (
            server.stdout.readline().decode().strip(),
            ssl.create_default_context(cafile=tls),
        )
        with httpx.Client(base_url=url, verify=trust, timeout=120) as http:
            assert Caller(http, token).send("GET", f"/v1/blobs/{sha(1)}").content == blob(1).data
    assert url.startswith("https://")


def test_a_busy_port_and_a_mistyped_folder_get_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_refused(
            run("blob-service", "serve", "--data", tmp_path / "x", "--port", port), "--port"
        )
    assert_refused(
        run("blob-service", "backup", "--data", tmp_path / "x", "-o", tmp_path / "b"), "--data"
    )
    assert not list(tmp_path.iterdir())


def _certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path
