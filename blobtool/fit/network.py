"""A model in floating point, to learn how its outputs depend on each weight.

It runs the operators that `operators.py` has, and skips the others. An operator behind a skipped
one runs only if the caller supplies what that one would have given. Going backwards, a tensor that
a skipped operator reads counts as an output of the model.

It only steers the search. Whatever `fit` reports about quality comes from a real runtime.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from blobtool.evaluation.samples import graph_of
from blobtool.evaluation.tasks import SQUASHES, last_operator
from blobtool.fit.operators import KERNELS, Backward, activate, fused_activation
from blobtool.fit.values import TensorValues
from blobtool.model import Model, Operator
from blobtool.runtimes.ports import Array

LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_MOST_FLOATS = 1 << 27

Tensors = Mapping[int, Array]
"""By index in the main graph. The first axis counts the samples."""


class NotFollowed(Exception):
    """Nothing of this model can be computed."""


@dataclass
class ForwardPass:
    values: dict[int, Array]
    sums: dict[int, Array] = field(default_factory=dict)
    """By operator, its output before the fused activation."""
    tape: list[tuple[Operator, Array | None, Backward]] = field(default_factory=list)


class Network:
    def __init__(self, model: Model) -> None:
        """Raises NotFollowed."""
        self.model, self._graph = model, model.subgraphs[0]
        self._described = graph_of(model.data)
        self.floats = sum(math.prod(self.shape(t.index)) for t in self._graph.tensors)
        """Weights and activations: what one sample's gradients take."""
        if self.floats > _MOST_FLOATS or not self._graph.inputs:
            raise NotFollowed("a model of this size")
        self._constants = dict(self._read_constants())
        known = {op.index for op in self._graph.operators if self._can_compute(op)}
        self._computed = [op for op in self._graph.operators if op.index in known]
        self._fixed = {op.outputs[0] for op, _, _ in self.forward({}).tape}
        self.skipped = [op for op in self._graph.operators if op.index not in known]
        self.scores = dict(map(self._logits_of, self._graph.outputs))
        """The tensors that hold the answers, and whether a softmax follows each."""

    def shape(self, index: int) -> tuple[int, ...]:
        return tuple(max(extent, 1) for extent in self._graph.tensors[index].shape)

    @property
    def layers(self) -> list[Operator]:
        return [operator for operator in self._computed if operator.name in LAYERS]

    @property
    def work(self) -> int:
        """Roughly the multiplications for one sample. Moving a value counts as many."""
        products = 0
        for operator in self.layers:
            weights, output = self.shape(operator.inputs[1]), self.shape(operator.outputs[0])
            slowness = 30 if operator.name == "DEPTHWISE_CONV_2D" else 1
            products += slowness * math.prod(weights) * math.prod(output[:-1])
        return products + 50 * self.floats

    @property
    def missing(self) -> set[int]:
        """The tensors that skipped operators make and the others read."""
        read = {index for operator in self._computed for index in operator.inputs}
        return read & {index for operator in self.skipped for index in operator.outputs}

    def _read_constants(self) -> Iterator[tuple[int, Array]]:
        for tensor in self._graph.tensors:
            if tensor.data.size and (values := TensorValues.read(self.model.data, tensor)):
                yield tensor.index, values.reals().astype(np.float32)[None]

    def _can_compute(self, operator: Operator) -> bool:
        """Tried on zeros, since a kernel may lack some of its operator's shapes and options."""
        if operator.name not in KERNELS or operator.is_custom:
            return False
        run = ForwardPass(dict(self._constants))
        try:
            for index in operator.inputs:
                if index >= 0 and not self._graph.tensors[index].data.size:
                    run.values[index] = np.zeros((2, *self.shape(index)), np.float32)
            self._compute(operator, run)
            self.backward(run, {operator.outputs[0]: run.values[operator.outputs[0]]})
        except (ValueError, LookupError, ArithmeticError):
            return False
        return True

    def _logits_of(self, index: int) -> tuple[int, bool]:
        """A saturated output hides how near the next sample is to another answer."""
        operator = last_operator(self._described, self._graph.tensors[index])
        if operator and operator.name in SQUASHES and operator.inputs:
            return operator.inputs[0].index, operator.name == "SOFTMAX"
        return index, False

    def forward(self, given: Tensors, until: int | None = None) -> ForwardPass:
        """Run the operators whose inputs are known: all, or those up to and including one."""
        run = ForwardPass({**self._constants, **given})
        for operator in self._computed:
            is_ready = all(index < 0 or index in run.values for index in operator.inputs)
            if is_ready and (until is None or operator.index <= until):
                self._compute(operator, run)
        return run

    def _compute(self, operator: Operator, run: ForwardPass) -> None:
        shape = self.shape(operator.outputs[0])
        given = [run.values[index] for index in operator.inputs if index >= 0]
        y, backward = KERNELS[operator.name](operator, given, shape)
        y, slope = y.reshape(max(map(len, given)), *shape), None
        run.sums[operator.index] = y
        if name := fused_activation(operator):
            y, slope = activate(name, y)
        run.values[operator.outputs[0]] = y
        run.tape.append((operator, slope, backward))

    def ends(self, run: ForwardPass) -> dict[int, bool]:
        """Where this run stopped, in the form of `scores`: at the answers, or at an obstacle."""
        read = {index for operator, _, _ in run.tape for index in operator.inputs}
        made = [operator.outputs[0] for operator, _, _ in run.tape]
        last = (index for index in made if index not in read or index in self._graph.outputs)
        return dict(self._logits_of(index) for index in last if index not in self._fixed)

    def backward(self, run: ForwardPass, seeds: Tensors) -> dict[int, Array]:
        """From gradients of some tensors to those of the inputs and constants, by sample."""
        found = dict(seeds)
        for operator, slope, backward in reversed(run.tape):
            if (g := found.pop(operator.outputs[0], None)) is not None:
                parts = backward(g if slope is None else g * slope)
                for index, part in zip(operator.inputs, parts, strict=False):
                    if index >= 0:
                        found[index] = found[index] + part if index in found else part
        return found
