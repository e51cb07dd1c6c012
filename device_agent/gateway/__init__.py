"""The gateway: keeps the devices on its ports at the versions that the service assigns."""

from device_agent.gateway.config import DeviceConfig, GatewayConfig
from device_agent.gateway.gateway import Gateway
from device_agent.gateway.visits import PortVisit

__all__ = ["DeviceConfig", "Gateway", "GatewayConfig", "PortVisit"]
