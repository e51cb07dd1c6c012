"""From a port's name to a session."""

from device_agent.link.errors import NoAnswer
from device_agent.link.session import TIMEOUT, Session
from device_agent.transports import SerialSettings, SerialTransport, Transport, open_transport

# Never 1200: that rate sends Arduino-style boards into their bootloader.
_USUAL_RATES = (115200, 921600, 460800, 230400, 1_000_000, 2_000_000, 57600, 9600)
_GLANCE = 0.15


def open_session(
    port: str, baud: int = 115200, *, dtr: bool = True, timeout: float = TIMEOUT
) -> Session:
    """Open `/dev/ttyACM0`, `COM3`, `tcp://HOST:PORT` or a pyserial URL, and greet the device."""
    transport = open_transport(port, SerialSettings(baud, dtr))
    try:
        return _greet(transport, baud, timeout)
    except BaseException:
        transport.close()
        raise


def _greet(transport: Transport, baud: int, timeout: float) -> Session:
    try:
        return Session(transport, timeout)
    except NoAnswer:
        if isinstance(transport, SerialTransport) and (rate := _other_rate(transport, baud)):
            raise NoAnswer(
                f"the device on {transport.name} answers at {rate} baud, not at {baud}. "
                f"Give --baud {rate}."
            ) from None
        raise


def _other_rate(transport: SerialTransport, tried: int) -> int | None:
    """A rate at which the device answers, unless it has merely woken up late."""
    others = (rate for rate in _USUAL_RATES if rate != tried)
    found = next((rate for rate in others if _answers_at(transport, rate)), None)
    return None if found is None or _answers_at(transport, tried) else found


def _answers_at(transport: SerialTransport, rate: int) -> bool:
    try:
        return transport.set_baud(rate) and bool(Session(transport, _GLANCE))
    except NoAnswer:
        return False
