"""Work for a service that is being broken, with a ledger of all that it acknowledged."""

import hashlib
import itertools
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from blobtool.api.access import NewToken, NewWebhook
from blobtool.api.devices import Pin
from blobtool.api.updates import Offer, Registration, Report
from blobtool.blob import Blob, load_blob
from blobtool.client import Client, Unavailable
from blobtool.delta import apply
from blobtool.release import Abilities, Partition
from tests.system.versions import EXAMPLE, variant

MODEL = "model"
_PAUSE = 0.05


@contextmanager
def webhook_listener() -> Iterator[tuple[str, set[str]]]:
    """Yields its URL, and the hashes of the versions that it has been told of."""
    heard: set[str] = set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            with suppress(ValueError, OSError):  # The worker may die in mid-request.
                body = self.rfile.read(int(self.headers["Content-Length"]))
                heard.add(json.loads(body)["detail"]["sha256"])
                self.send_response(204)
                self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", heard
        finally:
            server.shutdown()


class Traffic:
    """Each round pushes a version, and takes a new device from the previous one to it.

    Nothing is sent twice, so a loss cannot be hidden by a repeat.
    """

    def __init__(self, urls: list[str], token: str, hook: str) -> None:
        self.versions: dict[str, Blob] = {}
        self.deltas: list[tuple[str, str]] = []
        self.devices: list[str] = []
        self.pins: dict[str, str] = {}
        self.offers: dict[str, Offer] = {}
        self.confirmations: list[str] = []
        self.server_errors: list[str] = []
        self.refusals = 0
        self._admins = [Client(url, token, patience=0) for url in urls]
        self.admin = self._admins[0]
        self._token = token
        gateway = self.admin.tokens.create(NewToken(name="gateway", role="gateway")).token
        self._gateways = [Client(url, gateway, patience=0) for url in urls]
        self.admin.webhooks.add(NewWebhook(url=hook, events=["version.added"]))
        self._base = load_blob(EXAMPLE)
        self._keep(self.admin, self._base)
        self._http = httpx.Client(trust_env=False, timeout=120)
        self._rounds = itertools.count(1)

    @contextmanager
    def flowing(self) -> Iterator[None]:
        stop, crashes = threading.Event(), []

        def flow() -> None:
            try:
                while not stop.wait(_PAUSE):
                    self.round()
            except Exception as error:
                crashes.append(error)

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            if crashes:
                raise crashes[0]

    def round(self) -> None:
        number = next(self._rounds)
        side = number % len(self._admins)
        self._tolerating(lambda: self._start_update(number, side))
        for name in [name for name in self.pins if name not in self.offers][:2]:
            self._tolerating(lambda name=name: self._take_offer(name, side))

    @property
    def acknowledged(self) -> int:
        ledgers = self.versions, self.deltas, self.devices, self.pins, self.offers
        return sum(map(len, (*ledgers, self.confirmations)))

    def losses(self, heard: set[str]) -> list[str]:
        """Call it once no job is pending."""
        admin = self.admin
        listed = {version.sha256 for version in admin.versions.list(MODEL)}
        audited = {event.detail["sha256"] for event in admin.audit("version.added")}
        found = {device.name: device.partitions[0] for device in admin.devices.list()}
        kept = listed & audited & heard
        return [
            *(f"version {v}" for v in self.versions if v not in kept or not admin.versions.blob(v)),
            *(f"delta {pair}" for pair in self.deltas if not self._is_served(*pair)),
            *(f"device {name}" for name in self.devices if name not in found),
            *(f"pin of {name}" for name, to in self.pins.items() if found[name].pinned != to),
            *(f"offer to {name}" for name in self.offers if not self._is_still_offered(name)),
            *(f"report of {n}" for n in self.confirmations if found[n].active != self.pins[n]),
        ]

    def _tolerating(self, step: Callable[[], None]) -> None:
        try:
            step()
        except (Unavailable, httpx.TransportError) as outage:
            self.refusals += 1
            if "has a fault" in str(outage):
                self.server_errors.append(str(outage))

    def _keep(self, admin: Client, blob: Blob) -> str:
        self.versions[admin.versions.push(MODEL, blob.data).sha256] = blob
        return blob.sha256

    def _start_update(self, number: int, side: int) -> None:
        admin, name, old = self._admins[side], f"d{number}", next(reversed(self.versions))
        new = self._keep(admin, variant(self._base, number))
        if self._ask_for_delta(admin, old, new).is_success:
            self.deltas.append((old, new))
        place = Partition(name="model", slot_size=1 << 20, active=old)
        abilities = Abilities(product="meter", accepts_unsigned=True, partitions=(place,))
        self._gateways[side].device_api().register(Registration(name=name, abilities=abilities))
        self.devices.append(name)
        admin.devices.pin(name, Pin(model=MODEL, version=new))
        self.pins[name] = new

    def _take_offer(self, name: str, side: int) -> None:
        api = self._gateways[side].device_api(name)
        if offer := api.poll().update:
            self.offers[name] = offer
            api.report(Report(attempt=offer.attempt, state="confirmed"))
            self.confirmations.append(name)

    def _ask_for_delta(self, admin: Client, old: str, new: str) -> httpx.Response:
        headers = {"Authorization": f"Bearer {self._token}"}
        return self._http.get(f"{admin.server}/v1/deltas/{old}/{new}", headers=headers)

    def _is_served(self, old: str, new: str) -> bool:
        """At once: a request that had been lost would now start anew, and get a 202."""
        answer = self._ask_for_delta(self.admin, old, new)
        made = answer.status_code == 200 and apply(self.versions[old].data, answer.content)
        return made == self.versions[new].data

    def _is_still_offered(self, name: str) -> bool:
        offer = self.offers[name]
        data = b"".join(self._gateways[0].device_api(name).download(offer))
        return hashlib.sha256(data).hexdigest() == offer.digest
