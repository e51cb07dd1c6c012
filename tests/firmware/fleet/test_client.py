"""The C fleet client's decisions, against answers that each test writes."""

import itertools
import math
import struct
import zlib

import pytest

from blobtool.api import binary
from blobtool.api.updates import Offer, Poll
from blobtool.update import EncryptionKey, StatusCode, encrypt_update
from device_agent.sim import DeviceSpec, FleetSpec, PartitionSpec, SimDevice
from device_agent.sim.device import FleetRequest
from tests.receiver.updates import release, update, version
from tests.support import ROOT

V1, V2 = version(1), version(2)
TOKEN = "bd_" + "1" * 40
IDLE = binary.poll_answer(Poll(poll_after=60))
GOLDEN = ROOT / "tests/golden/fleet"


def offer(data, blob=V2, attempt=7, url="/v1/d/u/abc"):
    facts = {"partition": "model", "kind": "delta", "digest": ""}
    made = Offer(attempt=attempt, sha256=blob.sha256, url=url, size=len(data), **facts)
    return binary.poll_answer(Poll(poll_after=60, update=made))


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


class Client:
    """A device that runs version 1, on a clock that jumps to its next request."""

    def __init__(self, token=TOKEN, slots=2, **fleet):
        partition = PartitionSpec(slot_size=65536, slots=slots, local_size=4096)
        spec = DeviceSpec("rig", (partition,), fleet=FleetSpec("door-1", token, **fleet))
        self.device, self.now = SimDevice(spec), 2**32 / 1000 - 100  # Milliseconds soon wrap.
        self.device.install(update(None, V1))

    def next(self):
        """The next request. `waited` is how long the client was silent before it."""
        started = self.now
        self.device.settle()
        while not isinstance(request := self.device.next_request(self.now), FleetRequest):
            assert request > 0
            self.now += request
        self.waited = self.now - started
        return request

    def answer(self, body=b"", status=200):
        self.device.take_answer(status, body, self.now)

    def poll(self, answer=IDLE, status=200):
        request = self.next()
        assert request.path == "/v1/d/bin/poll"
        self.answer(answer, status)
        return binary.read_poll(request.body)

    def download(self, data, until=math.inf):
        """Serve an offer, until the client tells its outcome. Gives the ranges and that poll."""
        ranges = []
        while (request := self.next()).first < until:
            if not request.body:
                ranges.append((request.first, request.last))
                self.answer(data[request.first : request.last + 1], 206)
                continue
            told = binary.read_poll(request.body)
            if told.progress and told.progress.code != StatusCode.NEED_INPUT:
                return ranges, told
            self.answer(offer(data))
        return ranges, None


@pytest.fixture
def client():
    known = Client()
    known.poll()
    return known


def test_an_idle_poll_has_at_most_48_bytes_each_way_and_waits_with_jitter(client):
    waits = set()
    for _ in range(50):
        request = client.next()
        client.answer(IDLE)
        assert max(len(request.body), len(IDLE)) <= 48
        assert binary.read_poll(request.body) == binary.PollRequest(None, V1.sha256, None, [])
        waits.add(round(client.waited, 2))
    assert len(waits) > 20 and min(waits) > 52 and max(waits) < 68


def test_the_report_is_sent_at_start_on_request_and_every_256_polls():
    client = Client(attributes="firmware=1.4\nregion = eu\n")
    first = client.poll().status
    assert first.attributes == {"firmware": "1.4", "region": "eu"}
    assert first.abilities.partitions[0].active == V1.sha256
    assert client.poll(binary.send_report_answer()).status is None
    assert (client.poll().status, client.waited) == (first, 0)
    assert sum(client.poll().status is not None for _ in range(512)) == 2


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (0, b""),
        (503, b"{}"),
        (200, b"<html>Sign in to this network</html>" * 9),
        (200, IDLE[:-1]),
        (200, sealed(b"\2" + IDLE[1:-4])),
        (200, binary.send_report_answer()),
        (200, offer(b"x", url="/v1/d/u/a b")),
        (200, offer(b"x", url="/v1/" + "a" * 76)),
        (200, sealed(offer(b"x")[:-4].replace(b"/v1", b"@v1"))),
        (200, sealed(offer(b"x")[:-4].replace(b"abc", b"\r\nc"))),
    ],
)
def test_it_backs_off_from_any_bad_answer_and_recovers(status, body):
    client, waits = Client(), []
    for _ in range(14):
        assert client.poll(body, status).status
        waits.append(client.waited)
    assert waits[1:] == [pytest.approx(2 ** min(n, 10), rel=0.14) for n in range(13)]
    client.poll()
    client.poll(b"", 0)
    client.poll()
    assert client.waited < 1.2


