"""Finds the weights of a model that Vela compiled for an Ethos-U.

Such a model has one or more programs. Each is a list of commands and a block of constants, with no
table of what is where. So the commands are followed as the NPU would follow them: most set a
register, and at each convolution the registers point at its weight streams and at its records of
biases and scales. Where they point into RAM, the transfer that filled it leads back to flash.

Nothing here is trusted to be right. A wrong position only makes a patch larger.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from blobtool.blob import Blob
from blobtool.formats import ETHOS_U_OPERATORS
from blobtool.model import Span, Tensor

_CONVOLUTION, _DEPTHWISE, _TRANSFER = 0x002, 0x003, 0x010
_INPUT_DEPTH, _OUTPUT_DEPTH, _KERNEL_WIDTH, _KERNEL_HEIGHT = 0x104, 0x113, 0x120, 0x121
_OUTPUT_WIDTH, _OUTPUT_ZERO = 0x111, 0x118
_WEIGHT_REGION, _RECORD_REGION, _WEIGHT_FORMAT = 0x128, 0x129, 0x12E
_FROM_REGION, _TO_REGION = 0x130, 0x131
_HAS_PAYLOAD = _INPUT = 0x4000
_WEIGHTS, _RECORDS, _FROM, _TO, _LENGTH = 0x4020, 0x4022, 0x4030, 0x4031, 0x4032
_SECOND, _THIRD, _FOURTH = 0x4090, 0x4092, 0x4094
"""Addresses for further cores or decoders. The register after an address holds its length."""
_U85 = 2
_REMEMBERED_TRANSFERS = 64


class Program(NamedTuple):
    commands: Tensor
    constants: Tensor


class Operation(NamedTuple):
    """One convolution command. Each core or decoder has its own span."""

    channels: int
    weights: tuple[Span, ...]
    records: tuple[Span, ...]
    is_fast: bool
    """The weights are in the U85's fast format, which is not a compressed stream."""


class Kernel(NamedTuple):
    is_depthwise: bool
    height: int
    width: int
    depth: int


class NpuLayer(NamedTuple):
    """Vela cuts a layer into operations by its output channels."""

    program: Program
    kernel: Kernel
    operations: list[Operation]

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(operation.channels for operation in self.operations), *self.kernel[1:]


def programs(blob: Blob) -> list[Program]:
    if blob.graph:
        nodes = [node for node in blob.graph.operators if node.name in ETHOS_U_OPERATORS]
        return list(dict.fromkeys(Program(*n.inputs[:2]) for n in nodes if len(n.inputs) > 1))
    # A weights-only blob lists its tensors in order of first use, and programs can share constants.
    used = [t for t in blob.table if blob.operator_of.get(t.place) in ETHOS_U_OPERATORS]
    found: list[Program] = []
    for tensor in used:
        if blob.data.startswith(b"COP", tensor.data.offset):
            found.append(Program(tensor, found[-1].constants if found else tensor))
        elif found:
            found[-1] = Program(found[-1].commands, tensor)
    return found


def npu_layers(blob: Blob) -> list[NpuLayer]:
    """In running order. Constants that are used again count where they are first used."""
    layers: list[NpuLayer] = []
    seen: set[tuple[Span, ...]] = {()}
    last = None
    for program in programs(blob):
        payload = program.commands.data.of(blob.data)
        for kernel, setting, operation in _follow(payload, program.constants.data):
            if operation.weights + operation.records in seen:
                continue
            seen.add(operation.weights + operation.records)
            if last != (last := (program, kernel, setting)):
                layers.append(NpuLayer(program, kernel, []))
            layers[-1].operations.append(operation)
    return layers


def _follow(payload: memoryview, constants: Span) -> Iterator[tuple[Kernel, list[int], Operation]]:
    """The list has registers that are the same for all of a layer's operations."""
    words = struct.unpack_from(f"<{len(payload) // 4}I", payload)
    start, is_u85 = _unwrap(bytes(payload[:4]), words)
    npu = _Npu(constants)
    commands = iter(words[start:])
    for word in commands:
        code = word & (_HAS_PAYLOAD | 0x3FF)
        npu.registers[code] = next(commands, 0) if code & _HAS_PAYLOAD else word >> 16
        if code == _TRANSFER:
            npu.transfer()
        elif code in (_CONVOLUTION, _DEPTHWISE):
            shared = _OUTPUT_WIDTH, _OUTPUT_ZERO, _INPUT if code == _CONVOLUTION else _OUTPUT_ZERO
            setting = [npu.registers[each] for each in shared]
            yield npu.kernel(code == _DEPTHWISE), setting, npu.operation(is_u85)


def _unwrap(magic: bytes, words: tuple[int, ...]) -> tuple[int, bool]:
    """The word at which the commands start in what the driver is given, and whether for a U85."""
    if magic == b"COP2" and len(words) > 11:
        return 7 + words[6] // 4, words[10] >> 28 == _U85
    if magic == b"COP1":
        at, product = 1, 0
        while at + 2 < len(words) and words[at] & 255 != 2:
            if words[at] & 255 == 1:
                product = words[at + 1] >> 28
                at += 2
            at += 1
        return at + 1, product == _U85
    return len(words), False


class _Npu:
    def __init__(self, constants: Span) -> None:
        self.registers: dict[int, int] = defaultdict(int)
        self._constants = constants
        self._transfers: list[tuple[int, Span, Span | None]] = []

    def transfer(self) -> None:
        registers = self.registers
        source = self._in_flash(registers[_FROM_REGION], registers[_FROM], registers[_LENGTH])
        target = Span(registers[_TO], registers[_LENGTH])
        self._transfers.insert(0, (registers[_TO_REGION], target, source))
        del self._transfers[_REMEMBERED_TRANSFERS:]

    def kernel(self, is_depthwise: bool) -> Kernel:
        codes = _KERNEL_HEIGHT, _KERNEL_WIDTH, _INPUT_DEPTH
        height, width, depth = (self.registers[code] + 1 for code in codes)
        return Kernel(is_depthwise, height, width, 1 if is_depthwise else depth)

    def operation(self, is_u85: bool) -> Operation:
        registers = self.registers
        weights = (_WEIGHTS, _SECOND, _THIRD, _FOURTH) if is_u85 else (_WEIGHTS, _SECOND)
        records = (_RECORDS,) if is_u85 else (_RECORDS, _THIRD)
        return Operation(
            registers[_OUTPUT_DEPTH] + 1,
            self._spans(registers[_WEIGHT_REGION], weights),
            self._spans(registers[_RECORD_REGION], records),
            is_fast=is_u85 and bool(registers[_WEIGHT_FORMAT] & 1),
        )

    def _spans(self, region: int, codes: tuple[int, ...]) -> tuple[Span, ...]:
        spans = (self._in_flash(region, self.registers[c], self.registers[c + 1]) for c in codes)
        return tuple(span for span in spans if span and span.size)

    def _in_flash(self, region: int, address: int, size: int) -> Span | None:
        if region == 0:
            is_inside = address + size <= self._constants.size
            return Span(self._constants.offset + address, size) if is_inside else None
        for to_region, target, source in self._transfers:
            if to_region == region and target.offset <= address <= target.end - size:
                return source and Span(source.offset + address - target.offset, size)
        return None
