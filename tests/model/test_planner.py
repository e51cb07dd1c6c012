"""The planner, against TFLite Micro's own, on graphs that the corpus lacks."""

import random
import struct
from contextlib import closing

from blobtool.model import read_model, with_metadata
from blobtool.model.planner import OFFLINE_PLAN, Block, blocks_of, planned_size
from blobtool.runtimes.arena import ArenaMeter
from examples.model_builder import Graph, options, serialize
from tests.support import need_module


def random_model(rng):
    """Branches that join, tensors that nothing uses, and perhaps a plan for some tensors."""
    graph = Graph()
    made = [graph.input(f"x{n}", (rng.randint(1, 40),)) for n in range(3)]
    for step in range(rng.randint(1, 25)):
        inputs = rng.choices(made[-6:], k=rng.randint(1, 2))
        size = sum(graph.tensors[index].shape[0] for index in inputs)
        made.append(graph.tensor(f"y{step}", (size,)))
        graph.operator("CONCATENATION", inputs, made[-1:], options("Concatenation"))
        if rng.random() < 0.1:
            graph.tensor("unused", (rng.randint(1, 99),))
    data = serialize(graph, sorted({made[-1], rng.choice(made)}))
    if rng.random() < 0.7:
        return data
    offsets = [rng.choice([-1, 16 * rng.randrange(100)]) for _ in graph.tensors]
    plan = struct.pack(f"<{3 + len(offsets)}i", 0, 1, len(offsets), *offsets)
    return with_metadata(data, OFFLINE_PLAN, plan)


def test_random_graphs_take_exactly_what_the_real_planner_takes():
    need_module("tflite_micro")
    rng = random.Random(1)
    with closing(ArenaMeter()) as meter:
        for _ in range(150):
            data = random_model(rng)
            real = meter.measure(data, 32 << 20).activations
            assert planned_size(blocks_of(read_model(data))) == real


def test_too_many_blocks_to_place_get_the_bound_of_those_alive_at_once():
    assert planned_size([Block(16, 0, 1)] * 50_000) == 16 * 50_000