@pytest.mark.parametrize(("asked", "longer"), [(0, 0), (120, 120), (2**32 - 1, 3600)])
def test_retry_after_lengthens_one_wait_by_an_hour_at_most(client, asked, longer):
    client.next()
    client.device.take_answer(429, b"{}", client.now, retry_after=asked)
    client.poll()
    assert client.waited == pytest.approx(longer + 1, abs=0.14)
    client.poll()
    assert client.waited < 68


def test_an_answer_of_a_later_kind_or_with_more_bytes_is_understood(client):
    client.poll(sealed(IDLE[:1] + b"\x09" + IDLE[2:-4] + b"more"))
    assert client.poll().is_idle and client.waited > 50


def test_a_lost_token_is_asked_for_with_the_same_secret_even_after_a_reset():
    client = Client("bt_enrol")
    first = client.next()
    client.device.reboot()
    assert client.next() == first and (first.path, first.token) == ("/v1/d/bin/enrol", "bt_enrol")
    assert binary.read_enrolment(first.body).name == "door-1"
    client.answer(binary.token_answer(TOKEN))
    assert client.next().token == TOKEN
    client.device.reboot()
    assert client.next().token == TOKEN

    client.answer(status=401)
    again = client.next()
    assert again.path == first.path and again.body != first.body
    client.answer(status=409)  # A proxy gave that 401, and the service still knows the old token.
    assert client.next().token == TOKEN


def test_no_secret_is_sent_before_it_is_stored():
    client = Client("bt_enrol")
    client.device.fleet_services.save = lambda _: False
    assert all(client.device.next_request(client.now + 2000 * n) > 0 for n in range(5))


@pytest.mark.parametrize("slots", [2, 1])
def test_an_offered_model_runs_only_once_the_service_knows(slots):
    client = Client(slots=slots)
    data = update(V1, V2, window=8192)
    client.poll(offer(data))
    ranges, told = client.download(data)
    assert ranges == [(0, 1023), (1024, len(data) - 1)]
    assert told.progress == (7, len(data), StatusCode.OK)
    client.answer(status=0)
    client.device.reboot()
    client.poll(b"", 503)
    assert client.device.model() == V1.data
    assert client.poll(offer(data)).status.abilities.partitions[0].pending == V2.sha256
    told = client.poll()
    assert client.device.model() == V2.data and client.waited == 0
    assert told.status.abilities.partitions[0].active == V2.sha256


def test_a_model_from_elsewhere_does_not_wait_for_the_service(client):
    client.device.install(update(V1, V2))
    assert client.device.model() == V2.data
    assert client.poll().status and client.waited == 0


def test_a_download_resumes_after_a_reset():
    client, new = Client(range_size=2000), version(2, 24576)
    data = update(None, new)
    client.poll(offer(data, new))
    client.download(data, until=len(data) - 2000)
    client.device.reboot()
    client.poll(offer(data, new))
    ranges, told = client.download(data)
    assert told.progress.code == StatusCode.OK and ranges[1][0] > len(data) - 14_000 > 1024


def test_an_encrypted_update_resumes_too():
    key, new = EncryptionKey(bytes(range(32))), version(2, 24576)
    fleet = FleetSpec("door-1", TOKEN, range_size=1500)
    client, data = Client(), encrypt_update(update(None, new), key)
    client.device = SimDevice(DeviceSpec("rig", encryption_key=key, fleet=fleet))
    client.poll(offer(data, new))
    client.download(data, until=len(data) - 2000)
    client.device.reboot()
    client.poll(offer(data, new))
    ranges, told = client.download(data)
    assert told.progress.code == StatusCode.OK and len(ranges) < len(data) / 1500 - 2


def test_a_connection_that_always_breaks_early_still_gets_there(client):
    data, sent = update(V1, V2), 0
    client.poll(offer(data))
    while client.device.model() != V2.data:
        request = client.next()
        if request.body:
            client.answer(offer(data))
        else:
            assert request.first == sent
            client.answer(data[sent : (sent := sent + 300)], 206)


