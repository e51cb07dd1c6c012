"""The built-in targets, against the runtimes themselves."""

from contextlib import closing
from functools import cache

import pytest

from blobtool.blob import as_blob
from blobtool.check import check, load_target
from blobtool.model import arena_lower_bound, graph_hash
from blobtool.model.arena import arena_estimate, safe_arena_size
from blobtool.model.planner import blocks_of, planned_size
from blobtool.runtimes import Runner, random_samples
from blobtool.runtimes.arena import ArenaMeter
from tests.check.kernel_cases import cases
from tests.support import corpus, need_module

all_cases = cache(lambda: list(cases()))


@cache
def corpus_graphs():
    """One blob for each graph. Vela's models are left out, since no host has the NPU."""
    folders = [corpus(name) for name in ("pairs", "singles", "one")]
    paths = sorted(p for f in folders for p in f.rglob("*") if p.suffix in (".tflite", ".circle"))
    blobs = [as_blob(path.read_bytes()) for path in paths if ".graph." not in path.name]
    return list({graph_hash(b.model): b for b in blobs if not b.graph.accelerator}.values())


def passing_graphs(target):
    return [blob for blob in corpus_graphs() if check(blob, load_target(target)).ok]


@pytest.mark.long
def test_every_kernel_that_passes_on_tflite_micro_computes_the_right_answer():
    need_module("tflite_micro")
    need_module("ai_edge_litert")
    passing = [case for case in all_cases() if case.passes("tflite-micro")]
    with Runner("tflite-micro") as runner, Runner("litert") as litert:
        faults = {str(case): case.fault(runner, litert) for case in passing}
    assert len(faults) > 650
    assert {case: fault for case, fault in faults.items() if fault} == {}


@pytest.mark.long
def test_every_kernel_that_passes_on_onert_computes_the_right_answer():
    need_module("onert")
    need_module("ai_edge_litert")
    passing = [case for case in all_cases() if case.is_plain and case.passes("onert")]
    with Runner("onert") as runner, Runner("litert") as litert:
        faults = {str(case): case.fault(runner, litert) for case in passing}
    assert len(faults) > 200
    assert {case: fault for case, fault in faults.items() if fault} == {}


@pytest.mark.parametrize("target", ["onert", "tflite-micro"])
def test_the_runtime_runs_every_graph_of_the_corpus_that_passes(target):
    need_module(target.replace("-", "_"))
    passing = passing_graphs(target)
    assert len(passing) > 40
    with Runner(target) as runner:
        for blob in passing:
            assert runner.run(blob.data, random_samples(blob.data))


def test_the_plan_is_the_real_planners():
    need_module("tflite_micro")
    plain = [case for case in all_cases() if case.is_plain and case.passes("tflite-micro")]
    blobs = passing_graphs("tflite-micro") + [as_blob(case.model) for case in plain]
    with closing(ArenaMeter()) as meter:
        for blob in blobs:
            real, model = meter.measure(blob.data, 32 << 20), blob.model
            assert planned_size(blocks_of(model)) == real.activations, blob
            assert arena_lower_bound(model) < min(real.total, arena_estimate(model))
            assert arena_estimate(model) < safe_arena_size(model)
