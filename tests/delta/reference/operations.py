"""The body: a run of operations."""

from tests.delta.reference import records, weights
from tests.delta.reference.fields import FieldReader
from tests.delta.reference.header import read_header
from tests.delta.reference.notation import MASK, Memory, require
from tests.delta.reference.symbols import RangeDecoder, Symbols, odds
from tests.delta.reference.tensor import Tensor, TensorOdds

OPERATIONS = (
    *("literal", "word", "copy", "tensor"),
    *("jump to second", "jump to third", "jump in base", "jump in result"),
)
LITERAL, WORD, COPY, TENSOR, TO_SECOND, TO_THIRD, IN_BASE, IN_RESULT = range(8)
PLAIN, WEIGHT_STREAM, RECORDS = range(3)


def decode(base, patch, used=None):
    """The result, unhashed, or `Refused`. The set `used` gains the modes that the patch is in."""
    use = (set() if used is None else used).add
    header = read_header(patch)
    base = base if header.base_hash else b""
    require(len(base) == header.base_size, "the base has another size")
    use(f"{'delta' if base else 'full image'} for {'one slot' if header.window else 'two slots'}")
    use("no options" if header.options is None else "options")
    coder, memory = RangeDecoder(header.body), Memory(base, header.result_size, header.window)
    decoder = Decoder(Symbols(coder, use), memory, header.codec)
    while memory.made < header.result_size:
        decoder.operate()
    coder.finish()
    return bytes(memory.result)


def _first_odds(previous):
    table = odds(8)
    if previous >= TO_SECOND:
        table[1], table[2], table[5] = [1, 15], [3584, 2], [160, 2]
    else:
        table[1], table[2] = [1024, 1], [2048, 1]
        table[5] = [4032, 4] if previous == COPY else [160, 2]
    return table


class Decoder:
    def __init__(self, symbols, memory, codec=1):
        self.symbols, self.memory, self.codec = symbols, memory, codec
        self.kind, self.next_kind, self.learned = PLAIN, [odds(4) for _ in range(3)], None
        self.sources, self.base_source, self.previous = [0, 0, 0], 0, LITERAL
        self.next_op = [_first_odds(previous) for previous in range(8)]
        self.nibbles = [odds(16) for _ in range(32)]
        self.fields, self.tensor_odds = FieldReader(symbols), TensorOdds()

    @property
    def source_address(self):
        return self.memory.made + self.sources[0] & MASK

    def operate(self):
        code = self.symbols.tree(self.next_op[self.previous], 3)
        self.symbols.use(OPERATIONS[code])
        if code >= TO_SECOND:
            self._jump(code)
        else:
            (self._literal, self._word, self._copy, self._tensor)[code]()
        self.previous = code

    def _change_kind(self, kind):
        if (kind == PLAIN) != (self.kind == PLAIN):
            self.nibbles = [odds(16) for _ in range(32)]
            self.learned = {WEIGHT_STREAM: weights.Learned(), RECORDS: records.Learned()}
        self.kind = kind

    def _literal(self):
        self._change_kind(PLAIN)
        last = self.memory.result[-1] if self.memory.made else 0
        is_text = 0x20 <= last < 0x80
        context = 8 + (last >> 4) if is_text else self.memory.made % 4 + (4 if last else 0)
        high = self.symbols.tree(self.nibbles[context], 4)
        self.memory.write(16 * high + self.symbols.tree(self.nibbles[16 + high], 4), 1)

    def _word(self):
        self.memory.write(self.memory.word(self.source_address) + self.symbols.number("WORD"), 4)

    def _copy(self):
        size = self.symbols.number("JUMP_LENGTH" if self.previous >= TO_SECOND else "LENGTH")
        require(size, "a copy is empty")
        if 0 < len(self.memory.base) + self.memory.made - self.source_address < size:
            self.symbols.use("overlapping copy")
        self.memory.copy(self.source_address, size)

    def _tensor(self):
        kind = self.symbols.tree(self.next_kind[self.kind], 2) if self.codec == 2 else PLAIN
        require(kind <= RECORDS, "an operation is of an unknown kind")
        self._change_kind(kind)
        if kind == PLAIN:
            self._plain_tensor()
        elif kind == WEIGHT_STREAM:
            end = weights.decode(self.symbols, self.memory, self.learned[kind], self.source_address)
            self.sources[0] = end - self.memory.made
        else:
            records.decode(self.symbols, self.memory, self.learned[kind], self.sources[0])

    def _plain_tensor(self):
        fields = self.fields.read()
        Tensor(fields, self.symbols, self.tensor_odds, self.memory, self.source_address).decode()
        if fields.cells or fields.rank:
            self.nibbles = [odds(16) for _ in range(32)]

    def _jump(self, code):
        require(self.previous < TO_SECOND, "a jump follows a jump")
        if code == IN_BASE:
            source = self.base_source = self.base_source + self.symbols.number("BASE") & MASK
        elif code == IN_RESULT:
            source = len(self.memory.base) - self.symbols.number("DISTANCE")
        else:
            source = self.sources.pop(1 if code == TO_SECOND else 2)
        self.sources = [source, *self.sources[:2]]
