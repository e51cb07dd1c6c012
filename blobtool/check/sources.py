"""The operators that a firmware registers, read from its KernelsToBuild.lst or its C++."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from blobtool.check.kernels import ANY, Signature
from blobtool.check.target import SCHEMA_OPERATORS, ProfileError, Target, loose

_LITERAL_OR_COMMENT = re.compile(
    r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)'|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL
)
_DIRECTIVE = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|else|endif)\b\s*(.*)")
_KERNEL = re.compile(r"\bREGISTER_KERNEL\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)")
_CALL = re.compile(r"(?:\.|->)\s*Add(\w+)\s*\(\s*([^;()]{0,200})")
_CAPACITY = re.compile(r"\bMicroMutableOpResolver\s*<\s*(\w+)\s*>")
_TYPED = re.compile(r"Register_\w+?_(INT8|INT16)")
_ALL = re.compile(r"\bAllOpsResolver\b")
_MAX_NESTING = 100

Registration = tuple[str, tuple[Signature, ...]]


def runtime_of_source(text: str) -> str | None:
    """The runtime whose operators this text registers, if it is such a text."""
    if _KERNEL.search(text):
        return "onert-micro"
    return "tflite-micro" if _CALL.search(text) or _ALL.search(text) else None


def read_source(text: str, name: str, runtime: Target) -> Target:
    """`runtime`, narrowed to the operators that the text registers."""
    read = _kernel_list if runtime.name == "onert-micro" else _resolver_calls
    kernels: dict[str, tuple[Signature, ...]] = {}
    certain, conditions = set(), {}
    blocks = list(_live_blocks(text, name))
    for code, condition in blocks:
        for operator, signatures in read(code, runtime):
            kernels[operator] = tuple(dict.fromkeys(kernels.get(operator, ()) + signatures))
            if condition:
                conditions[operator] = f"{name} registers it only under `{condition}`"
            else:
                certain.add(operator)
    if not kernels:
        raise ProfileError(
            f"{name} registers no operator outside its comments. Give the file that has "
            "the `resolver.AddConv2D()` calls or the REGISTER_KERNEL lines."
        )
    _check_capacity("".join(code for code, _ in blocks), len(certain), name)
    doubtful = {operator: why for operator, why in conditions.items() if operator not in certain}
    return replace(runtime, name=name, kernels=kernels, doubtful=doubtful)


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


def _kernel_list(code: str, runtime: Target) -> Iterator[Registration]:
    code = re.sub(r"(?m)^[ \t]*#.*", "", code)
    for operator, custom in _KERNEL.findall(code):
        name = custom if operator == "CUSTOM" else operator
        yield name, (runtime.kernels or {}).get(name, ANY)


def _resolver_calls(code: str, runtime: Target) -> Iterator[Registration]:
    stock = runtime.kernels or {}
    if _ALL.search(code):
        yield from stock.items()
    for method, argument in _CALL.findall(code):
        if method == "Custom":
            if literal := re.match(r'"([^"]*)"', argument):
                yield literal[1], ANY
        elif method == "Builtin":
            if constant := re.search(r"BuiltinOperator_(\w+)", argument):
                yield constant[1], stock.get(constant[1], ANY)
        elif name := _operators_by_method(frozenset(stock)).get(loose(f"Add{method}")):
            yield name, _narrowed(stock.get(name, ANY), argument)


@cache
def _operators_by_method(stock: frozenset[str]) -> dict[str, str]:
    return {loose(resolver_method(name)): name for name in SCHEMA_OPERATORS | stock}


def _narrowed(signatures: tuple[Signature, ...], argument: str) -> tuple[Signature, ...]:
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


def _live_blocks(text: str, name: str) -> Iterator[tuple[str, str]]:
    """Code without comments and `#if 0`, in parts, each with its undecided condition."""
    text = _LITERAL_OR_COMMENT.sub(_blank_comment, text.replace("\\\n", " "))
    guard = re.match(r"\s*(#\s*ifndef\s+(\w+)[ \t]*\n)\s*#\s*define\s+\2\b", text)
    if guard:
        text = text.replace(guard[1], "#if 1\n", 1)
    branches: list[_Branch] = []
    blocks: dict[str, list[str]] = {}
    for line in text.split("\n"):
        if directive := _DIRECTIVE.match(line):
            _follow(branches, directive[1], directive[2].strip())
            if len(branches) > _MAX_NESTING:
                raise ProfileError(f"{name} nests #if over {_MAX_NESTING} deep. Is it source code?")
        elif not any(branch.value is False for branch in branches):
            undecided = [branch.words for branch in branches if branch.value is None]
            blocks.setdefault(undecided[-1] if undecided else "", []).append(line)
    return (("\n".join(lines), condition) for condition, lines in blocks.items())


def _blank_comment(found: re.Match[str]) -> str:
    if found[0][0] == "/":
        return " " + "\n" * found[0].count("\n")
    return found[0].replace("(", " ")  # A call that is quoted in a message is no call.


class _Branch:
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


def _follow(branches: list[_Branch], word: str, condition: str) -> None:
    if word.startswith("if"):
        branches.append(_Branch())
    if not branches:
        return
    if word == "endif":
        branches.pop()
    elif word == "else":
        branches[-1].enter(f"#else of {branches[-1].words}", True)
    else:
        known = {"0": False, "false": False, "1": True, "true": True}
        branches[-1].enter(f"#{word} {condition}", known.get(condition.strip("() ")))
