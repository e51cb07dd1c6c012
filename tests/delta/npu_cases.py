"""Small made-up Ethos-U programs, which between them use every mode of codec 2.

Their streams are compressed by the reference decoder's writer, with any slice headers that the
format allows. Streams that Vela itself wrote are in the corpus and in tests/golden.
"""

import functools
import random
import struct
from collections import Counter, deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from blobtool.blob import PackOptions, pack
from examples.model_builder import Graph, serialize
from tests.delta.reference.streams import END, FIXED_WIDTH, NO_RUNS, Writer
from tests.formats import models


class Layer(NamedTuple):
    weights: np.ndarray
    """A row for each channel."""
    biases: np.ndarray
    scales: np.ndarray


class _Choices:
    """Feeds the writer. It cuts the values into slices, and picks their headers by chance."""

    def __init__(self, values, chance):
        self.values, self.fields, self.runs = deque(values), deque(), deque()
        for start in range(0, len(values), 20_000):
            self._section(values[start : start + 20_000], chance)
        self.fields.append(END)

    def _section(self, values, chance):
        codes = Counter(2 * abs(value) + (value < 0) for value in values)
        palette = [code for code, _ in codes.most_common(chance.choice([0, 8, 32]))]
        palette *= len(palette) > 1
        has_runs = values.count(0) > len(values) // 4
        places = [n for n, value in enumerate(values) if value or not has_runs] or [0]
        widths = [0, 1, 2] if len(codes) < 9 and palette else [3, 4, 5]
        widths += [FIXED_WIDTH] * (len(palette) in (0, len(codes)))
        cuts = sorted({0, chance.randrange(len(places)), len(places)})
        for first, end in pairwise(cuts):
            width = chance.choice(widths)
            is_truncated = len(palette) == len(codes) and len(codes) <= 3 << width
            run_width = chance.randrange(4) if has_runs else NO_RUNS
            self.fields += [run_width, end - first - 1, width, is_truncated, first == 0]
            if first == 0:
                self.fields += [0, max(len(palette) - 1, 0), 7, *palette]
            if has_runs:
                last_run = [*places, len(values)][end] - places[end - 1] - 1
                self.runs += [places[0]] * (first == 0) + [last_run]

    def header_field(self, count):
        return int(self.fields.popleft())

    def outer_run(self):
        return self.runs.popleft()

    def value(self, is_due):
        return self.values.popleft()


def compress(values, seed=0):
    stream = bytearray()
    Writer(_Choices(np.ravel(values).tolist(), random.Random(seed)), stream.append).write()
    return bytes(stream)


def records(layer, channels, layout):
    block, length = b"", 15 if layout == 2 else 31
    for bias, scale in zip(layer.biases[channels], layer.scales[channels], strict=True):
        fraction, exponent = np.frexp(scale)
        fields = int(bias).to_bytes(4 + layout, "little", signed=True)
        fields += int(fraction * 2**length).to_bytes(2 if layout == 2 else 4, "little")
        block += (fields + bytes([length - exponent])).ljust(10, b"\0")
    return block + bytes(-len(block) % 16)


def program(layers, *, layout=1, cut=64, cores=1, wrapper=b"COP1", in_ram=False, edit=None, seed=0):
    """Commands and constants. An operation makes `cut` channels, and `edit` alters streams."""
    commands, constants = [], b""

    def put(code, value):
        commands.extend([code, value] if code & 0x4000 else [code | value << 16])

    for number, layer in enumerate(layers):
        count, depth = layer.weights.shape
        for first in range(0, count, cut):
            start, end = len(constants), min(first + cut, count)
            origin = start - 0x100 if in_ram else 0
            for core in range(cores):
                channels = slice(first + core, end, cores)
                stream = compress(layer.weights[channels], seed + number)
                parts = records(layer, channels, layout), edit(stream, number) if edit else stream
                for code, part in zip(
                    [(0x4022, 0x4020), (0x4092, 0x4090)][core], parts, strict=True
                ):
                    put(code, len(constants) - origin)
                    put(code + 1, len(part))
                    constants += part
            transfer = {
                0x131: 2,
                0x4030: start,
                0x4031: 0x100,
                0x4032: len(constants) - start,
                16: 0,
            }
            shape = {0x104: depth - 1, 0x113: end - first - 1, 0x4000: 64 * number}
            regions = dict.fromkeys([0x128, 0x129], 2 * in_ram)
            for code, value in ((transfer if in_ram else {}) | shape | regions | {2: 0}).items():
                put(code, value)
    config = (2 if layout != 1 else 0) << 28 | 7
    head = (
        [1, config, 0, 5, 2]
        if wrapper == b"COP1"
        else [1, 0, 0, 1, 0, 36, 0, 1, 20, config, *[0] * 5]
    )
    return wrapper + struct.pack(f"<{len(head + commands)}I", *head, *commands), constants


