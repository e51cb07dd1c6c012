"""Decides which of a model's tensors change their layout, and how."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from blobtool.errors import BlobtoolError
from blobtool.layouts.tags import KINDS
from blobtool.model import Model, Operator, Tensor, dtype_bits
from blobtool.model.flatbuffer import Bytes
from blobtool.model.parts import Place

_KIND_OF = {kind.operator: name for name, kind in KINDS.items()}
_UNPACKERS = ("DEQUANTIZE", "DENSIFY")


@dataclass(frozen=True)
class Reordering:
    extents: tuple[int, ...]
    """g, o, i, h and w."""
    element_size: int
    native: str
    tag: str

    def apply(self, data: Bytes) -> bytes:
        return self._reorder(data, self.native, self.tag)

    def undo(self, data: Bytes) -> bytes:
        return self._reorder(data, self.tag, self.native)

    def _reorder(self, data: Bytes, source: str, target: str) -> bytes:
        from blobtool.layouts.reorder import reorder  # Importing numpy would slow every `pack`.

        extents = dict(zip("goihw", self.extents, strict=True))
        return reorder(data, extents, self.element_size, source, target)


def native_layouts(model: Model) -> dict[Place, str]:
    """The tag that each operator's weights have in the model."""
    return {weights.place: KINDS[kind].native for kind, _, weights in _kernels(model)}


def plan_layouts(
    model: Model, choices: Mapping[str, str], stored: frozenset[Place]
) -> dict[Place, Reordering]:
    """A reordering for each of the `stored` tensors whose layout is not the chosen one."""
    plans: dict[Place, Reordering | None] = {}
    for kind, operator, weights in _kernels(model):
        if weights.place not in stored:
            continue
        tag = choices.get(kind, KINDS[kind].native)
        plan = None if tag == KINDS[kind].native else _plan(model, kind, operator, weights, tag)
        if plans.setdefault(weights.place, plan) != plan:
            raise _refusal(weights, tag, "operators that want different layouts share it")
    return {place: plan for place, plan in plans.items() if plan}


def _kernels(model: Model) -> Iterator[tuple[str, Operator, Tensor]]:
    """Each operator's weights, looked for behind the operator that unpacks them, if any."""
    for graph in model.subgraphs:
        sources: dict[int, int] = {}
        for operator in graph.operators:
            inputs, outputs = operator.inputs, operator.outputs
            if operator.name in _UNPACKERS and inputs and outputs:
                sources[outputs[0]] = sources.get(inputs[0], inputs[0])
            if operator.name in _KIND_OF and len(inputs) > 1 and min(inputs[:2]) >= 0:
                weights = graph.tensors[sources.get(inputs[1], inputs[1])]
                yield _KIND_OF[operator.name], operator, weights


def _plan(model: Model, kind: str, operator: Operator, weights: Tensor, tag: str) -> Reordering:
    bits = dtype_bits(weights.dtype)
    if weights.layout or bits < 8:
        raise _refusal(weights, tag, f"it is {weights.layout or weights.dtype}")
    if len(weights.shape) != (2 if kind == "fc" else 4) or min(weights.shape) < 1:
        raise _refusal(weights, tag, f"its shape is {list(weights.shape)}")
    if weights.data.size not in (0, weights.dense_size):
        raise _refusal(weights, tag, "it has more data than its shape calls for")
    source = model.tensor(operator.subgraph, operator.inputs[0]).shape
    extents = _extents(kind, weights.shape, source[-1] if source else 0)
    return Reordering(extents, bits // 8, KINDS[kind].native, tag)


def _extents(kind: str, shape: tuple[int, ...], channels: int) -> tuple[int, ...]:
    if kind == "fc":
        return 1, *shape, 1, 1
    outputs, height, width, inputs = shape
    if kind == "depthwise":
        outputs, inputs = inputs, outputs
    groups = 1 if kind == "transpose-conv" else channels // inputs
    if groups < 1 or outputs % groups:
        groups = outputs if kind == "depthwise" else 1
    return groups, outputs // groups, inputs, height, width


def _refusal(weights: Tensor, tag: str, cause: str) -> BlobtoolError:
    return BlobtoolError(
        f"tensor {weights.index} ({weights.name}) cannot be reordered to {tag}: {cause}. "
        "Leave its kind of operator out of --layout."
    )
