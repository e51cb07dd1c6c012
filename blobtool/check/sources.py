"""The operators that a firmware registers, read from its KernelsToBuild.lst or its C++.

The C++ is searched, not compiled. It gives the resolver's `Add` calls with their types and
versions, `AllOpsResolver`, and the count in `MicroResourceVariables::Create`. Comments and `#if 0`
are skipped, and includes are not followed. Calls under any other `#if` earn a warning.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from blobtool.check.kernels import ANY, KernelTypes
from blobtool.check.target import SCHEMA_OPERATORS, CheckTarget, ProfileError, loose

_LITERAL_OR_COMMENT = re.compile(
    r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)'|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL
)
_DIRECTIVE = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|else|endif)\b\s*(.*)")
_KERNEL = re.compile(r"\bREGISTER_KERNEL\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)")
_CALL = re.compile(r"(?:\.|->)\s*Add(\w+)\s*\(\s*((?:[^;()]|\([^;()]{0,80}\)){0,300})")
_VERSIONS = re.compile(r",\s*(\d{1,3})\s*(?:,\s*(\d{1,3})\s*)?$")
_CONSTANT = re.compile(
    r"""(?:#\s*define\s+(\w+)[ \t]+|\b(\w+)\s*(?:\[\s*\d*\s*\]\s*)?[={]\s*)("[^"\n]*"|\d{1,9}\b)"""
)
_VARIABLES = re.compile(
    r"\bMicroResourceVariables\s*::\s*Create\s*\((?:[^;(),]|\([^;()]{0,80}\)){0,200},\s*([\w:]+)\s*\)"
)
_INTERPRETER = re.compile(r"MicroInterpreter\b\s*(?:\w+\s*|>\s*)?[({]")
_CAPACITY = re.compile(r"\bMicroMutableOpResolver\s*<\s*(\w+)\s*>")
_TYPED = re.compile(r"Register_\w+?_(INT8|INT16)")
_ALL = re.compile(r"\bAllOpsResolver\b")
_MAX_NESTING = 100


class RegisteredKernel(NamedTuple):
    operator: str
    signatures: tuple[KernelTypes, ...]
    versions: range | None = None
    is_named: bool = True
    """If not, `operator` is the expression that gives the name."""


Conditions = tuple[str, ...]
"""The `#if`s around some code that depend on the build, from the outermost."""


def runtime_of_source(text: str) -> str | None:
    """The runtime whose operators this text registers, if it is such a text."""
    if _KERNEL.search(text):
        return "onert-micro"
    return "tflite-micro" if _CALL.search(text) or _ALL.search(text) else None


def read_source(text: str, name: str, runtime: CheckTarget) -> CheckTarget:
    """`runtime`, narrowed to the operators that the text registers."""
    blocks = _live_blocks(text, name)
    code = "\n".join(blocks.values())
    constants = _constants(code)
    found: list[tuple[RegisteredKernel, Conditions]] = []
    for conditions, block in blocks.items():
        if runtime.name == "onert-micro":
            found += ((entry, conditions) for entry in _kernel_list(block, runtime))
        else:
            found += ((entry, conditions) for entry in _resolver_calls(block, runtime, constants))
    if not found:
        raise ProfileError(
            f"{name} registers no operator outside its comments. Give the file that has "
            "the `resolver.AddConv2D()` calls or the REGISTER_KERNEL lines."
        )
    doubts = _doubts(found)
    _check_capacity(code, len({entry.operator for entry, _ in found} - doubts.keys()), name)
    kernels: dict[str, tuple[KernelTypes, ...]] = {}
    versions: dict[str, frozenset[int]] = {}
    for operator, signatures, stated, _ in (entry for entry, _ in found if entry.is_named):
        kernels[operator] = tuple(dict.fromkeys(kernels.get(operator, ()) + signatures))
        if stated:
            versions[operator] = versions.get(operator, frozenset()).union(stated)
    return replace(
        runtime,
        name=name,
        kernels=kernels,
        doubtful={key: f"{name} registers it only under `{why}`" for key, why in doubts.items()},
        unnamed_custom=next((entry.operator for entry, _ in found if not entry.is_named), None),
        versions=versions,
        resource_variables=_resource_variables(code, constants),
    )


