"""The ways in which talking to a device fails."""

from blobtool.errors import BlobtoolError


class LinkError(BlobtoolError):
    """The device cannot be reached, or answers what it should not."""


class NoAnswer(LinkError):
    """The device is silent, or says only what is not a frame."""


class Refused(BlobtoolError):
    """The device has turned an update down. `code` is the receiver's own number for why."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def garbled(what: str) -> LinkError:
    return LinkError(f"the device's {what} is malformed. Check its firmware's link layer.")


def forbidden(what: str, flag: str) -> LinkError:
    return LinkError(f"the device does not allow {what}. Its firmware must set {flag}.")
