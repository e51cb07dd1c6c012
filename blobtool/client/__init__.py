"""A typed client for blob-service. Requests and answers are the models of `blobtool.api`."""

from blobtool.client.client import Client
from blobtool.client.connection import ServiceError, Unavailable
from blobtool.client.credentials import read_token
from blobtool.client.devices import DeviceApi

__all__ = ["Client", "DeviceApi", "ServiceError", "Unavailable", "read_token"]
