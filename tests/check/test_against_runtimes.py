"""The built-in targets, against the runtimes themselves."""

import pytest

from benchmarks.check_accuracy import kernel_fault, model_fault, passes
from benchmarks.kernel_cases import cases
from blobtool.model import graph_hash, read_model
from blobtool.runtimes import Runner
from tests.support import corpus, need_module


@pytest.mark.parametrize("target", ["onert", "tflite-micro"])
def test_every_kernel_that_passes_computes_the_right_answer(target):
    need_module(target.replace("-", "_"))
    need_module("ai_edge_litert")
    passing = [case for case in cases() if passes(case.model, target)]
    with Runner(target) as runner, Runner("litert") as litert:
        faults = {(c.operator, c.types): kernel_fault(c, runner, litert) for c in passing}
    assert len(faults) > 200
    assert {case: fault for case, fault in faults.items() if fault} == {}


def test_onert_runs_every_graph_of_the_corpus_that_passes():
    need_module("onert")
    paths = [p for p in sorted(corpus().rglob("*")) if p.suffix in (".tflite", ".circle")]
    graphs = {graph_hash(read_model(p.read_bytes())): p for p in paths if ".graph." not in p.name}
    passing = [path for path in graphs.values() if passes(path.read_bytes(), "onert")]
    with Runner("onert") as runner:
        faults = {path.name: model_fault(path.read_bytes(), runner) for path in passing}
    assert len(faults) > 40
    assert {name: fault for name, fault in faults.items() if fault} == {}
