"""The ways in which talking to a device fails, and their words."""

import re

from blobtool.errors import BlobtoolError
from blobtool.update import StatusCode, describe_status

_ESCAPE_SEQUENCE = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")
_NO_RECEIVER = (
    "the firmware has no receiver on this port. Build it with blob_link, and call "
    "blob_link_receive and blob_link_step."
)


class LinkError(BlobtoolError):
    """The device cannot be reached, or answers what it should not."""


class NoAnswer(LinkError):
    """The device is silent, or says only what is not a frame."""


class Refused(BlobtoolError):
    """The device has turned an update down. `code` is the receiver's own number for why."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def refusal(code: int, encrypted: bool = False) -> Refused:
    if code == StatusCode.CODEC and encrypted:
        return Refused(
            code,
            "the device refused the update: it is encrypted, and the device holds no encryption "
            f"key or lacks the patch's codec (code {code}). `blob-agent status` shows what it has.",
        )
    if code == StatusCode.NEED_INPUT:
        return Refused(code, "the update is cut short. Copy or export it again.")
    return Refused(code, f"the device refused the update: {describe_status(code)}")


def garbled(what: str) -> LinkError:
    return LinkError(f"the device's {what} is malformed. Check its firmware's link layer.")


def forbidden(what: str, flag: str) -> LinkError:
    return LinkError(f"the device does not allow {what}. Its firmware must set {flag}.")


def explain_silence(port: str, noise: bytes, echoed: bool) -> str:
    """Why a port gave no answer, judged from what did arrive."""
    if echoed:
        return f"{port} only echoes what it is sent, so {_NO_RECEIVER}"
    if not noise:
        return (
            f"no answer from {port}. Check that the device is powered, that its firmware runs "
            "the receiver on this port, and that --baud is its baud rate."
        )
    if _is_text(noise):
        return f'{port} prints text ("{_last_line(noise)}") but no answer, so {_NO_RECEIVER}'
    return (
        f"{port} sends only unreadable bytes, so the baud rate is probably wrong. "
        "Give the firmware's with --baud."
    )


def _is_text(noise: bytes) -> bool:
    text = _decode(noise)
    readable = sum(c != "\ufffd" and (c.isprintable() or c.isspace()) for c in text)
    return readable > 0.9 * len(text)


def _last_line(noise: bytes) -> str:
    lines = [line.strip() for line in _decode(noise).splitlines() if line.strip()]
    return "".join(filter(str.isprintable, lines[-1]))[:60] if lines else ""


def _decode(noise: bytes) -> str:
    return _ESCAPE_SEQUENCE.sub(b"", noise).decode(errors="replace")
