"""A gateway's surroundings: the real service, and simulated devices on virtual cables."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from blobtool.api.devices import Pin
from device_agent.gateway import DeviceConfig, Gateway, GatewayConfig
from device_agent.gateway.journal import Journal
from device_agent.link import Session
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice
from device_agent.transports import PortError
from service.api.errors import error_response
from tests.service.harness import blob, sha

OUTAGE = error_response(502, "the service is down")


class Site:
    def __init__(self, live):
        self.live, self.admin, self.log = live, live.admin, []
        self.token, self.devices = live.token("gateway"), {}
        self.on_connect = lambda port: None
        for number in 1, 2, 3:
            self.admin.versions.push("digits", blob(number).data)

    def plug(self, name, runs=1, partitions=("model",), **options):
        """A device on the port sim://NAME that trusts the service's key."""
        first = blob(runs).data if runs else None
        specs = tuple(PartitionSpec(p, 1 << 15, builtin=first, **options) for p in partitions)
        spec = DeviceSpec(partitions=specs, keys=(self.live.key,), device_id=name)
        device = self.devices[f"sim://{name}"] = SimDevice(spec)
        return device

    def gateway(self, ports=None, **settings):
        devices = [DeviceConfig(port=port) for port in ports or self.devices]
        state = self.live.folder / "state"
        config = GatewayConfig(server=self.live.url, state=state, devices=devices, **settings)
        return Gateway(config, self.token, say=self.log.append, connect=self._connect)

    def once(self, *ports, **settings):
        return self.gateway(ports, **settings).run_once()

    @contextmanager
    def running(self, *ports):
        gateway = self.gateway(ports)
        with ThreadPoolExecutor(1) as pool:
            ended = pool.submit(gateway.run)
            try:
                yield gateway
            finally:
                gateway.stop()
            ended.result()

    def pin(self, name, number, partition=None):
        if not any(device.name == name for device in self.admin.devices.list()):
            self.once(f"sim://{name}")
        self.admin.devices.pin(name, Pin(model="digits", version=sha(number), partition=partition))

    def history(self, name):
        return [(a.kind, a.state) for a in reversed(list(self.admin.devices.history(name)))]

    def undelivered(self):
        journal = Journal(self.live.folder / "state" / "journal.db", "hall")
        states = [entry.report.state for entry in journal.waiting()]
        journal.close()
        return states

    def _connect(self, config):
        if config.port not in self.devices:
            raise PortError(f"cannot open {config.port}")
        self.on_connect(port := self.devices[config.port].connect())
        return Session(port)