def tflite(*programs):
    graph = Graph()
    x = graph.input("x", (1, 8), "int8", (0.1, 0))
    for parts in programs:
        inputs = [graph.constant("npu", np.frombuffer(part, np.uint8)) for part in parts]
        y = graph.tensor("y", (1, 8), "int8", (0.1, 0))
        graph.operator("ethos-u", [*inputs, x], [x := y])
    return serialize(graph, [x], "tflite")


def pte(parts):
    stream = models.vela_stream(cmd_data=parts[0], weight_data=parts[1])
    return models.delegated("EthosUBackend", stream)


def fine_tuned(channels=32, depth=24, seed=0, kept=1.0, spread=30):
    """A layer before and after. A share of its weights is `kept`, and the others are zero."""
    chance = np.random.default_rng(seed)
    is_kept = chance.random((channels, depth)) < kept
    old = chance.normal(0, spread, is_kept.shape).round().clip(-127, 127) * is_kept
    change = chance.normal(0, 0.7, depth) + chance.normal(0, 0.4, old.shape)
    new = (old + change * is_kept).round().clip(-127, 127)
    old[0, 0] = new[0, 0] = 127 * (spread > 9) * is_kept.any()
    biases, scales = chance.normal(0, 3000, channels), chance.uniform(1e-3, 4e-3, channels)
    biases[::5], biases[1::9] = np.float32(biases[::5] * 1e5), 2**30
    factors = 1.02 * np.where(np.arange(channels) % 2, 1, chance.normal(1, 1e-3, channels))
    factors[::4] = 0.97
    after = Layer(new.astype(int), np.float32(biases * 0.99), scales * factors)
    return Layer(old.astype(int), np.float32(biases), scales), after


def sides(*pairs):
    return [list(side) for side in zip(*pairs, strict=True)]


def _models():
    old, new = sides(fine_tuned(), fine_tuned(seed=1, kept=0.2), fine_tuned(seed=2, spread=1))
    for name, options in {
        "u55": {},
        "u85 in RAM": {"layout": 0, "in_ram": True, "seed": 3},
        "48-bit accumulators and COP2": {"layout": 2, "wrapper": b"COP2", "seed": 6},
        "two cores": {"cores": 2, "cut": 16, "seed": 9},
    }.items():
        yield name, *(tflite(program(side, **options)) for side in (old, new))
    yield "joined", tflite(program(old, cut=16, seed=12)), tflite(program(new, seed=15))
    yield "cut", tflite(program(old, seed=18)), tflite(program(new, cut=16, seed=21))
    yield "several", *(tflite(program(side[:1]), program(side[1:])) for side in (old, new))
    yield "a layer more", tflite(program(old)), tflite(program([fine_tuned(8, 9)[1], *new]))
    yield "grown", tflite(program([Layer(*(x[:24] for x in old[0]))])), tflite(program(new[:1]))
    yield "pte", pte(program(old)), pte(program(new))
    odd = new[0]._replace(biases=new[0].biases.astype(float), scales=new[0].scales.copy())
    odd.biases[[3, 5]], odd.scales[7] = (2**35, odd.biases[5] + 1), 0.3
    yield "odd records", tflite(program(old[:1])), tflite(program([odd]))
    empty = sides(fine_tuned(64, 160, kept=0.001), fine_tuned(kept=0), fine_tuned())
    yield "long runs", *(tflite(program(side)) for side in empty)


@functools.cache
def npu_cases():
    found = {name: (pack(old), pack(new)) for name, old, new in _models()}
    split = PackOptions(weights_only=True)
    found["weights only"] = tuple(pack(blob.data, split) for blob in found["several"])
    return found
