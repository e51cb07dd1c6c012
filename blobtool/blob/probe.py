"""A self-test for firmware: an input, and the output that the model must give for it."""

import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from blobtool.blob.header import DamagedBlob
from blobtool.blob.records import Found, Record, Type
from blobtool.errors import BlobtoolError
from blobtool.model import dtype_bits, dtype_code, read_model
from blobtool.model.names import dtype_name

if TYPE_CHECKING:
    from blobtool.runtimes.ports import Array

_HEAD = struct.Struct("<b3xf")

# Optimized kernels round differently from the reference ones, by a step or two of an 8-bit output.
_DEFAULT_TOLERANCES = {
    "float32": 0.001, "int8": 3, "uint8": 3, "int16": 256, "int32": 0, "int64": 0, "bool": 0,
}  # fmt: skip


class Sample(NamedTuple):
    """The bytes of one input or output tensor."""

    dtype: str
    data: bytes
    tolerance: float = 0.0

    def array(self) -> "Array":
        import numpy as np

        if self.dtype not in np.sctypeDict or len(self.data) % np.dtype(self.dtype).itemsize:
            raise DamagedBlob("its probe cannot be read")
        return np.frombuffer(self.data, self.dtype)

    def accepts(self, actual: "Array") -> bool:
        """Integers may be off by `tolerance`, and floats by that times max(1, |expected|)."""
        import numpy as np

        expected = self.array().astype(np.float64)
        if actual.size != expected.size:
            return False
        scale = np.maximum(1, np.abs(expected)) if self.dtype == "float32" else 1
        return bool((np.abs(actual.ravel() - expected) <= self.tolerance * scale).all())


@dataclass(frozen=True)
class Probe:
    inputs: tuple[Sample, ...]
    outputs: tuple[Sample, ...]

    def passes(self, model: bytes, runtime: str | None = None) -> bool:
        """Run the test as firmware does. `model` is a whole blob or a plain model."""
        actual = _run(model, [sample.array()[None] for sample in self.inputs], runtime)
        return len(actual) == len(self.outputs) and all(map(Sample.accepts, self.outputs, actual))

    def for_model(self, model: bytes) -> "Probe":
        """The same input and tolerances, with the output that this model gives."""
        parsed = read_model(model)
        if [(t.dtype, t.dense_size) for t in parsed.inputs] != [
            (sample.dtype, len(sample.data)) for sample in self.inputs
        ]:
            raise BlobtoolError(
                "the probe input does not fit the new model. Pack that with a --probe of its own."
            )
        tolerances = {sample.dtype: sample.tolerance for sample in self.outputs}
        return Probe(self.inputs, _expected(model, self.inputs, tolerances))

    def records(self) -> Iterable[Record]:
        for kind, samples in (Type.PROBE_INPUT, self.inputs), (Type.PROBE_OUTPUT, self.outputs):
            for dtype, data, tolerance in samples:
                yield Record(kind, "", _HEAD.pack(dtype_code(dtype), tolerance) + data)


def make_probe(model: bytes, arrays: Sequence["Array"], tolerance: float | None = None) -> Probe:
    """`arrays` holds one sample for each input. Floats for a quantized input are quantized."""
    from blobtool.runtimes.ports import fit_samples
    from blobtool.runtimes.signature import signature_of

    if tolerance is not None and not 0 <= tolerance < 1e30:
        raise BlobtoolError(f"{tolerance} is no tolerance. Give a number that is 0 or more.")
    ports = signature_of(model).inputs
    for port, array in zip(ports, arrays, strict=False):
        if array.size != math.prod(port.shape):
            raise BlobtoolError(
                f"the probe has shape {list(array.shape)}, but the model's input is "
                f"{list(port.shape)}. Give one sample of that shape."
            )
    fitted = fit_samples(ports, [array[None] for array in arrays])
    inputs = tuple(Sample(array.dtype.name, array.tobytes()) for array in fitted)
    chosen = {} if tolerance is None else dict.fromkeys(_DEFAULT_TOLERANCES, tolerance)
    return Probe(inputs, _expected(model, inputs, chosen))


def _expected(
    model: bytes, inputs: Sequence[Sample], tolerances: dict[str, float]
) -> tuple[Sample, ...]:
    import numpy as np

    outputs = []
    for array in _run(model, [sample.array()[None] for sample in inputs], None):
        dtype = array.dtype.name
        if dtype not in _DEFAULT_TOLERANCES:
            raise BlobtoolError(f"firmware cannot compare a {dtype} output. Pack without --probe.")
        if not np.isfinite(array).all():
            raise BlobtoolError("the model answers the probe with NaN or infinity. Check both.")
        tolerance = float(np.float32(tolerances.get(dtype, _DEFAULT_TOLERANCES[dtype])))
        outputs.append(Sample(dtype, array.tobytes(), tolerance))
    return tuple(outputs)


def _run(model: bytes, arrays: list["Array"], runtime: str | None) -> list["Array"]:
    """Prefers TFLite Micro, whose reference kernels do not depend on the host's processor."""
    from blobtool.runtimes import RuntimeFailed, installed, run_model

    if runtime is None and "tflite-micro" in installed():
        try:
            return run_model(model, arrays, "tflite-micro")
        except RuntimeFailed:
            pass
    return run_model(model, arrays, runtime)


def read_probe(data: bytes, records: Sequence[Found]) -> Probe | None:
    def samples(kind: Type) -> tuple[Sample, ...]:
        return tuple(_sample(bytes(r.value.of(data))) for r in records if r.type is kind)

    probe = Probe(samples(Type.PROBE_INPUT), samples(Type.PROBE_OUTPUT))
    return probe if probe.outputs else None


def _sample(value: bytes) -> Sample:
    if len(value) >= _HEAD.size:
        code, tolerance = _HEAD.unpack_from(value)
        if 0 <= tolerance < math.inf and dtype_bits(dtype_name(code)) >= 8:
            return Sample(dtype_name(code), value[_HEAD.size :], tolerance)
    raise DamagedBlob("its probe cannot be read")
