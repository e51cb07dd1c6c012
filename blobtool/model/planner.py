"""Lays a model's activations out in an arena, as TFLite Micro's greedy planner does.

Every tensor without data is a block, which lives from the step that makes it to the last step that
reads it. A kernel's scratch memory is a block that lives for one step. No operator writes over its
input. The blocks are placed from the largest down, each at the lowest offset that is free for as
long as it lives. Blocks for which the model names an offset, as Vela's models do, go there first.
"""

import math
import struct
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from blobtool.model.flatbuffer import round_up
from blobtool.model.names import dtype_bits
from blobtool.model.parts import Model, Operator, Place, Tensor

ALIGNMENT = 16
OFFLINE_PLAN = "OfflineMemoryAllocation"

_NEVER = -1
_SUBGRAPH_OPTIONS = {"IF": 2, "WHILE": 2, "CALL_ONCE": 1}
"""How many of an operator's first options name a subgraph that it calls."""
_REDUCTIONS = {"MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL"}
_DEEPEST_CALL = 32
_MOST_STEPS = 1_000_000
_MOST_OVERLAPS = 1_000_000


class Block(NamedTuple):
    size: int
    first: int
    last: int
    offset: int | None = None
    """Where the model's own plan puts it."""


def planned_size(blocks: list[Block]) -> int:
    """The bytes that the blocks take once they are placed."""
    neighbours = _overlapping(blocks)
    if neighbours is None:
        return most_alive(blocks)
    offsets = {n: block.offset for n, block in enumerate(blocks) if block.offset is not None}
    # Of two blocks of one size, the runtime places the later first.
    for number in sorted(range(len(blocks)), key=lambda n: (blocks[n].size, n), reverse=True):
        if number not in offsets:
            taken = sorted((offsets[n], blocks[n].size) for n in neighbours[number] if n in offsets)
            offsets[number] = _first_gap(taken, blocks[number].size)
    return max((offset + blocks[number].size for number, offset in offsets.items()), default=0)


def most_alive(blocks: list[Block]) -> int:
    """The most bytes that live at once, which no plan can undercut."""
    free = [block for block in blocks if block.offset is None]
    changes = [(b.first, b.size) for b in free] + [(b.last + 1, -b.size) for b in free]
    return max(accumulate(size for _, size in sorted(changes)), default=0)


def _overlapping(blocks: list[Block]) -> list[list[int]] | None:
    """For each block, those that live at the same time. None if there are too many to plan."""
    neighbours: list[list[int]] = [[] for _ in blocks]
    alive: list[int] = []
    count = 0
    for number in sorted(range(len(blocks)), key=lambda n: blocks[n].first):
        alive = [other for other in alive if blocks[other].last >= blocks[number].first]
        if (count := count + len(alive)) > _MOST_OVERLAPS:
            return None
        for other in alive:
            neighbours[other].append(number)
        neighbours[number] += alive
        alive.append(number)
    return neighbours


def _first_gap(taken: list[tuple[int, int]], size: int) -> int:
    offset = 0
    for start, length in taken:
        if start - offset >= size:
            break
        offset = max(offset, start + length)
    return offset


def blocks_of(model: Model, stock_build: bool = True) -> list[Block]:
    """Without `stock_build`, the scratch that another build can do without is left out."""
    timeline = _Timeline(model)
    blocks = []
    for tensor, offset in zip(model.tensors(), _offline_offsets(model), strict=True):
        is_state = tensor.is_variable and offset is None  # Those lie among the runtime's records.
        if not tensor.data.size and not is_state and (size := tensor.dense_size):
            first, last = (t.get(tensor.place, _NEVER) for t in (timeline.first, timeline.last))
            blocks.append(Block(round_up(size, ALIGNMENT), first, last, offset))
    for operator, step in timeline.steps.items():
        sizes = [*_scratch(model, operator)]
        if stock_build:
            sizes += _avoidable_scratch(model, operator)
        blocks += (Block(round_up(size, ALIGNMENT), step, step) for size in sizes)
    return blocks


