"""A self-test for firmware: an input, and the output that the model must give for it.

The output comes from TFLite Micro if possible. Another runtime may round differently, which is the
one way in which a blob's hash depends on more than its model and options.
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from blobtool.blob.header import DamagedBlob
from blobtool.blob.records import Record, RecordType, StoredRecord
from blobtool.errors import BlobtoolError
from blobtool.model import dtype_bits, dtype_code, model_format
from blobtool.model.names import dtype_name

if TYPE_CHECKING:
    from blobtool.runtimes.ports import Array, Port

Warn = Callable[[str], None]

_HEAD = struct.Struct("<b3xf")

# Optimized kernels round differently from the reference ones, by a step or two of an 8-bit output.
_DEFAULT_TOLERANCES = {
    "float32": 0.001, "int8": 3, "uint8": 3, "int16": 256, "int32": 0, "int64": 0, "bool": 0,
}  # fmt: skip

_UNSURE = "Choose an input that the model is unsure about."


def _ignore(message: str) -> None:
    pass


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
        actual = _run(model, [sample.array()[None] for sample in self.inputs], runtime, _ignore)
        return len(actual) == len(self.outputs) and all(map(Sample.accepts, self.outputs, actual))

    def for_model(self, model: bytes, warn: Warn = _ignore) -> "Probe":
        """The same input and tolerances, with the output that this model gives."""
        from blobtool.runtimes.signature import signature_of

        signature = signature_of(model)
        was = [(sample.dtype, sample.array().size) for sample in self.inputs]
        now = [(port.dtype, math.prod(port.shape)) for port in signature.inputs]
        if was != now:
            old, new = (" and ".join(f"{n:,} {t} values" for t, n in each) for each in (was, now))
            raise BlobtoolError(
                f"the old model took {old} and the new one takes {new}, so the probe input does "
                "not fit it. If the firmware expects that, pack it with a --probe of its own."
            )
        tolerances = {sample.dtype: sample.tolerance for sample in self.outputs}
        outputs = _expected_outputs(model, self.inputs, tolerances, warn)
        if weakness := _proves_nothing(outputs, signature.outputs) or _proves_little(
            outputs, signature.outputs
        ):
            warn(weakness)
        return Probe(self.inputs, outputs)

    def records(self) -> Iterable[Record]:
        for kind, samples in (
            (RecordType.PROBE_INPUT, self.inputs),
            (RecordType.PROBE_OUTPUT, self.outputs),
        ):
            for dtype, data, tolerance in samples:
                yield Record(kind, "", _HEAD.pack(dtype_code(dtype), tolerance) + data)


def make_probe(
    model: bytes, arrays: Sequence["Array"], tolerance: float | None = None, warn: Warn = _ignore
) -> Probe:
    """`arrays` holds one sample for each input. Floats for a quantized input are quantized.

    A probe that even a dead model would pass is refused.
    """
    from blobtool.runtimes.ports import fit_samples
    from blobtool.runtimes.signature import signature_of

    if tolerance is not None and not 0 <= tolerance < 1e30:
        raise BlobtoolError(f"{tolerance} is no tolerance. Give a number that is 0 or more.")
    signature = signature_of(model)
    ports = signature.inputs
    for port, array in zip(ports, arrays, strict=False):
        if array.size != math.prod(port.shape):
            raise BlobtoolError(
                f"the probe has shape {list(array.shape)}, but the model's input is "
                f"{list(port.shape)}. Give one sample of that shape."
            )
    fitted = fit_samples(ports, [array[None] for array in arrays])
    inputs = tuple(Sample(array.dtype.name, array.tobytes()) for array in fitted)
    chosen = {} if tolerance is None else dict.fromkeys(_DEFAULT_TOLERANCES, tolerance)
    outputs = _expected_outputs(model, inputs, chosen, warn)
    if cause := _proves_nothing(outputs, signature.outputs):
        raise BlobtoolError(cause)
    if weakness := _proves_little(outputs, signature.outputs):
        warn(weakness)
    if any(map(_is_mostly_clipped, ports, arrays)):
        warn("most of the probe saturates the model's input. Scale it as the training data was.")
    warn("the probe's sample is readable in the blob and its updates. Use none that is private.")
    return Probe(inputs, outputs)


def _proves_nothing(outputs: Sequence[Sample], ports: Sequence["Port"]) -> str | None:
    import numpy as np

    zeros = (np.full(s.array().size, p.zero_point) for s, p in zip(outputs, ports, strict=True))
    if all(map(Sample.accepts, outputs, zeros)):
        return (
            "the probe's output is saturated: it is within the tolerance of zero, so a model that "
            "computes nothing would pass. Choose another input, or a smaller --tolerance."
        )
    return None


def _proves_little(outputs: Sequence[Sample], ports: Sequence["Port"]) -> str | None:
    if all(map(_is_saturated, outputs, ports)):
        return (
            f"the probe's output is saturated, so any model that picks its class passes. {_UNSURE}"
        )
    return None


def _is_saturated(output: Sample, port: "Port") -> bool:
    """Whether every value is at an end of its range, which for a probability is 0 to 1."""
    import numpy as np

    values = output.array().astype(np.float64)
    if output.dtype == "float32":
        ends = [0, 1]
    elif port.scale:
        ends = [np.iinfo(output.dtype).min, port.zero_point, np.iinfo(output.dtype).max]
    else:
        return False
    return bool(np.any([abs(values - end) <= output.tolerance for end in ends], axis=0).all())


def _is_mostly_clipped(port: "Port", array: "Array") -> bool:
    if array.dtype.kind != "f" or not port.scale or not array.size:
        return False
    lost = abs(port.real(port.fitted(array[None])).ravel() - array.ravel()) > port.scale
    return bool(lost.mean() > 0.5)


def _expected_outputs(
    model: bytes, inputs: Sequence[Sample], tolerances: dict[str, float], warn: Warn
) -> tuple[Sample, ...]:
    import numpy as np

    outputs = []
    for array in _run(model, [sample.array()[None] for sample in inputs], None, warn):
        dtype = array.dtype.name
        if dtype not in _DEFAULT_TOLERANCES:
            raise BlobtoolError(f"firmware cannot compare a {dtype} output. Pack without --probe.")
        if not np.isfinite(array).all():
            raise BlobtoolError("the model answers the probe with NaN or infinity. Check both.")
        tolerance = float(np.float32(tolerances.get(dtype, _DEFAULT_TOLERANCES[dtype])))
        outputs.append(Sample(dtype, array.tobytes(), tolerance))
    return tuple(outputs)


def _run(model: bytes, arrays: list["Array"], runtime: str | None, warn: Warn) -> list["Array"]:
    """Prefers TFLite Micro, whose reference kernels do not depend on the host's processor."""
    from blobtool.runtimes import Runner, RuntimeFailed, installed, run_model

    refusal = None
    if runtime is None and model_format(model) and "tflite-micro" in installed():
        try:
            return run_model(model, arrays, "tflite-micro")
        except RuntimeFailed as failure:
            refusal = failure
    with Runner(runtime) as runner:
        outputs = runner.run(model, arrays)
    if refusal:
        source = f"the probe's answer comes from {runner.used}"
        warn(f"TFLite Micro could not run the model, and {source}. {refusal}")
    return outputs


def read_probe(data: bytes, records: Sequence[StoredRecord]) -> Probe | None:
    def samples(kind: RecordType) -> tuple[Sample, ...]:
        return tuple(_sample(bytes(r.value.of(data))) for r in records if r.type is kind)

    probe = Probe(samples(RecordType.PROBE_INPUT), samples(RecordType.PROBE_OUTPUT))
    return probe if probe.outputs else None


def _sample(value: bytes) -> Sample:
    if len(value) >= _HEAD.size:
        code, tolerance = _HEAD.unpack_from(value)
        if 0 <= tolerance < math.inf and dtype_bits(dtype_name(code)) >= 8:
            return Sample(dtype_name(code), value[_HEAD.size :], tolerance)
    raise DamagedBlob("its probe cannot be read")
