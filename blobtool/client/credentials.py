"""The service's address and a token, as people type, paste and save them."""

import ipaddress
import re
import ssl
from pathlib import Path

import httpx

from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.text import decode_text

_MAX_TOKEN_FILE = 4096
_PADDING = " \t\r\n\xa0\u200b\ufeff\"'`“”‘’"


def read_token(path: Path) -> str:
    """The token in a file, such as the service's admin.token."""
    return clean_token(decode_text(read_file(path, _MAX_TOKEN_FILE)), str(path))


def clean_token(text: str, source: str = "the value given") -> str:
    """The message never shows the text, which may be a secret."""
    token = re.sub(r"(?i)^bearer\s+", "", text.strip(_PADDING))
    if not re.fullmatch(r"[A-Za-z0-9._~+=-]+", token):
        raise BlobtoolError(
            f"{source} is not a token. Give the token alone, or its file as --token-file."
        )
    return token


def parse_server(text: str) -> httpx.URL:
    """A path is kept, for a service behind a proxy. Only this computer may go without a scheme."""
    text = text.strip(_PADDING)
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        url.host.encode("idna")
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.userinfo or url.query:
        raise BlobtoolError("the server's address has a password or a query in it. Remove that.")
    is_usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
    if not is_usable or ("://" not in text and not is_local(url)):
        raise BlobtoolError(
            f"`{text[:200]}` is not a server's address. Write it like https://fleet.example.com."
        )
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/v1") + "/", fragment=None)


def is_local(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


def tls_context(ca: Path | None, certificate: Path | None) -> ssl.SSLContext:
    """`certificate` holds a client certificate and its key, for a service that asks for one."""
    path = ca
    try:
        context = ssl.create_default_context(cafile=ca) if ca else httpx.create_ssl_context()
        if path := certificate:
            context.load_cert_chain(path, password="")
    except OSError as error:
        raise BlobtoolError(f"cannot load {path}: {error.strerror}. Give a PEM file.") from error
    return context
