"""Finds a target: a built-in one, a TOML profile, a kernel list or a resolver's source."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from blobtool.check.kernels import ANY, KernelTypes
from blobtool.check.sources import read_source, runtime_of_source
from blobtool.check.target import (
    BUILT_IN,
    MOST_VERSIONS,
    SCHEMA_OPERATORS,
    CheckTarget,
    Kernels,
    ProfileError,
    loose,
)
from blobtool.files import read_file
from blobtool.text import decode_text, parse_size

VERSION = 1
MAX_PROFILE_SIZE = 4 << 20

_MOST_NAMES = 1024
_SIZES = ("slot_size", "alignment", "arena")
_KEYS = (
    *("version", "name", "runtime", "operators", "operators_from"),
    *("kernels", "formats", "accelerator", "versions", "resource_variables", *_SIZES),
)
_RUNTIMES = {loose(name): name for name in BUILT_IN} | dict.fromkeys(
    ("tflm", "tensorflowlitemicro", "litertmicro"), "tflite-micro"
)


def runtime_named(name: str) -> str | None:
    """The built-in target that a name stands for, however it is spelt."""
    return _RUNTIMES.get(loose(name))


@cache
def built_in(name: str) -> CheckTarget:
    text = (files("blobtool.check") / "targets" / f"{name}.toml").read_text("utf-8")
    return replace(
        _from_table(tomllib.loads(text), Path(name)), runtime=name, own_kernels=frozenset()
    )


def load_target(target: str | Path) -> CheckTarget:
    """A built-in target's name, or a file, whose kind is decided by its content."""
    if isinstance(target, str) and (runtime := runtime_named(target)):
        return built_in(runtime)
    path = Path(target)
    if not path.suffix and not path.exists() and str(path) != "-":
        raise ProfileError(
            f"there is no target {target}. Give {', '.join(BUILT_IN)}, or a profile's path."
        )
    text = _read(path)
    try:
        table = _parse_toml(text)
    except (ValueError, RecursionError) as error:
        if runtime_of_source(text) and path.suffix.lower() != ".toml":
            return _from_source(text, path)
        raise ProfileError(
            f"{path} is not a TOML profile ({error}), a KernelsToBuild.lst, or source with "
            "`resolver.AddConv2D()` calls. Correct it, or give one of those."
        ) from error
    if not table:
        raise ProfileError(f"{path} says nothing. Give a file with a profile or operators in it.")
    try:
        return _from_table(table, path)
    except ValueError as error:
        raise ProfileError(f"{path}: {error}") from error


def _read(path: Path) -> str:
    return decode_text(read_file(path, MAX_PROFILE_SIZE))


def _parse_toml(text: str) -> dict[str, Any]:
    if re.search(r"(?m)^(?:[^.\n=#]*+\.){64}", text):  # tomllib's time grows with its square.
        raise ValueError("a key is nested too deeply")
    return tomllib.loads(text)


def _from_source(text: str, path: Path) -> CheckTarget:
    if (runtime := runtime_of_source(text)) is None:
        raise ProfileError(
            f"{path} has no `resolver.AddConv2D()` calls and no REGISTER_KERNEL lines. "
            "Give the file that registers the firmware's operators."
        )
    return read_source(text, path.name, built_in(runtime))


def _from_table(written: dict[str, Any], path: Path) -> CheckTarget:
    table = _with_known_keys(written)
    base = _base(table, path)
    sizes: dict[str, Any] = {key: _size(key, table[key]) for key in _SIZES if key in table}
    if (alignment := sizes.get("alignment", 1)) & (alignment - 1):
        raise ValueError(f"the alignment is {alignment}. Give a power of two, such as 16.")
    formats = tuple(
        name.lower().lstrip(".") for name in _names("formats", table.get("formats", []))
    )
    if set(formats) - {"tflite", "circle"}:
        raise ValueError('`formats` can hold "tflite" and "circle". Remove the others.')
    known = _known_operators(base)
    return replace(
        base,
        name=_text(table, "name") or path.name,
        kernels=_kernels(table, base, known),
        own_kernels=frozenset(known.get(loose(name), name) for name in table.get("kernels", {})),
        versions={**base.versions, **_versions(table.get("versions", {}), known)},
        resource_variables=_count(table, "resource_variables", base.resource_variables),
        formats=formats or base.formats,
        accelerator=_accelerator(_text(table, "accelerator")),
        **sizes,
    )


def _with_known_keys(written: dict[str, Any]) -> dict[str, Any]:
    version = written.get("version", VERSION)
    if str(version).removesuffix(".0") != str(VERSION):
        raise ValueError(
            f"the profile's format has version {version}, and this blobtool reads version "
            f"{VERSION}. Upgrade blobtool."
        )
    known = {loose(key): key for key in _KEYS}
    table = {}
    for key, value in written.items():
        if loose(key) not in known:
            raise ValueError(f"there is no key `{key}`. {_suggestion(key.lower(), _KEYS)}")
        if known[loose(key)] in table:
            raise ValueError(f"`{key}` is given twice. Remove one.")
        table[known[loose(key)]] = value
    return table


