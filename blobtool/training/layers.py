"""Which operators have weights, and what each runtime makes of a choice of them."""

from collections.abc import Collection, Iterable
from itertools import groupby

from blobtool.model import Model, Operator, Tensor, structural
from blobtool.training.indexed import MICRO_WEIGHTS

_MICRO_BACKWARD = MICRO_WEIGHTS | {"MAX_POOL_2D", "RESHAPE", "SOFTMAX", "STRIDED_SLICE"}


def layers(model: Model) -> dict[int, list[Tensor]]:
    """By index, the operators that have weights, with those weights."""
    graph, fixed = model.subgraphs[0], structural(model)
    found = {}
    for operator in graph.operators:
        inputs = (graph.tensors[index] for index in dict.fromkeys(operator.inputs) if index >= 0)
        if weights := [t for t in inputs if t.data.size and t.place not in fixed]:
            found[operator.index] = weights
    return found


def weights_of(model: Model, operators: Iterable[int]) -> list[Tensor]:
    weights = layers(model)
    return list(dict.fromkeys(tensor for index in operators for tensor in weights.get(index, ())))


def as_ranges(indices: Iterable[int]) -> str:
    """As --train takes them: 1-5,7."""
    runs = groupby(enumerate(sorted(set(indices))), lambda pair: pair[1] - pair[0])
    ends = ([index for _, index in run] for _, run in runs)
    return ",".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in ends) or "none"


def choice_warnings(model: Model, chosen: Collection[int]) -> list[str]:
    """What keeps this choice from training anything."""
    weights, count = layers(model), len(model.subgraphs[0].operators)
    if not chosen:
        return []
    if not weights.keys() & set(chosen):
        if not weights:
            return ["the model has no weights, so nothing will train."]
        return [
            f"the chosen operators ({_names(_operators(model, chosen))}) have no weights, so "
            f"nothing will train. The last that has some is {max(weights)}: "
            f"try --train last{count - max(weights)}."
        ]
    types = {tensor.dtype for tensor in weights_of(model, chosen)} - {"float32"}
    if types:
        return [
            f"onert and onert-micro train only float32, and the chosen operators have "
            f"{' and '.join(sorted(types))} weights. Use the float model."
        ]
    return []


def reading_warnings(model: Model, chosen: Collection[int] | None) -> list[str]:
    """Where onert-micro, given only the circle+, would train other weights than onert."""
    weights = layers(model)
    if chosen is None:
        return ["there is no list of operators: onert trains none, and onert-micro trains all."]
    if not chosen:
        return [
            "onert reads the empty list as none, but onert-micro reads past its end. "
            "Do not train this file with onert-micro."
        ]
    first = next(iter(chosen))
    extra = [index for index in weights if index >= first and index not in chosen]
    missed = [index for index in weights if index < first and index in chosen]
    rule = f"onert-micro reads the list as every operator from {first} on"
    found = []
    if extra:
        found.append(
            f"{rule}, so it also trains {as_ranges(extra)}, which onert leaves frozen. "
            "Give it a --micro-config file."
        )
    if missed:
        found.append(f"{rule}, so it leaves {as_ranges(missed)} frozen. Sort the list.")
    return found


def session_warnings(model: Model, chosen: Collection[int]) -> list[str]:
    count = len(model.subgraphs[0].operators)
    if set(chosen) == set(range(min(chosen, default=count), count)):
        return []
    return [
        "onert trains this list, but its train_get_traininfo fails unless a list is the last N "
        "operators, and so does its Python train.session. `blobtool train` needs neither."
    ]


def backward_warnings(model: Model, chosen: Collection[int]) -> list[str]:
    operators = model.subgraphs[0].operators
    passed = operators[min(chosen, default=len(operators)) :]
    lacking = [operator for operator in passed if operator.name not in _MICRO_BACKWARD]
    if not lacking:
        return []
    after = lacking[-1].index + 1
    advice = "Train it with onert."
    if weights_of(model, range(after, len(operators))):
        advice = f"For onert-micro, choose last{len(operators) - after}."
    return [f"onert-micro cannot train through {_names(lacking)}. {advice}"]


def _operators(model: Model, indices: Collection[int]) -> list[Operator]:
    return [operator for operator in model.subgraphs[0].operators if operator.index in indices]


def _names(operators: Iterable[Operator]) -> str:
    return ", ".join(dict.fromkeys(operator.name for operator in operators))
