"""Which fields of a model's tables are offsets, and how wide the others are.

Packing depends on this knowledge, and must give the same bytes in every release. So it is written
out here instead of being taken from an installed schema, and it is part of the blob format.

A table is a sequence of fields, by slot. `b`, `i` and `q` are scalars of 1, 4 and 8 bytes, and `-`
is a retired scalar. `B`, `H`, `I` and `Q` are vectors of 1, 2, 4 and 8-byte scalars, and `S` is a
string. `?` is unknown, like every slot past the end.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

Field: TypeAlias = "str | ChildTable | VectorOfTables | Union"
Fields: TypeAlias = Sequence[Field]

SCALAR_SIZES = {"b": 1, "-": 1, "i": 4, "q": 8}
ELEMENT_SIZES = {"B": 1, "S": 1, "H": 2, "I": 4, "Q": 8}


class ChildTable(NamedTuple):
    fields: Fields


class VectorOfTables(NamedTuple):
    fields: Fields


class Union(NamedTuple):
    """A table whose kind is the byte in the slot before it."""

    kinds: Mapping[int, Fields]


def _by_tag(words: str) -> dict[int, Fields]:
    return {tag: word.strip(".") for tag, word in enumerate(words.split(), start=1)}


# One word per table of options, from tag 1 on. A dot is a table without fields.
OPTIONS = _by_tag("""
    biibiib biiibii iII b biiiib ibb bb bbbbbB i ib bb b iiii biibb --bb i I iib i b b . ii . .
    . b bb b I bbb iiiiib . . i . bb . . b . . . . . . . . biibb b . . . . b . b iiib ii . i . .
    ii . . . . biibbb bbbb biibbb . . bb i . b . i b . . . . . . ii . . . . ii ii i . . . . . .
    bbb bb i . . biiibiii ibb . . . SS . . qq I b . . . . . . . . . .
""") | {247: ".", 248: "SS", 249: "i", 250: "i", 251: "bbb", 252: "ii", 253: "ib", 254: "ib"}
OPTIONS_2 = _by_tag("""
    q Q QQQ QQQQBqqQqqQqqQqqI SbSiIB Qi bQQQqbi ii Q QQQ q QQQQI QQQQQi qbi ii QQQqQb Q . b i
    SiBbi . I
""")

_INDEX_VECTOR = Union({1: "I", 2: "H", 3: "B"})
SPARSITY = ChildTable(
    ["I", "I", VectorOfTables(["b", "i", "b", _INDEX_VECTOR, "b", _INDEX_VECTOR])]
)
_OPERATOR: Fields = [*"iIIb", Union(OPTIONS), *"BbBIqqb", Union(OPTIONS_2), "i"]
_SIGNATURE: Fields = [VectorOfTables("Si"), VectorOfTables("Si"), *"SSi"]


def _model(details: Union, tensor_end: str, subgraph_end: str, model_end: Fields) -> Fields:
    quantization = ChildTable([*"IIIQb", details, "i"])
    tensor: Fields = [
        *"IbiS",
        quantization,
        "b",
        SPARSITY,
        *"Ib",
        VectorOfTables("Ibb"),
        tensor_end,
    ]
    subgraph: Fields = [
        VectorOfTables(tensor),
        *"II",
        VectorOfTables(_OPERATOR),
        "S",
        *subgraph_end,
    ]
    start: Fields = [
        "i",
        VectorOfTables("bSii"),
        VectorOfTables(subgraph),
        "S",
        VectorOfTables("Bqq"),
        "I",
        VectorOfTables("Si"),
    ]
    return [*start, VectorOfTables(_SIGNATURE), *model_end]


MODELS = {
    "tflite": _model(
        Union({1: "B", 2: "iiiI"}), "i", "i", [VectorOfTables("S"), VectorOfTables("iiqqS")]
    ),
    "circle": _model(Union({1: "B", 2: "i", 3: "iii"}), "b", "bi", []),
}
