"""The bytes that a receiver takes, the flash that it starts from, and its answers in words."""

from blobtool.update.factory import FactoryLayout, factory_image
from blobtool.update.status import Status, describe_status
from blobtool.update.stream import UpdateError, build_update, split_update, update_prefix

__all__ = [
    "FactoryLayout",
    "Status",
    "UpdateError",
    "build_update",
    "describe_status",
    "factory_image",
    "split_update",
    "update_prefix",
]
