"""Opens whatever `--port` names."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from device_agent.link import open_session

if TYPE_CHECKING:
    from device_agent.bench.file_port import FileDevice
    from device_agent.link import Session

Device: TypeAlias = "Session | FileDevice"


@dataclass(frozen=True)
class Connection:
    port: str
    baud: int = 115200
    dtr: bool = True
    timeout: float = 5.0

    def open(self) -> Device:
        if self.port.startswith("file:"):
            from device_agent.bench.file_port import FileDevice

            return FileDevice(self.port)
        return open_session(self.port, self.baud, dtr=self.dtr, timeout=self.timeout)
