"""The JSON file of ONE's circle_plus_gen, read strictly."""

import difflib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from blobtool.errors import BlobtoolError
from blobtool.text import decode_text
from blobtool.training.settings import TrainingSettings

MOST_BYTES = 1 << 20

_Keys = Mapping[str, "str | _Keys"]
_LOSS_REDUCTION = "args.reduction"
# Each key of the file, and the field of Settings that it gives. `epochs` is our addition.
_KEYS: _Keys = {
    "optimizer": {
        "type": "optimizer",
        "args": {
            "learningRate": "learning_rate",
            "beta1": "beta1",
            "beta2": "beta2",
            "epsilon": "epsilon",
        },
    },
    "loss": {
        "type": "loss",
        "reduction": "reduction",
        "args": {"fromLogits": "from_logits", "reduction": _LOSS_REDUCTION},
    },
    "batchSize": "batch_size",
    "fineTuning": "trainable_ops",
    "epochs": "epochs",
}
_WORDS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "optimizer": {
        "sgd": ("sgd", "stochasticgradientdescent", "stocasticgradientdescent"),
        "adam": ("adam",),
    },
    "loss": {
        "cce": ("cce", "categoricalcrossentropy"),
        "sparse-cce": ("sparsecce", "sparsecategoricalcrossentropy"),
        "mse": ("mse", "meansquarederror"),
    },
    "reduction": {"mean": ("mean", "sumoverbatchsize"), "sum": ("sum",)},
}
_BOOLEANS = {"true": True, "false": False}
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*"?)|//[^\n]*|/\*(?:.*?\*/|.*)', re.S)
_LAST_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*"?)|,(?=\s*[}\]])')


def _plain(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.lower())


def parse_word(name: str, value: object) -> str:
    """An optimizer, a loss or a reduction, in any of its spellings."""
    for word, spellings in _WORDS[name].items():
        if isinstance(value, str) and _plain(value) in spellings:
            return word
    raise BlobtoolError(f"{_shown(value)} is no {name}. Use {' or '.join(_WORDS[name])}.")


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)[:60]


class _JsonPairs(list[tuple[str, Any]]):
    """Keeps a key that is given twice."""


@dataclass
class _ParameterReader:
    operators: int
    values: dict[str, Any] = field(default_factory=dict)
    misspelt: list[tuple[str, str, Any]] = field(default_factory=list)
    """What to say, the field that was meant, and its value."""
    warnings: list[str] = field(default_factory=list)

    def read(self, found: object, keys: _Keys, path: str = "") -> None:
        if not isinstance(found, _JsonPairs):
            example = f'{{"{next(iter(keys))}": ...}}'
            raise BlobtoolError(f"{path[:-1] or 'the file'} must be an object, like {example}.")
        known = {_plain(key): key for key in keys}
        for key, value in found:
            if _plain(key) not in known:
                self._unknown(keys, known, path, key, value)
            elif isinstance(meaning := keys[known[_plain(key)]], str):
                self._set(meaning, self._value(meaning, path + key, value), path + key)
            else:
                self.read(value, meaning, f"{path}{key}.")

    def _unknown(self, keys: _Keys, known: dict[str, str], path: str, key: str, value: Any) -> None:
        if key == "$schema" or _plain(key) in ("comment", "//"):
            return
        start = f"unknown key {_shown(path + key)}."
        close = difflib.get_close_matches(_plain(key[:60]), known, 1, 0.7)
        if not close:
            raise BlobtoolError(f"{start} The keys there are {', '.join(keys)}.")
        message, meaning = f'{start} Did you mean "{known[close[0]]}"?', keys[known[close[0]]]
        if isinstance(meaning, str):
            with suppress(BlobtoolError):
                self.misspelt.append((message, meaning, self._value(meaning, key, value)))
                return
        raise BlobtoolError(message)

    def _set(self, name: str, value: Any, key: str) -> None:
        if self.values.setdefault(name, value) != value:
            raise BlobtoolError(f"{key} is given twice, with different values. Keep one.")

    def settle_reduction(self) -> None:
        """circle_plus_gen demands loss.args.reduction, and then heeds only loss.reduction."""
        inner, outer = self.values.pop(_LOSS_REDUCTION, None), self.values.get("reduction")
        if inner and inner != (outer or "mean"):
            self.warnings.append(
                "loss.reduction overrides loss.args.reduction, as in circle_plus_gen."
                if outer
                else "loss.args.reduction is taken as sum, though circle_plus_gen ignores it."
            )
        if inner and not outer:
            self.values["reduction"] = inner

    def _value(self, name: str, key: str, value: Any) -> Any:
        if (kind := name.removeprefix("args.")) in _WORDS:
            return parse_word(kind, value)
        if name == "from_logits":
            if value in (0, 1) or str(value).strip().lower() in _BOOLEANS:
                return bool(_BOOLEANS.get(str(value).strip().lower(), value))
            raise BlobtoolError(f"{key} is {_shown(value)}. Write true or false.")
        number = _number(key, value)
        if name not in ("batch_size", "epochs", "trainable_ops"):
            return number
        if not number.is_integer():
            raise BlobtoolError(f"{key} is {_shown(value)}. Write a whole number.")
        return self._last_operators(key, int(number)) if name == "trainable_ops" else int(number)

    def _last_operators(self, key: str, count: int) -> tuple[int, ...]:
        if not -1 <= count <= self.operators:
            raise BlobtoolError(
                f"{key} is {count}, and the model has {self.operators} operators. "
                "Write how many of the last train, 0 for all, or -1 for none."
            )
        return tuple(range(self.operators - count if count else 0, self.operators))


def _number(key: str, value: object) -> float:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value)
    raise BlobtoolError(f"{key} is {_shown(value)}. Write a number, like 32 or 0.001.")


def _parsed(data: bytes) -> object:
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), decode_text(data))
    try:
        return json.loads(
            _LAST_COMMA.sub(lambda found: found[1] or "", text), object_pairs_hook=_JsonPairs
        )
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno}, column {error.colno}: {error.msg.lower()}"
    except (RecursionError, ValueError):
        cause = "it nests too deeply, or a number is too long"
    raise BlobtoolError(f"this is not JSON ({cause}). Correct it, with plain double quotes.")


def read_parameters(
    data: bytes, defaults: TrainingSettings, operators: int
) -> tuple[TrainingSettings, list[str]]:
    """The settings, and warnings. A misspelt key is refused unless its value changes nothing."""
    reading = _ParameterReader(operators)
    reading.read(_parsed(data), _KEYS)
    reading.settle_reduction()
    if not reading.values and not reading.misspelt:
        raise BlobtoolError(f"it sets nothing. Give some of {', '.join(_KEYS)}.")
    # As in circle_plus_gen, a file without fineTuning trains every operator.
    everything: dict[str, Any] = {"trainable_ops": tuple(range(operators))}
    settings = replace(defaults, **everything | reading.values)
    for message, name, value in reading.misspelt:
        if getattr(settings, name.removeprefix("args.")) != value:
            raise BlobtoolError(message)
        reading.warnings.append(f"{message} With this value, it makes no difference.")
    return settings, reading.warnings
