"""Serves many devices at once, each when it is due."""

import hashlib
import itertools
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import platformdirs

from blobtool.client import Client, Unavailable
from blobtool.errors import BlobtoolError
from device_agent.gateway.config import DeviceConfig, GatewayConfig
from device_agent.gateway.port_worker import Connect, PortWorker
from device_agent.gateway.uplink import Uplink
from device_agent.gateway.visits import PortVisit, wait_after_failure
from device_agent.link import Session, open_session

_TICK = 0.2
_SCAN_SECONDS = 2.0
_PATCH_SECONDS = 600.0


def _open(device: DeviceConfig) -> Session:
    return open_session(device.port, device.baud, dtr=device.dtr, timeout=device.timeout)


class Gateway:
    """`say` is given a line for each event, from any thread. `connect` opens a device's link."""

    def __init__(
        self,
        config: GatewayConfig,
        token: str,
        *,
        say: Callable[[str], None] = lambda line: None,
        connect: Connect = _open,
    ) -> None:
        self._config = config
        self._token = token
        self._say = say
        self._connect = connect
        self._stop = threading.Event()

    def stop(self) -> None:
        """Make `run` or `run_once` return soon, for good. Transfers resume at the next start."""
        self._stop.set()

    def run_once(self) -> list[PortVisit]:
        """Bring each device to what is on offer now, waiting for patches that are being made."""
        with self._client(patience=10) as client, self._serving(client, _name_of(client)) as parts:
            uplink, pool = parts
            uplink.deliver()
            if not (devices := self._config.attached()):
                raise BlobtoolError("no port matches the patterns given. Check the cables.")
            workers = [PortWorker(uplink, device, self._connect) for device in devices]
            return list(pool.map(self._finish, workers))

    def run(self) -> None:
        """Serve until `stop`. Outages of the service and of devices are waited out."""
        with self._client(patience=0) as client, ExitStack() as stack:
            if (name := self._await_service(client)) is None:
                return
            workers: dict[str, PortWorker] = {}
            stack.callback(_close_all, workers.values())
            uplink, pool = stack.enter_context(self._serving(client, name))
            self._say(f"gateway {name} is serving for {client.server}")
            courier = stack.enter_context(ThreadPoolExecutor(1)).submit(self._deliver, uplink)
            stack.callback(self.stop)
            self._schedule(uplink, pool, workers, courier)

    def _client(self, patience: float) -> Client:
        config = self._config
        tls = {"ca": config.ca, "certificate": config.certificate}
        return Client(config.server, self._token, patience=patience, **tls)

    @contextmanager
    def _serving(self, client: Client, name: str) -> Iterator[tuple[Uplink, ThreadPoolExecutor]]:
        state = self._config.state or _default_state(client.server)
        uplink = Uplink(self._config, client, name, state, self._say, self._stop)
        with closing(uplink.journal):
            pool = ThreadPoolExecutor(self._config.concurrency, "device")
            try:
                yield uplink, pool
            finally:
                pool.shutdown(cancel_futures=True)

    def _await_service(self, client: Client) -> str | None:
        for failures in itertools.count(1):
            try:
                return _name_of(client)
            except Unavailable as outage:
                if failures == 1:
                    self._say(f"waiting for the service: {outage}")
                pause = wait_after_failure(failures, outage.retry_after, random.Random())
                if self._stop.wait(pause):
                    break
        return None

    def _finish(self, worker: PortWorker) -> PortVisit:
        visit = PortVisit(worker.device.port, worker.device.name)
        deadline = time.monotonic() + _PATCH_SECONDS
        with ExitStack() as stack:
            stack.callback(worker.hang_up)
            while not self._stop.is_set() and time.monotonic() < deadline:
                worker.visit(visit)
                if not worker.is_waiting:
                    return visit
                self._stop.wait(_TICK * 2)
        late = "its patch is not made yet. Check that the service has a worker running."
        visit.error = "the gateway was stopped first." if self._stop.is_set() else late
        return visit

    def _schedule(
        self,
        uplink: Uplink,
        pool: ThreadPoolExecutor,
        workers: dict[str, PortWorker],
        courier: Future[None],
    ) -> None:
        busy: dict[Future[None], str] = {courier: ""}
        scan_at = 0.0
        while not self._stop.is_set():
            now, taken = time.monotonic(), set(busy.values())
            if now >= scan_at:
                self._scan(uplink, workers, taken)
                scan_at = now + _SCAN_SECONDS
            for port, worker in workers.items():
                if worker.due_at <= now and port not in taken:
                    busy[pool.submit(worker.visit, PortVisit(port))] = port
            self._stop.wait(_TICK)
            for finished in [future for future in busy if future.done()]:
                del busy[finished]
                finished.result()

    def _scan(self, uplink: Uplink, workers: dict[str, PortWorker], busy: set[str]) -> None:
        """Ports that match a pattern come and go."""
        devices = {device.port: device for device in self._config.attached()}
        for port in workers.keys() - devices.keys() - busy:
            workers.pop(port).close()
            self._say(f"{port}: unplugged")
        for port in devices.keys() - workers.keys():
            workers[port] = PortWorker(uplink, devices[port], self._connect)

    def _deliver(self, uplink: Uplink) -> None:
        """Reports must also arrive when their device is busy or gone."""
        chance = random.Random()
        while not self._stop.is_set():
            for failures in itertools.count(1):
                with suppress(BlobtoolError):  # The devices' own visits log it.
                    uplink.deliver()
                    break
                if self._stop.wait(wait_after_failure(failures, 0, chance)):
                    return
            self._stop.wait(_SCAN_SECONDS)


def _close_all(workers: Iterable[PortWorker]) -> None:
    for worker in workers:
        worker.close()


def _name_of(client: Client) -> str:
    identity = client.whoami()
    if identity.role != "gateway":
        raise BlobtoolError(
            f"this token has the role {identity.role}, and a gateway needs its own. Make one: "
            "blobtool tokens create NAME --role gateway -o gateway.token"
        )
    return identity.name


def _default_state(server: str) -> Path:
    """One folder a service, because the numbers in reports mean nothing to another."""
    folder = hashlib.sha256(server.encode()).hexdigest()[:12]
    return platformdirs.user_state_path("blobtool", appauthor=False) / "gateway" / folder