def _doubts(found: list[tuple[RegisteredKernel, Conditions]]) -> dict[str, str]:
    """The operators that a build may lack, each with the condition that decides it.

    A condition around all of them does not count: without it, this file would not be in use.
    """
    shared = sum(1 for _ in takewhile(_all_alike, zip(*(c for _, c in found), strict=False)))
    conditions_of: dict[str, dict[Conditions, None]] = {}
    for entry, conditions in found:
        conditions_of.setdefault(entry.operator, {})[conditions[shared:]] = None

    def is_certain(where: dict[Conditions, None]) -> bool:
        return any(not c or (len(c) == 1 and (f"#else of {c[0]}",) in where) for c in where)

    return {
        name: next(iter(where))[-1]
        for name, where in conditions_of.items()
        if not is_certain(where)
    }


def _all_alike(conditions: tuple[str, ...]) -> bool:
    return len(set(conditions)) == 1


def _constants(code: str) -> dict[str, str]:
    """The names that the code gives one string or number, with that literal."""
    values: dict[str, set[str]] = {}
    for macro, variable, literal in _CONSTANT.findall(code):
        values.setdefault(macro or variable, set()).add(literal)
    return {name: literals.pop() for name, literals in values.items() if len(literals) == 1}


def _resolved(expression: str, constants: dict[str, str]) -> str:
    return constants.get(expression.strip().rpartition("::")[2], expression.strip())


def _resource_variables(code: str, constants: dict[str, str]) -> int | None:
    """How many the code makes. None if that is done elsewhere, or cannot be read."""
    if "MicroResourceVariables" not in code:
        return 0 if _INTERPRETER.search(code) else None
    counts = [_resolved(count, constants) for count in _VARIABLES.findall(code)]
    are_numbers = all(re.fullmatch("[0-9]{1,9}", count) for count in counts)
    return max(map(int, counts), default=None) if are_numbers else None


def resolver_method(operator: str) -> str:
    """The call that registers an operator in TFLite Micro."""
    special = {
        "BATCH_MATMUL": "BatchMatMul",
        "CUMSUM": "CumSum",
        "PADV2": "PadV2",
        "TFLM_DECODE": "Decode",
        "TFLite_Detection_PostProcess": "DetectionPostprocess",
        "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
        "ethos-u": "EthosU",
    }
    plain = operator.title().replace("_", "") if operator.isupper() else operator
    return "Add" + special.get(operator, plain.removeprefix("Signal"))


def _kernel_list(code: str, runtime: CheckTarget) -> Iterator[RegisteredKernel]:
    code = re.sub(r"(?m)^[ \t]*#.*", "", code)
    for operator, custom in _KERNEL.findall(code):
        name = custom if operator == "CUSTOM" else operator
        yield RegisteredKernel(name, (runtime.kernels or {}).get(name, ANY))


def _resolver_calls(
    code: str, runtime: CheckTarget, constants: dict[str, str]
) -> Iterator[RegisteredKernel]:
    stock = runtime.kernels or {}
    if _ALL.search(code):
        yield from (RegisteredKernel(*kernel) for kernel in stock.items())
    for method, arguments in _CALL.findall(code):
        if method == "Custom":
            expression = _resolved(arguments.partition(",")[0], constants)
            if literal := re.match(r'"([^"]*)"', arguments) or re.match(r'"(.*)"$', expression):
                yield RegisteredKernel(literal[1], ANY, _stated_versions(arguments))
            else:
                yield RegisteredKernel(" ".join(expression.split()), ANY, is_named=False)
        elif method == "Builtin":
            if constant := re.search(r"BuiltinOperator_(\w+)", arguments):
                signatures = stock.get(constant[1], ANY)
                yield RegisteredKernel(constant[1], signatures, _stated_versions(arguments))
        elif name := _operators_by_method(frozenset(stock)).get(loose(f"Add{method}")):
            yield RegisteredKernel(name, _narrowed(stock.get(name, ANY), arguments))