def test_only_a_206_is_fed_to_the_receiver_and_a_withdrawn_offer_is_dropped(client):
    data, waits = update(V1, V2), []
    for _ in range(2):
        client.poll(offer(data))
    for status in 200, 404, 503, 0:
        assert not client.next().body
        client.answer(b"<html>" * 100, status)
        assert client.poll(offer(data)).progress == (7, 0, StatusCode.NEED_INPUT)
        waits.append(client.waited)
    assert all(later > 1.5 * earlier for earlier, later in itertools.pairwise(waits))
    client.next()
    client.answer(status=404)
    client.poll()
    assert client.poll().is_idle


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (update(V1, V2, product="other"), StatusCode.PRODUCT),
        (update(version(3), V2), StatusCode.BASE),
        (update(V1, V2)[:2000], StatusCode.PATCH),
        (release(None, action="clear"), StatusCode.OK),
    ],
    ids=["product", "base", "short", "clear"],
)
def test_the_outcome_is_told_until_it_is_heard_and_not_tried_again_at_once(client, data, code):
    client.poll(offer(data))
    _, told = client.download(data)
    client.answer(status=0)
    assert told.progress.code == client.poll(offer(data)).progress.code == code
    assert client.poll().progress is None and client.waited > 50


def test_a_held_slot_is_no_failure(client):
    client.device.hold()
    client.device.install(update(V1, V2))
    data = update(V2, version(3))
    for _ in range(2):
        client.poll(offer(data, version(3)))
    request = client.next()
    client.answer(data[: request.last + 1], 206)
    assert client.poll().progress is None and client.waited > 50


def test_metrics_are_means_and_count_only_for_the_model_that_was_measured(client):
    for value in 0.5, 0.75, 1.0:
        client.device.measure("confidence", value)
    client.device.measure("loss", math.nan)
    client.poll(b"", 0)
    confidence, loss = client.poll().metrics
    assert confidence == (V1.sha256, 0, "confidence", 0.75) and math.isnan(loss.value)
    assert client.poll().is_idle
    client.device.measure("confidence", 0.9)
    client.device.measure("loss", 1)
    client.device.install(update(V1, V2))
    client.device.measure("loss", 3)
    assert client.poll().metrics == [(V2.sha256, 0, "loss", 3)]


def test_trained_weights_go_once_and_after_updates(client):
    weights, data = bytes(range(256)) * 5, update(V1, V2)
    assert client.device.next_request(client.now) > 0
    client.device.save_local(weights, steps=3, samples=40)
    client.poll(offer(data))
    client.download(data)
    client.answer(IDLE)
    client.device.settle()
    client.poll()
    for status in 0, 412, 200:
        assert binary.read_trained(client.next().body) == (weights, V1.sha256, 3, 40, True)
        client.answer(IDLE, status)
        client.poll()
    client.device.reboot()
    client.poll()
    client.poll()
    assert client.device.next_request(client.now) > 0
    client.device.save_local(b"other")
    client.poll()
    assert binary.read_trained(client.next().body).data == b"other"
    client.answer(status=409)
    for _ in range(100):
        client.poll()


def test_a_recorded_conversation_still_reads_and_is_still_understood():
    def recorded(name):
        return (GOLDEN / name).read_bytes()

    assert binary.read_enrolment(recorded("enrol.request")).name == "door-1"
    told = binary.read_poll(recorded("report.request"))
    assert (told.status.abilities.product, told.status.attributes) == ("rig", {"region": "eu"})
    assert [metric[1:] for metric in told.metrics] == [(0, "confidence", 0.5)]
    assert binary.read_poll(recorded("idle.request")).is_idle
    assert binary.read_poll(recorded("progress.request")).progress == (7, 0, StatusCode.NEED_INPUT)
    trained = binary.read_trained(recorded("trained.request"))
    assert (trained.data, trained.steps, trained.samples, trained.is_whole) == (
        b"weights",
        3,
        4,
        True,
    )
    assert recorded("token.answer") == binary.token_answer(TOKEN)
    assert recorded("idle.answer") == IDLE
    assert recorded("offer.answer") == offer(bytes(5000))
    assert recorded("send-report.answer") == binary.send_report_answer()
