import datetime
import ipaddress
import socket

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from blobtool.api.updates import Enrolment, Offer, Status
from blobtool.client import Client, ServiceError, Unavailable, read_token
from blobtool.client.credentials import parse_server
from blobtool.delta import apply
from blobtool.errors import BlobtoolError
from blobtool.release import Abilities, Partition
from service.api.errors import error_response
from tests.client.live import serving
from tests.service.harness import blob, sha

IDENTITY = {"name": "ci", "role": "viewer"}


def answering(*responses, seen=None):
    """A server that gives these answers in turn, and then the last one again."""
    queue = list(responses)

    async def app(scope, receive, send):
        if seen is not None:
            seen.append(scope)
        await (queue.pop(0) if queue[1:] else queue[0])(scope, receive, send)

    return app


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("https://fleet.example.com", "https://fleet.example.com/"),
        (" HTTPS://Fleet.Example.com/blob/v1/ \r\n", "https://fleet.example.com/blob/"),
        ("127.0.0.1:8000", "http://127.0.0.1:8000/"),
        ("localhost:8000/", "http://localhost:8000/"),
        ("http://[::1]:8000#top", "http://[::1]:8000/"),
    ],
)
def test_addresses_as_typed(typed, meant):
    assert str(parse_server(typed)) == meant


@pytest.mark.parametrize(
    "typed",
    ["", "fleet.example.com", "ftp://a", "http://", "http://a:x", "http://a:70000", "http://a..b"],
)
def test_a_wrong_address_is_refused_before_any_token_is_sent(typed):
    with pytest.raises(BlobtoolError, match="not a server's address"):
        parse_server(typed)


@pytest.mark.parametrize("text", ["bt_1\r\n", '"bt_1"', " Bearer bt_1\n\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_token_files_as_saved(tmp_path, text, encoding):
    (tmp_path / "token").write_bytes(text.encode(encoding))
    assert read_token(tmp_path / "token") == "bt_1"


@pytest.mark.parametrize("text", ["", "secret\nX-Header: 1", "secret é", "data/secret.token"])
def test_what_is_no_token_is_refused_without_being_shown(text):
    with pytest.raises(BlobtoolError, match="not a token") as caught:
        Client("http://127.0.0.1:1", text)
    assert "secret" not in str(caught.value)


def test_a_closed_port_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(Unavailable, match=f"cannot reach {url}: .*refused"):
            Client(url, "t").whoami()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (HTMLResponse("<h1>Bad gateway</h1>", 502), "502 Bad Gateway"),
        (HTMLResponse("<h1>Not found</h1>", 404), "not as blob-service does"),
        (HTMLResponse("<h1>Welcome</h1>"), "Check the address"),
        (RedirectResponse("/elsewhere/v1/whoami"), "redirects to /elsewhere"),
    ],
)
def test_a_strangers_answer_is_no_verdict(answer, words):
    seen = []
    with serving(answering(answer, seen=seen)) as url, pytest.raises(Unavailable, match=words):
        Client(url, "t").whoami()
    assert len(seen) == 1


def test_a_busy_service_is_asked_again_and_new_keys_are_ignored():
    busy = [error_response(status, "busy", {"Retry-After": "0"}) for status in (429, 503)]
    seen, newer = [], JSONResponse(IDENTITY | {"added_later": 1})
    with serving(answering(*busy, newer, seen=seen)) as url:
        assert Client(f"{url}/behind/proxy", "t", patience=100).whoami().name == "ci"
    assert [scope["path"] for scope in seen] == ["/behind/proxy/v1/whoami"] * 3


def test_a_long_wait_is_left_to_the_caller():
    busy = error_response(429, "slow down", {"Retry-After": "120"})
    with serving(answering(busy)) as url, pytest.raises(Unavailable, match="slow down") as caught:
        Client(url, "t").whoami()
    assert caught.value.retry_after == 120


def test_a_download_stays_on_our_server_and_survives_an_ignored_range():
    facts = {"attempt": 1, "partition": "m", "sha256": "", "kind": "full", "size": 6, "digest": ""}
    ours, theirs = [], []
    with (
        serving(answering(Response(b"abcdef"), seen=ours)) as url,
        serving(answering(Response(b"other"), seen=theirs)) as other,
    ):
        offer = Offer(url=f"{other}/v1/d/u/12ab", **facts)
        assert b"".join(Client(url, "t").device_api().download(offer, 4)) == b"ef"
    assert ([scope["path"] for scope in ours], theirs) == (["/v1/d/u/12ab"], [])


def test_a_damaged_blob_is_not_returned():
    with serving(answering(Response(b"junk"))) as url, pytest.raises(Unavailable, match="damaged"):
        Client(url, "t").versions.blob(sha(1))


def test_a_private_authority_and_a_client_certificate(tmp_path):
    pem = tmp_path / "loopback.pem"
    pem.write_bytes(self_signed())
    tls = {"ssl_certfile": pem, "ssl_ca_certs": str(pem), "ssl_cert_reqs": 2}
    with serving(answering(JSONResponse(IDENTITY)), **tls) as url:
        assert Client(url, "t", ca=pem, certificate=pem).whoami().name == "ci"
        with pytest.raises(Unavailable, match="--ca FILE"):
            Client(url, "t").whoami()
        with pytest.raises(BlobtoolError, match=r"cannot load .*absent"):
            Client(url, "t", ca=tmp_path / "absent")


def self_signed():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return certificate.public_bytes(pem) + private


def test_versions_patches_pages_and_names(live):
    admin = live.admin
    for number in 1, 2:
        assert admin.versions.push("digits", blob(number).data).sha256 == sha(number)
    assert apply(blob(1).data, admin.versions.patch(sha(1), sha(2))) == blob(2).data

    names = [f"d{number:03}" for number in range(250)] + ["é #1?x=%2F&y\u200d\xa0z"]
    admin.devices.import_csv("\n".join(["name", *names]).encode())
    assert [device.name for device in admin.devices.list()] == names
    assert admin.devices.get(names[-1]).name == names[-1]
    for name in "d001/pin", "..", "", "\udcff":
        with pytest.raises(BlobtoolError, match="cannot be a name"):
            admin.devices.remove(name)
    with pytest.raises(ServiceError) as caught:
        admin.devices.get("absent")
    assert (caught.value.status, caught.value.code) == (404, "not_found")


def test_a_device_enrols_and_speaks_for_itself(live):
    issued = Client(live.url, live.token("enrolment")).device_api().enrol(Enrolment(name="door"))
    api = Client(live.url, issued.token).device_api()
    place = Partition(name="model", slot_size=1 << 16)
    api.send_status(Status(abilities=Abilities(product="door", partitions=(place,))))
    assert api.poll().update is None
    assert live.admin.devices.get("door").product == "door"
