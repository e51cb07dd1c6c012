"""What a runtime refuses or misreads although it has the kernels."""

from collections import defaultdict
from collections.abc import Iterator

from blobtool.check.findings import Finding, Places, title_of
from blobtool.check.target import Target
from blobtool.model import Model, Operator, Table

_SPARSE_CROSSENTROPY = 0
_CHANNEL_AXIS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}
_UNARY = {
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "DEQUANTIZE", "QUANTIZE"),
    *("LOGISTIC", "RELU", "RELU6", "SOFTMAX", "TANH"),
}


def check_quirks(model: Model, target: Target) -> Iterator[Finding]:
    if target.runtime is not None:
        yield from _weights(model, target)
        yield from _contradictions(model)
    if target.runtime == "onert-micro":
        yield from _old_codes(model)
    if target.runtime == "onert":
        yield from _loss(model)


def _weights(model: Model, target: Target) -> Iterator[Finding]:
    groups: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for operator in model.operators():
        if trait := _unreadable_trait(model, operator, target.runtime == "onert"):
            groups[operator.name, trait].append((operator.subgraph, operator.index))
    for (name, trait), places in groups.items():
        yield _unreadable(name, tuple(places), trait, target)


def _unreadable_trait(model: Model, operator: Operator, is_onert: bool) -> str | None:
    inputs = [model.tensor(operator.subgraph, index) for index in operator.inputs if index >= 0]
    reads_sparse = operator.name == "DENSIFY" or (is_onert and operator.name == "FULLY_CONNECTED")
    for tensor in inputs:
        if tensor.layout == "compressed" or (tensor.layout == "sparse" and not reads_sparse):
            return tensor.layout
    if is_onert and operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D") and len(inputs) > 1:
        grid = inputs[1].quantization
        if inputs[1].dtype == "int8" and grid and any(grid.zero_points(model.data)):
            return "asymmetric"
    return None


def _unreadable(name: str, places: Places, trait: str, target: Target) -> Finding:
    message = f"{title_of(name, places)}: its weights are {trait}"
    if trait == "compressed" and target.runtime == "tflite-micro":
        advice = "Build TFLite Micro with USE_TFLM_COMPRESSION"
        return Finding("warning", "encoding", message, advice, name, places)
    advice = (
        f"Export the model with {'zero points of 0' if trait == 'asymmetric' else 'dense weights'}"
    )
    message += f", which {target.name} cannot read"
    return Finding("error", "encoding", message, advice, name, places)


def _contradictions(model: Model) -> Iterator[Finding]:
    """The marks of a tool that edited the graph and got it wrong. The first is enough."""
    for operator in model.operators():
        if cause := _contradiction(model, operator):
            places = ((operator.subgraph, operator.index),)
            message = f"{title_of(operator.name, places)}: {cause}"
            advice = "No kernel runs that. Export the model again"
            yield Finding("error", "inconsistent", message, advice, operator.name, places)
            return


def _contradiction(model: Model, operator: Operator) -> str | None:
    shapes = [model.tensor(operator.subgraph, i).shape for i in operator.inputs if i >= 0]
    if operator.name in _UNARY and len(shapes) != 1:
        return f"it has {len(shapes)} inputs, and takes one"
    axis = _CHANNEL_AXIS.get(operator.name)
    if axis is not None and len(shapes) == 3 and len(shapes[1]) > axis and len(shapes[2]) == 1:
        channels, biases = shapes[1][axis], shapes[2][0]
        if biases > 0 and channels != biases:
            return f"its weights are for {channels} channels, and its bias for {biases}"
    return None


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
