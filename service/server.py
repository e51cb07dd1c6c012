"""Listening on a port."""

import ipaddress
import logging
import socket
import ssl
from contextlib import closing, suppress

import uvicorn
from fastapi import FastAPI

from blobtool.errors import BlobtoolError
from service.app import create_app
from service.core.logs import log
from service.core.settings import Settings
from service.jobs.worker import check_queue_rights
from service.startup import open_service

_BACKLOG = 2048


def serve(settings: Settings, with_worker: bool) -> None:
    """Print the service's URL, then answer requests until a signal comes."""
    with _listen(settings) as listener, closing(open_service(settings)) as context:
        if with_worker:
            check_queue_rights(context)
        config = _config(settings, create_app(context, with_worker=with_worker))
        host, port = listener.getsockname()[:2]
        if not (settings.tls_cert or settings.public_url or ipaddress.ip_address(host).is_loopback):
            log("tokens travel in the clear: use TLS, or a proxy that has it", logging.WARNING)
        scheme, host = (
            "https" if settings.tls_cert else "http",
            f"[{host}]" if ":" in host else host,
        )
        print(f"{scheme}://{host}:{port}", flush=True)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server(
            (settings.host, settings.port), family=family, backlog=_BACKLOG
        )
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise BlobtoolError(
            f"cannot listen on {settings.host} port {settings.port}: {cause}. "
            "Choose another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _config(settings: Settings, app: FastAPI) -> uvicorn.Config:
    if not settings.tls_cert and (settings.tls_key or settings.tls_client_ca):
        raise BlobtoolError("TLS needs a certificate. Give it as --tls-cert.")
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        lifespan="on",
        backlog=_BACKLOG,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=10,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        ssl_ca_certs=settings.tls_client_ca and str(settings.tls_client_ca),
        ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
        ssl_ciphers="ECDHE+AESGCM:ECDHE+CHACHA20",
    )
    try:
        config.load()
    except OSError as error:
        raise BlobtoolError(
            f"cannot load the TLS files: {error.strerror}. Give a certificate and its key, in PEM."
        ) from error
    return config