class _Timeline:
    """The step of each operator, and the first and last step of each tensor."""

    def __init__(self, model: Model) -> None:
        self.first: dict[Place, int] = {}
        self.last: dict[Place, int] = {}
        self.steps: dict[Operator, int] = {}
        self._model, self._now, self._work = model, 0, 0
        self._walk(0, 0)

    def _walk(self, number: int, depth: int) -> None:
        graph = self._model.subgraphs[number]
        self._mark_alive(number, graph.inputs, made=True)
        for operator in graph.operators:
            self._now += 1
            self.steps[operator] = self._now
            self._mark_alive(number, operator.outputs, made=True)
            for callee in self._callees(operator):
                if depth < _DEEPEST_CALL and self._work < _MOST_STEPS:
                    self._now += 1
                    self._walk(callee, depth + 1)
            self._mark_alive(number, operator.inputs + operator.outputs)
        self._mark_alive(number, graph.outputs, made=True)

    def _mark_alive(self, graph: int, indices: tuple[int, ...], made: bool = False) -> None:
        self._work += 1 + len(indices)
        for index in indices:
            self.last[graph, index] = self._now
            if made:
                self.first.setdefault((graph, index), self._now)

    def _callees(self, operator: Operator) -> list[int]:
        count = _SUBGRAPH_OPTIONS.get(operator.name, 0)
        options = operator.options if count else None
        named = [options.scalar(slot, "i") for slot in range(count)] if options else []
        return [number for number in named if 0 < number < len(self._model.subgraphs)]


def _elements(tensor: Tensor) -> int:
    return math.prod(map(abs, tensor.shape))


def _offline_offsets(model: Model) -> list[int | None]:
    """The metadata holds a version, a subgraph, the number of tensors, and an offset for each."""
    count = sum(len(graph.tensors) for graph in model.subgraphs)
    plan = model.metadata_bytes(OFFLINE_PLAN) or b""
    if len(plan) < 12 + 4 * count or struct.unpack_from("<I", plan, 8) != (count,):
        return [None] * count
    return [None if at < 0 else at for at in struct.unpack_from(f"<{count}i", plan, 12)]


def _scratch(model: Model, operator: Operator) -> Iterator[int]:
    name, inputs, output = operator.name, *operands(model, operator)
    if output is None or 0 not in inputs:
        return
    if name in _REDUCTIONS and 1 in inputs:
        if name in ("MEAN", "SUM") and output.dtype in ("int8", "int16"):
            yield 4 * _elements(output)
        yield from (4 * len(inputs[0].shape), 4 * _elements(inputs[1]))
    elif name == "TRANSPOSE_CONV" and output.dtype == "int16":
        yield 8 * _elements(output)
    elif name == "MIRROR_PAD":
        yield from [4 * len(inputs[0].shape)] * 2
    elif name == "ADD_N":
        yield 4 * len(inputs)
    elif name == "UNIDIRECTIONAL_SEQUENCE_LSTM" and 19 in inputs:
        yield from [inputs[19].dense_size] * 4  # Input 19 is the cell state.
    elif name == "SVDF" and 1 in inputs:
        yield 4 * math.prod(map(abs, inputs[0].shape[:1] + inputs[1].shape[:1]))
        if output.dtype == "int8":
            yield 4 * _elements(output)
    elif name == "SignalRfft" and output.shape:
        yield max(output.shape[-1] - 2, 0) * dtype_bits(output.dtype) // 8  # The FFT's length.
    elif name == "TFLite_Detection_PostProcess" and 1 in inputs and len(inputs[1].shape) == 3:
        _, boxes, classes = map(abs, inputs[1].shape)
        yield from _detection_scratch(boxes, classes, _elements(output) // 4)


def _detection_scratch(boxes: int, classes: int, detections: int) -> Iterator[int]:
    words_per_box = [4, classes, 1, 1, detections, detections, 1, detections]
    words_per_box += [max(classes - 1, detections), min(boxes, detections)]
    return iter((boxes, *(4 * boxes * count for count in words_per_box)))


def _avoidable_scratch(model: Model, operator: Operator) -> Iterator[int]:
    """CMSIS-NN needs less of this, and a firmware can give decompression its own memory."""
    name, inputs, output = operator.name, *operands(model, operator)
    for tensor in inputs.values():
        if tensor.layout == "compressed":
            yield tensor.dense_size
        elif tensor.dtype == "int4" and name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            yield _elements(tensor)
    if name == "TRANSPOSE_CONV" and output and output.dtype == "int8":
        yield 4 * _elements(output)


def operands(model: Model, operator: Operator) -> tuple[dict[int, Tensor], Tensor | None]:
    """An operator's inputs by position, without the omitted ones, and its first output."""
    tensors = model.subgraphs[operator.subgraph].tensors
    inputs = {position: tensors[i] for position, i in enumerate(operator.inputs) if i >= 0}
    return inputs, next((tensors[i] for i in operator.outputs if i >= 0), None)
