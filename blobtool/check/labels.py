"""The class names that travel with a model, and whether they fit it."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping

from blobtool.blob import Blob
from blobtool.check.findings import Finding, Severity
from blobtool.text import decode_text

_NAME = re.compile(r"label|class|categor", re.IGNORECASE)
_SURE_NAME = re.compile(r"labels|label.?(map|names)|classes|class.?names|categories", re.IGNORECASE)
_PASSES_ON = re.compile(r"quantize|reshape|squeeze|cast", re.IGNORECASE)
_NEAR_MISS = 2
_MAX_FILE_SIZE = 4 << 20
_MOST_FILES = 8


def labels_of(blob: Blob) -> list[list[str]]:
    """Each list of labels among the blob's keys, its attachments and the model's appended zip."""
    return list(_by_name(blob).values())


def check_labels(blob: Blob, old: Blob | None = None) -> Iterator[Finding]:
    """Whether a classifier has as many classes as labels.

    Labels can also name what a detector finds, or an embedding's neighbours. So a mismatch is an
    error only if the outputs are evidently classes: they are probabilities, or their number is
    close to that of the labels, or the `old` version's matched.
    """
    lists = {n: found for n, found in _by_name(blob).items() if _SURE_NAME.search(n)}
    counts = [len(labels) for labels in lists.values() if len(labels) > 1]
    classes = _classes(blob)
    if not counts or not classes or _any_match(counts, classes):
        return
    name = next(name for name, labels in lists.items() if len(labels) == counts[0])
    is_evident = (
        _ends_in_probabilities(blob)
        or (len(classes) == 1 and abs(classes[0] - counts[0]) <= _NEAR_MISS)
        or (old is not None and _any_match(map(len, labels_of(old)), _classes(old)))
    )
    message = f"the model has {classes[0]} classes, and {name} has {counts[0]} labels"
    advice = "Pack it with the labels that it was trained on, as in `--attach labels.txt`"
    severity: Severity = "error" if is_evident else "warning"
    yield Finding(severity, "labels", message, advice, found=classes[0], expected=counts[0])


def check_label_order(old: Blob, new: Blob) -> Iterator[Finding]:
    """An application that knows a class by its number would take it for another."""
    was, now = _by_name(old), _by_name(new)
    pairs = [(was[name], now[name]) for name in was if name in now]
    if len(was) == len(now) == 1:
        pairs = list(zip(was.values(), now.values(), strict=True))
    for before, after in pairs:
        numbers = {label: number for number, label in enumerate(after)}
        for number, label in enumerate(before):
            if label in numbers and after[number : number + 1] != [label]:
                moved = numbers[label]
                message = (
                    f"the labels changed order: {label} was class {number}, and is now {moved}"
                )
                advice = "Train with the old order, and put new classes last"
                yield Finding(
                    "error", "labels-order", message, advice, found=moved, expected=number
                )
                return


def _classes(blob: Blob) -> list[int]:
    """The length of each output, if all are vectors."""
    outputs = blob.graph.outputs if blob.graph else ()
    vectors = [[size for size in output.shape if size > 1] or [1] for output in outputs]
    return [sizes[0] for sizes in vectors] if all(len(sizes) == 1 for sizes in vectors) else []


def _any_match(counts: Iterable[int], classes: list[int]) -> bool:
    """One score decides between two labels."""
    return any(count in classes or (count == 2 and 1 in classes) for count in counts)


def _ends_in_probabilities(blob: Blob) -> bool:
    nodes = blob.graph.operators if blob.graph and len(blob.graph.outputs) == 1 else ()
    last = (node.name for node in reversed(nodes) if not _PASSES_ON.search(node.name))
    return "softmax" in next(last, "").lower()


def _by_name(blob: Blob) -> dict[str, list[str]]:
    named = {**dict(_zipped(blob)), **blob.attachments, **blob.keys}
    found = {name: _as_labels(named[name]) for name in sorted(named) if _NAME.search(name)}
    return {name: labels for name, labels in found.items() if labels}


def _zipped(blob: Blob) -> Iterator[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(blob.data)) as archive:
            for name in list(filter(_NAME.search, archive.namelist()))[:_MOST_FILES]:
                with archive.open(name) as member:
                    yield name, member.read(_MAX_FILE_SIZE)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        return  # Most models have no archive, and one that cannot be read names no classes.


def _as_labels(value: object) -> list[str]:
    if isinstance(value, bytes | memoryview):
        value = decode_text(bytes(value))
    if isinstance(value, str):
        value = _parsed(value.strip())
    if isinstance(value, Mapping):
        value = _in_order(value)
    if isinstance(value, list | tuple):
        return [label for item in value if (label := str(item).strip())]
    return []


def _in_order(table: Mapping[str, object]) -> list[object]:
    """Frameworks write both {"cat": 0} and {"0": "cat"}."""
    numbers = {label: number for label, number in table.items() if isinstance(number, int)}
    if len(numbers) == len(table):
        return [*sorted(numbers, key=numbers.__getitem__)]
    if all(re.fullmatch("[0-9]{1,9}", key) for key in table):
        return [table[key] for key in sorted(table, key=int)]
    lists = [value for value in table.values() if isinstance(value, list)]
    return lists[0] if len(lists) == 1 else list(table)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.split("\n" if "\n" in text else ",")
