"""The gateway's TOML file, as people type and save it."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from blobtool.api.common import in_words
from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.text import decode_text, parse_size
from device_agent.gateway.config import DeviceConfig, GatewayConfig

VERSION = 1
MAX_SIZE = 4 << 20

_PATHS = "token_file", "ca", "certificate", "state"
_SHARED = "baud", "dtr", "timeout"
"""At the top of the file, these are the defaults for every device."""
_SYNONYMS = {"device": "devices", "tag": "tags", "baudrate": "baud", "baud_rate": "baud"}

Table = dict[str, Any]


def read_settings(path: Path) -> Table:
    """The file's settings under their proper names, with paths taken from its folder."""
    try:
        table = tomllib.loads(decode_text(read_file(path, MAX_SIZE)))
    except (ValueError, RecursionError) as error:
        raise BlobtoolError(f"{path} is not valid TOML: {error}. Correct it.") from error
    try:
        return _settings(table, path.parent)
    except ValueError as error:
        raise BlobtoolError(f"{path}: {error}") from error


def build_config(settings: Mapping[str, Any], source: str) -> GatewayConfig:
    shared = {key: settings[key] for key in _SHARED if key in settings}
    rest = {key: value for key, value in settings.items() if key not in shared}
    devices = [shared | device for device in settings["devices"]]
    try:
        return GatewayConfig.model_validate(rest | {"devices": devices})
    except ValidationError as error:
        raise BlobtoolError(f"{source}: {in_words(error)}") from error


def _settings(written: Table, folder: Path) -> Table:
    version = written.get("version", VERSION)
    if str(version).removesuffix(".0") != str(VERSION):
        raise ValueError(
            f"the file's format has version {version}, and this gateway reads version {VERSION}. "
            "Upgrade blobtool."
        )
    table = _with_known_keys(written, [*GatewayConfig.model_fields, *_SHARED], "")
    table.pop("version", None)
    for key in _PATHS:
        if isinstance(table.get(key), str):
            table[key] = folder / _home_expanded(table[key].strip())
    if isinstance(table.get("cache_size"), str):
        table["cache_size"] = parse_size(table["cache_size"])
    devices = table.get("devices", [])
    listed = devices if isinstance(devices, list) else [devices]
    return table | {"devices": [_device(one, number) for number, one in enumerate(listed, 1)]}


def _home_expanded(text: str) -> Path:
    if not text.isprintable():  # In double quotes, C:\new holds a newline.
        raise ValueError("a path has a control character in it. Put it in 'single quotes'.")
    return Path(text).expanduser() if text.startswith(("~/", "~\\")) else Path(text)


def _device(written: object, number: int) -> Table:
    if isinstance(written, str):
        return {"port": written}
    if not isinstance(written, dict):
        raise ValueError(f"device {number} is not a table. Start each with [[device]].")
    table = _with_known_keys(written, DeviceConfig.model_fields, f" in device {number}")
    if "name" in table:
        table["name"] = _text(table["name"])
    if isinstance(table.get("attributes"), dict):
        table["attributes"] = {key: _text(value) for key, value in table["attributes"].items()}
    return table


def _text(value: object) -> object:
    """Accents as in an imported CSV. No fraction is text: 1.10 would silently become 1.1."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return str(value).lower() if isinstance(value, int) else value


def _with_known_keys(written: Table, known: Collection[str], where: str) -> Table:
    table: Table = {}
    for key, value in written.items():
        plain = re.sub(r"[- ]", "_", key.strip().lower())
        proper = _SYNONYMS.get(plain, plain)
        if proper not in known:
            raise ValueError(f"there is no key `{key[:80]}`{where}. {_advice(plain, known)}")
        if proper in table:
            raise ValueError(f"`{key}` is given twice{where}. Remove one.")
        table[proper] = _tags(value) if proper == "tags" else value
    return table


def _tags(value: object) -> object:
    if isinstance(value, str):
        value = [tag for tag in value.split(",") if tag.strip()]
    return [_text(tag) for tag in value] if isinstance(value, list) else value


def _advice(key: str, known: Collection[str]) -> str:
    if key == "token":
        return "Keep the token in a file of its own, and name that as `token_file`."
    if key in GatewayConfig.model_fields:
        return "Move it above the first [[device]]."
    if key in DeviceConfig.model_fields:
        return "Put it under a [[device]] line."
    close = difflib.get_close_matches(key[:80], list(known), 1)
    return f"Did you mean `{close[0]}`?" if close else f"The keys are: {', '.join(known)}."
