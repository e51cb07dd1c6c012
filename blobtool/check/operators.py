"""Whether a target has a kernel for each operator, at the operator's types."""

from collections import defaultdict
from collections.abc import Iterator

from blobtool.check.findings import Finding, Places, title_of
from blobtool.check.kernels import KernelTypes, signature_of
from blobtool.check.profile import built_in
from blobtool.check.sources import resolver_method
from blobtool.check.target import BUILT_IN, SCHEMA_OPERATORS, CheckTarget
from blobtool.model import Model, Operator

_FLEX = "Flex"


def check_operators(model: Model, target: CheckTarget) -> Iterator[Finding]:
    """One finding for all the operators that fail in the same way."""
    if target.kernels is None:
        return
    groups: dict[tuple[str, KernelTypes | None], list[tuple[int, int]]] = defaultdict(list)
    for graph in model.subgraphs:
        for operator in graph.operators:
            wanted = signature_of(operator, graph) if target.kernels.get(operator.name) else None
            groups[operator.name, wanted].append((operator.subgraph, operator.index))
    for (name, wanted), found in groups.items():
        places = tuple(found)
        if wanted is None and target.unnamed_custom and _may_be_registered(name, target):
            message = (
                f"{title_of(name, places)}: {target.name} registers a custom operator under a "
                f"name that cannot be read, `{target.unnamed_custom}`"
            )
            advice = "Make sure that it is this one"
            yield Finding("warning", "conditional", message, advice, name, places)
        elif wanted is None:
            word = "working " if name in target.kernels else ""
            message = f"{title_of(name, places)}: {target.name} has no {word}kernel for it"
            yield Finding("error", "operator", message, _how_to_add(name, target), name, places)
        elif not any(kernel.takes(wanted) for kernel in target.kernels[name]):
            yield _wrong_types(name, places, wanted, target.kernels[name], target.name)
    yield from _conditions(model, target)
    yield from _versions(model, target)


def _may_be_registered(name: str, target: CheckTarget) -> bool:
    is_custom = name not in SCHEMA_OPERATORS and not name.startswith(_FLEX)
    return is_custom and name not in (target.kernels or {})


def _conditions(model: Model, target: CheckTarget) -> Iterator[Finding]:
    """One warning for each `#if` that the model depends on."""
    groups: dict[str, list[Operator]] = defaultdict(list)
    for operator in model.operators():
        if operator.name in target.doubtful:
            groups[target.doubtful[operator.name]].append(operator)
    for why, operators in groups.items():
        names = list(dict.fromkeys(operator.name for operator in operators))
        places = tuple((operator.subgraph, operator.index) for operator in operators)
        message = f"{title_of(', '.join(names), places)}: {why}"
        advice = "Make sure that this holds in the build"
        yield Finding("warning", "conditional", message, advice, names[0], places)


def _versions(model: Model, target: CheckTarget) -> Iterator[Finding]:
    groups: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
    for operator in model.operators():
        if operator.version not in target.versions.get(operator.name, (operator.version,)):
            groups[operator.name, operator.version].append((operator.subgraph, operator.index))
    for (name, version), found in groups.items():
        places, taken = tuple(found), target.versions[name]
        span = f"version {min(taken)}" if len(taken) == 1 else f"{min(taken)} to {max(taken)}"
        message = f"{title_of(name, places)}: it has version {version}; {target.name} takes {span}"
        advice = "Update the firmware's runtime, or convert the model with a converter of its age"
        yield Finding("error", "version", message, advice, name, places, None, version, max(taken))


def _how_to_add(name: str, target: CheckTarget) -> str:
    if target.runtime and (built_in(target.runtime).kernels or {}).get(name):
        if target.runtime == "tflite-micro":
            return f"Add `resolver.{resolver_method(name)}()` to the firmware"
        if target.runtime == "onert-micro":
            return f"Enable `REGISTER_KERNEL({name}, ...)` in KernelsToBuild.lst"
        return "Build the runtime with this kernel"
    if name.startswith(_FLEX):
        return (
            "It is a TensorFlow operator (Flex, SELECT_TF_OPS), which neither TFLite Micro nor "
            "onert has. Convert the model again with built-in operators only (TFLITE_BUILTINS)"
        )
    if name == "DENSIFY":
        return "Convert the model again without sparsity"
    if name == "ethos-u":
        return "Use the model as it was before Vela compiled it"
    if name not in SCHEMA_OPERATORS:
        return "Add this custom operator to the firmware, and to the profile under [kernels]"
    return f"Replace it in the model{_other_runtimes_hint(name, None)}"


def _wrong_types(
    name: str, places: Places, wanted: KernelTypes, kernels: tuple[KernelTypes, ...], target: str
) -> Finding:
    title = title_of(name, places)
    if any(kernel.takes_types_of(wanted) for kernel in kernels):
        other = "per-tensor" if wanted.scales == "per-channel" else "per-channel"
        message = f"{title}: its weights are quantized {wanted.scales}; {target} takes {other}"
        advice = f"Convert the model again with {other} weights"
        if (name, wanted.weights) == ("FULLY_CONNECTED", None) and other == "per-tensor":
            advice += (
                " (TensorFlow: _experimental_disable_per_channel_quantization_for_dense_layers)"
            )
        return Finding("error", "per-channel", message, advice, name, places)
    types = KernelTypes(wanted.input, wanted.weights, wanted.output)
    near = [kernel for kernel in kernels if kernel.output and kernel.input == wanted.input]
    message = f"{title}: it is {types}; {target} has only {', '.join(map(str, near or kernels))}"
    return Finding(
        "error", "type", message, _how_to_convert(name, wanted), name, places, found=str(types)
    )


def _how_to_convert(name: str, wanted: KernelTypes) -> str:
    if name == "QUANTIZE" and {wanted.input, wanted.output} == {"int8", "uint8"}:
        return "Convert the model again with int8 inputs and outputs, which drops this operator"
    if wanted.input == "int64" or wanted.output == "int64":
        return "Convert the model again with int32 in place of int64"
    if "float16" in (wanted.input, wanted.weights):
        return "Convert the model again without float16 quantization"
    if wanted.input == "float32" and wanted.weights:
        return "Convert the model again, all in float32 or all in int8"
    return f"Convert the model to one of those types{_other_runtimes_hint(name, wanted)}"


def _other_runtimes_hint(name: str, wanted: KernelTypes | None) -> str:
    def has(runtime: str) -> bool:
        kernels = (built_in(runtime).kernels or {}).get(name, ())
        return any(wanted is None or kernel.takes(wanted) for kernel in kernels)

    runtimes = " or ".join(filter(has, BUILT_IN))
    return f", or run it on {runtimes}" if runtimes else ""
