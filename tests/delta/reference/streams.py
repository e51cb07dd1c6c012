"""The NPU's weight streams: reading them, and writing them."""

from dataclasses import dataclass, field

from tests.delta.reference.notation import MASK, bits, require

NO_RUNS, END, FIXED_WIDTH = 6, 7, 7


@dataclass
class Lane:
    count: int
    width: int
    numbers: list = field(default_factory=list)
    completed: int = 0
    finished: int = 0
    """How many remainders have appeared."""
    quotient: int = 0
    """As much of the present one as has appeared."""


class Stream:
    """Holds the latest slice's header, and its lanes."""

    offset, palette, entry_width = 0, (), 2

    def header(self, take):
        """False at the stream's end. `take` gives a field of so many bits."""
        run_width = take(3)
        if run_width == END:
            return False
        count, width = take(15) + 1, take(3)
        require(run_width not in (4, 5) and width != 6, "a slice has an unknown width")
        self.is_truncated, self.is_palette_new = take(1), take(1)
        if self.is_palette_new:
            self.offset, size, self.entry_width = take(5), take(5), take(3) + 2
            self.palette = [take(self.entry_width) for _ in range(size and size + 1)]
        self.is_fixed = width == FIXED_WIDTH
        if self.is_fixed:
            width = bits(len(self.palette) - 1) if self.palette else self.entry_width
        self.weights = Lane(count, width)
        self.runs = Lane(0 if run_width == NO_RUNS else count + self.is_palette_new, run_width)
        return True

    def places(self):
        w, r = self.weights, self.runs
        has_weights = w.completed < w.count and not (r.count and w.completed >= r.completed + 8)
        has_runs = r.completed < r.count and r.completed <= w.completed
        return has_weights * (8 if w.width > 5 else 12), has_runs * (8 if r.width == 3 else 12)


class Reader(Stream):
    def __init__(self, read_block):
        self._read_block, self._bits, self._count = read_block, 0, 0

    def pieces(self):
        """Each weight or run, as a value and how often it comes."""
        while self.header(self._take):
            if self.runs.count and self.is_palette_new:
                yield 0, self._number(self.runs, 0)
            for n in range(self.weights.count):
                index, size = self._number(self.weights, n), len(self.palette)
                code = self.palette[index] if index < size else index - size + self.offset
                yield (code >> 1) % 256 * (-1 if code % 2 else 1), 1
                if self.runs.count:
                    yield 0, self._number(self.runs, n + self.is_palette_new)

    def _take(self, count):
        if self._count < count:
            self._bits |= int.from_bytes(self._read_block(), "little") << self._count
            self._count += 128
        value = self._bits % 2**count
        self._bits, self._count = self._bits >> count, self._count - count
        return value

    def _number(self, lane, n):
        while lane.finished <= n:
            self._chunk()
        return lane.numbers[n]

    def _chunk(self):
        previous = [(lane, lane.completed) for lane in (self.weights, self.runs)]
        weight_places, run_places = self.places()
        flags = [0 if self.is_fixed else self._take(1) for _ in range(weight_places)]
        for bit in [self._take(1) for _ in range(run_places)]:
            self._add(self.runs, bit, not bit)
        for flag in flags:
            part = flag and 1 + self._take(1)
            self._add(self.weights, part, part < 2 or self.is_truncated)
        for lane, completed in previous:
            for n in range(lane.finished, completed):
                lane.numbers[n] += self._take(lane.width)
            lane.finished = completed

    @staticmethod
    def _add(lane, part, completes):
        lane.quotient += part
        if completes and lane.completed < lane.count:
            lane.numbers.append(lane.quotient << lane.width)
            lane.completed, lane.quotient = lane.completed + 1, 0


class Writer(Stream):
    """`source` has header_field(bits), outer_run() and value(is_due)."""

    def __init__(self, source, put_byte):
        self._source, self._put_byte = source, put_byte
        self._bits = self._count = self._due = self._run = 0

    def write(self):
        while self.header(self._copy):
            self._slice()
        while self._count % 128:
            self._put(1, 1)

    def _put(self, value, count):
        for n in range(count):
            self._bits |= (value >> n & 1) << self._count % 8
            self._count += 1
            if self._count % 8 == 0:
                self._put_byte(self._bits)
                self._bits = 0

    def _copy(self, count):
        value = self._source.header_field(count)
        self._put(value, count)
        return value

    def _slice(self):
        lanes = self.weights, self.runs
        if self.runs.count:
            if self.is_palette_new:
                self._due = self._source.outer_run()
                self.runs.numbers.append(self._due)
            self._last_run = self._source.outer_run()
        while any(lane.finished < lane.count for lane in lanes):
            places = self.places()
            while self._due or any(
                len(lane.numbers) < min(lane.count, lane.completed + count)
                for lane, count in zip(lanes, places, strict=True)
            ):
                self._take_value()
            self._chunk(*places)

    def _take_value(self):
        value, weights, runs = self._source.value(self._due > 0), self.weights, self.runs
        is_in_run = runs.count and weights.numbers
        if self._due:
            self._due -= 1
        elif is_in_run and not value:
            self._run += 1
        else:
            if is_in_run:
                runs.numbers.append(self._run)
                self._run = 0
            weights.numbers.append(self._index(2 * abs(value) + (value < 0)))
            if runs.count and len(weights.numbers) == weights.count:
                runs.numbers.append(self._last_run)
                self._due = self._last_run

    def _index(self, code):
        if code in self.palette:
            return self.palette.index(code)
        return max(code, 1) + len(self.palette) - self.offset & MASK

    def _chunk(self, weight_places, run_places):
        previous = [(lane, lane.completed) for lane in (self.weights, self.runs)]
        most, goes_on = 0 if self.is_fixed else 2, None if self.is_truncated else 2
        parts = [self._part(self.weights, most, goes_on) for _ in range(weight_places)]
        flags = [] if self.is_fixed else [part > 0 for part in parts]
        run_bits = [self._part(self.runs, 1, 1) for _ in range(run_places)]
        for bit in *flags, *run_bits, *(part - 1 for part in parts if part):
            self._put(bit, 1)
        for lane, completed in previous:
            for number in lane.numbers[lane.finished : completed]:
                self._put(number, lane.width)
            lane.finished = completed

    @staticmethod
    def _part(lane, most, goes_on):
        if lane.completed == lane.count:
            return 0
        part = min((lane.numbers[lane.completed] >> lane.width) - lane.quotient, most)
        lane.quotient += part
        if part != goes_on:
            lane.completed, lane.quotient = lane.completed + 1, 0
        return part
