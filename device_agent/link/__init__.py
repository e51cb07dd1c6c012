"""The host's side of the serial link: a session with one device, over any transport."""

from device_agent.link.errors import LinkError, NoAnswer, Refused
from device_agent.link.messages import LocalInfo
from device_agent.link.reading import LocalData
from device_agent.link.session import Session, UpdateOutcome, open_session
from device_agent.link.transfer import OnProgress, Transfer

__all__ = [
    "LinkError",
    "LocalData",
    "LocalInfo",
    "NoAnswer",
    "OnProgress",
    "Refused",
    "Session",
    "Transfer",
    "UpdateOutcome",
    "open_session",
]
