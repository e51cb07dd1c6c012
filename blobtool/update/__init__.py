"""The bytes that a receiver takes, the flash that it starts from, and what it answers."""

from blobtool.update.encryption import (
    EncryptionKey,
    decrypt_update,
    encrypt_update,
    encrypted_size,
    encryption_key_id,
    load_encryption_key,
)
from blobtool.update.factory import FactoryLayout, factory_image
from blobtool.update.report import DeviceReport, ReportError, Running, parse_report
from blobtool.update.status import StatusCode, describe_status
from blobtool.update.stream import (
    UpdateError,
    build_update,
    is_encrypted,
    split_update,
    update_prefix,
)

__all__ = [
    "DeviceReport",
    "EncryptionKey",
    "FactoryLayout",
    "ReportError",
    "Running",
    "StatusCode",
    "UpdateError",
    "build_update",
    "decrypt_update",
    "describe_status",
    "encrypt_update",
    "encrypted_size",
    "encryption_key_id",
    "factory_image",
    "is_encrypted",
    "load_encryption_key",
    "parse_report",
    "split_update",
    "update_prefix",
]
