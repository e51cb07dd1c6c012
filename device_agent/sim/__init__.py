"""A simulated device: the firmware's own C receiver and link, on a model of NOR flash."""

from device_agent.sim.device import PowerCut, SimDevice
from device_agent.sim.line import LineSettings
from device_agent.sim.server import serve_in_thread
from device_agent.sim.spec import GEOMETRIES, DeviceSpec, FleetSpec, PartitionSpec

__all__ = [
    "GEOMETRIES",
    "DeviceSpec",
    "FleetSpec",
    "LineSettings",
    "PartitionSpec",
    "PowerCut",
    "SimDevice",
    "serve_in_thread",
]