def _base(table: dict[str, Any], path: Path) -> CheckTarget:
    name = _text(table, "runtime")
    runtime = runtime_named(name) if name else None
    if name and not runtime:
        raise ValueError(f"there is no runtime {name}. {_suggestion(name, BUILT_IN)}")
    if not (source := _text(table, "operators_from")):
        return built_in(runtime) if runtime else CheckTarget("")
    base = _from_source(_read(path.parent / source), path.parent / source)
    if runtime not in (None, base.runtime):
        raise ValueError(f"{source} is for {base.runtime}, not {runtime}. Correct `runtime`.")
    return base


def _stock_kernels(base: CheckTarget) -> Kernels:
    return (built_in(base.runtime).kernels if base.runtime else None) or {}


def _known_operators(base: CheckTarget) -> dict[str, str]:
    return {loose(name): name for name in SCHEMA_OPERATORS | set(_stock_kernels(base))}


def _kernels(table: dict[str, Any], base: CheckTarget, known: dict[str, str]) -> Kernels | None:
    stock = _stock_kernels(base)
    kernels = None if base.kernels is None else dict(base.kernels)
    if "operators" in table:
        listed = [_operator(name, known) for name in _names("operators", table["operators"])]
        registered = kernels if kernels and "operators_from" in table else {}
        kernels = {name: stock.get(name, ANY) for name in listed} | registered
    own = table.get("kernels", {})
    if not isinstance(own, dict):
        raise ValueError('`kernels` is a table of lines like ADD = ["int8"]. Or use `operators`.')
    for name, types in own.items():
        if name in _KEYS:
            raise ValueError(f"`{name}` is below [kernels], so it is in that table. Move it up.")
        signatures = tuple(map(KernelTypes.parse, _names(name, types)))
        kernels = kernels or {}
        kernels[known.get(loose(name)) or name] = signatures
    return kernels


def _versions(table: object, known: dict[str, str]) -> dict[str, frozenset[int]]:
    if not isinstance(table, dict):
        raise ValueError("`versions` is a table of lines like CONV_2D = 3.")
    for name, newest in table.items():
        if name in _KEYS:
            raise ValueError(f"`{name}` is below [versions], so it is in that table. Move it up.")
        if type(newest) is not int or not 1 <= newest <= MOST_VERSIONS:
            raise ValueError(f"give the newest version of {name} as a number, such as 3.")
    return {_operator(name, known): frozenset(range(1, n + 1)) for name, n in table.items()}


def _count(table: dict[str, Any], key: str, default: int | None) -> int | None:
    value = table.get(key, default)
    if value is not None and (type(value) is not int or value < 0):
        raise ValueError(f"`{key}` must be a whole number, such as 4, without quotes.")
    return value


def _operator(name: str, known: dict[str, str]) -> str:
    for spelling in loose(name), loose(name).removeprefix("add"):
        if spelling in known:
            return known[spelling]
    close = difflib.get_close_matches(name.upper(), known.values(), 1, 0.8)
    if close:
        raise ValueError(
            f"there is no operator {name}. Write {close[0]}, or put a custom one under [kernels]."
        )
    return name


def _text(table: dict[str, Any], key: str) -> str | None:
    value = table.get(key, "")
    if not isinstance(value, str):
        raise ValueError(f"`{key}` must be text. Put it in quotes.")
    if re.search(r"[\x00-\x1f]", value.strip()):
        raise ValueError(f"`{key}` holds an escape such as \\n. Write a path with / in it.")
    return value.strip() or None


def _names(key: str, value: object) -> list[str]:
    if isinstance(value, str):
        value = re.split(r"[,;\n]", value)
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError(f'`{key}` must be a list of names. Write it like ["a", "b"].')
    if len(value) > _MOST_NAMES:
        raise ValueError(f"`{key}` has over {_MOST_NAMES:,} names. List each once.")
    return [item.strip() for item in value if item.strip()]


def _size(key: str, value: object) -> int:
    try:
        size = parse_size(str(value).removesuffix(".0") if isinstance(value, float) else str(value))
    except ValueError as error:
        raise ValueError(f"in `{key}`, {error}") from error
    if size == 0:
        raise ValueError(f"`{key}` is 0. Give its bytes, or leave it out.")
    return size


def _accelerator(name: str | None) -> str | None:
    if name is None or name.lower() == "none":
        return name and "none"
    found = re.fullmatch(r"(?:ethos)?u(\d\d)(\d{2,4})", loose(name))
    if found is None:
        raise ValueError(f'there is no accelerator {name}. Write it like "ethos-u55-128".')
    return f"ethos-u{found[1]}-{found[2]}"


def _suggestion(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, choices, 1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."