def _stated_versions(arguments: str) -> range | None:
    """Resolvers that mind versions take the lowest and the highest after the kernel."""
    found = _VERSIONS.search(arguments)
    return range(int(found[1]), int(found[2] or found[1]) + 1) if found else None


@cache
def _operators_by_method(stock: frozenset[str]) -> dict[str, str]:
    return {loose(resolver_method(name)): name for name in SCHEMA_OPERATORS | stock}


def _narrowed(signatures: tuple[KernelTypes, ...], argument: str) -> tuple[KernelTypes, ...]:
    """`AddConv2D(Register_CONV_2D_INT8())` links the kernel for one type."""
    if not (typed := _TYPED.search(argument)):
        return signatures
    return tuple(s for s in signatures if s.input == typed[1].lower()) or signatures


def _check_capacity(code: str, registered: int, name: str) -> None:
    sizes = set(_CAPACITY.findall(code))
    if len(sizes) == 1 and re.fullmatch(r"\d{1,9}", size := sizes.pop()):
        room = int(size) * len(_CAPACITY.findall(code))
        if room < registered and not _ALL.search(code):
            raise ProfileError(
                f"{name} adds {registered} operators to a MicroMutableOpResolver<{size}>, which "
                f"drops the rest at run time. Make it MicroMutableOpResolver<{registered}>."
            )


def _live_blocks(text: str, name: str) -> dict[Conditions, str]:
    """Code without comments and `#if 0`, by the conditions that it stands under."""
    text = _LITERAL_OR_COMMENT.sub(_blank_comment, text.replace("\\\n", " "))
    guard = re.match(r"\s*(#\s*ifndef\s+(\w+)[ \t]*\n)\s*#\s*define\s+\2\b", text)
    if guard:
        text = text.replace(guard[1], "#if 1\n", 1)
    branches: list[_IfBranch] = []
    blocks: dict[Conditions, list[str]] = {}
    for line in text.split("\n"):
        if directive := _DIRECTIVE.match(line):
            _follow_directive(branches, directive[1], directive[2].strip())
            if len(branches) > _MAX_NESTING:
                raise ProfileError(f"{name} nests #if over {_MAX_NESTING} deep. Is it source code?")
        elif not any(branch.value is False for branch in branches):
            undecided = tuple(branch.words for branch in branches if branch.value is None)
            blocks.setdefault(undecided, []).append(line)
    return {conditions: "\n".join(lines) for conditions, lines in blocks.items()}


def _blank_comment(found: re.Match[str]) -> str:
    if found[0][0] == "/":
        return " " + "\n" * found[0].count("\n")
    return found[0].replace("(", " ")  # A call that is quoted in a message is no call.


class _IfBranch:
    """The present arm of an `#if`. A value of None depends on the build."""

    def __init__(self) -> None:
        self.words = ""
        self.value: bool | None = False
        self._taken: bool | None = False

    def enter(self, words: str, value: bool | None) -> None:
        self.words = words
        if self._taken or value is False:
            self.value = False
        else:
            self.value = value if self._taken is False else None
            self._taken = value


def _follow_directive(branches: list[_IfBranch], word: str, condition: str) -> None:
    if word.startswith("if"):
        branches.append(_IfBranch())
    if not branches:
        return
    if word == "endif":
        branches.pop()
    elif word == "else":
        branches[-1].enter(f"#else of {branches[-1].words}", True)
    else:
        known = {"0": False, "false": False, "1": True, "true": True}
        branches[-1].enter(f"#{word} {condition}", known.get(condition.strip("() ")))
