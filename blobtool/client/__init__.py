"""A typed client for blob-service. Requests and answers are the models of `blobtool.api`."""

from blobtool.client.client import Client
from blobtool.client.credentials import read_token
from blobtool.client.device_api import DeviceApi
from blobtool.client.errors import ServiceError, Unavailable

__all__ = ["Client", "DeviceApi", "ServiceError", "Unavailable", "read_token"]
