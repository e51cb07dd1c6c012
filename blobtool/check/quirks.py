"""What a runtime refuses or misreads although it has the kernels, for the right types."""

from collections import defaultdict
from collections.abc import Container, Iterator

from blobtool.check import onert_micro, tflite_micro
from blobtool.check.calls import Call, Fault, Rule, calls_of
from blobtool.check.findings import Finding, title_of
from blobtool.check.kernels import ANY
from blobtool.check.profile import built_in
from blobtool.check.target import CheckTarget
from blobtool.model import Model, Table

_SPARSE_CROSSENTROPY = 0
_CHANNEL_AXIS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}
_UNARY = {
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "DEQUANTIZE", "QUANTIZE"),
    *("LOGISTIC", "RELU", "RELU6", "SOFTMAX", "TANH"),
}


def check_quirks(
    model: Model, target: CheckTarget, refused: Container[tuple[int, int]]
) -> Iterator[Finding]:
    """One finding for the operators that share a fault. Those that are `refused` have one."""
    if target.runtime is None:
        return
    groups: dict[tuple[str, Fault], list[tuple[int, int]]] = defaultdict(list)
    for call in calls_of(model):
        place = call.operator.subgraph, call.operator.index
        faults = [*_contradictions(call), *_encodings(call, target.runtime, target.name)]
        if place not in refused:
            faults += _kernel_faults(call, target, target.runtime)
        if faults:
            worst = min(faults, key=lambda fault: fault.severity != "error")
            groups[call.name, worst].append(place)
    for (name, fault), places in groups.items():
        message = f"{title_of(name, tuple(places))}: {fault.cause}"
        yield Finding(fault.severity, fault.code, message, fault.advice, name, tuple(places))
    if target.runtime == "onert-micro":
        yield from _old_codes(model)
    if target.runtime == "onert":
        yield from _loss(model)


def _kernel_faults(call: Call, target: CheckTarget, runtime: str) -> Iterator[Fault]:
    rules: dict[str, tuple[Rule, ...]] = {
        "tflite-micro": tflite_micro.RULES,
        "onert-micro": onert_micro.RULES,
    }
    takes_any = (built_in(runtime).kernels or {}).get(call.name, ANY) == ANY
    if takes_any and call.name not in ("EXPAND_DIMS", "RESHAPE", "SHAPE"):
        return  # Custom operators and control flow take what they please.
    for rule in rules.get(runtime, ()):
        for fault in rule(call):
            # A profile that describes this kernel itself may be for a build that has a better one.
            yield fault._replace(severity="warning") if call.name in target.own_kernels else fault


def _encodings(call: Call, runtime: str, target: str) -> Iterator[Fault]:
    is_onert, weights = runtime == "onert", call.inputs.get(1)
    reads_sparse = call.name == "DENSIFY" or (is_onert and call.name == "FULLY_CONNECTED")
    for layout in {tensor.layout for tensor in call.inputs.values()}:
        if layout == "compressed" and runtime == "tflite-micro":
            advice = "Build TFLite Micro with USE_TFLM_COMPRESSION"
            yield Fault("encoding", "its weights are compressed", advice, "warning")
        elif layout == "compressed" or (layout == "sparse" and not reads_sparse):
            cause = f"its weights are {layout}, which {target} cannot read"
            yield Fault("encoding", cause, "Export the model with dense weights")
    is_asymmetric = weights and weights.dtype == "int8" and call.has_zero_points(weights)
    if is_onert and is_asymmetric and call.name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        cause = f"its weights are asymmetric, which {target} cannot read"
        yield Fault("encoding", cause, "Export the model with zero points of 0")


def _contradictions(call: Call) -> Iterator[Fault]:
    """The marks of a tool that edited the graph and got it wrong."""
    shapes = [tensor.shape for tensor in call.inputs.values()]
    advice = "No kernel runs that. Export the model again"
    if call.name in _UNARY and len(shapes) != 1:
        yield Fault("inconsistent", f"it has {len(shapes)} inputs, and takes one", advice)
    axis = _CHANNEL_AXIS.get(call.name)
    if axis is not None and len(shapes) == 3 and len(shapes[1]) > axis and len(shapes[2]) == 1:
        channels, biases = shapes[1][axis], shapes[2][0]
        if biases > 0 and channels != biases:
            cause = f"its weights are for {channels} channels, and its bias for {biases}"
            yield Fault("inconsistent", cause, advice)


def _old_codes(model: Model) -> Iterator[Finding]:
    """onert-micro reads only the newer of an operator's two codes, which old files leave at ADD."""
    codes = [code.scalar(3, "i") for code in Table.root(model.data).tables(1)]
    for operator in model.operators():
        if operator.name != "ADD" and codes[operator.table.scalar(0, "I")] == 0:
            places = ((operator.subgraph, operator.index),)
            message = f"{title_of(operator.name, places)}: onert-micro takes its old code for ADD"
            advice = "Convert the model again with a current converter"
            yield Finding("error", "old-schema", message, advice, operator.name, places)
            return


def _loss(model: Model) -> Iterator[Finding]:
    settings = model.metadata_bytes("CIRCLE_TRAINING")
    if settings and Table.root(settings).scalar(4, "b") == _SPARSE_CROSSENTROPY:
        message = "onert does not load a circle+ whose loss is sparse categorical crossentropy"
        yield Finding("error", "loss", message, "Choose another with `blobtool train-config`")
