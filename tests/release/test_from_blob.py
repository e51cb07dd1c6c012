import pytest

from blobtool.blob import PackOptions, pack
from blobtool.gate import check_needs
from blobtool.release import Abilities, Needs, Partition, ReleaseError, needs_of
from tests.support import ROOT

SPLIT = PackOptions(weights_only=True)


def needs(name, options=PackOptions(), **keys):  # noqa: B008
    return needs_of(pack((ROOT / "examples" / name).read_bytes(), options, keys=keys))


def device(**expects):
    return Abilities(product="p", partitions=[Partition(name="m", slot_size=1, **expects)])


def unmet_needs(needs, firmware):
    return [finding.message for finding in check_needs(needs, firmware, firmware.partition())]


def test_a_whole_model():
    found = needs("digits-v1.circle")
    # The first layer reads 64 floats and writes 64.
    assert found == Needs(
        "circle", io=found.io, operators=("FULLY_CONNECTED", "SOFTMAX"), arena=512
    )


def test_a_fine_tune_needs_the_same_and_other_types_do_not():
    assert needs("digits-int8-v1.tflite") == needs("digits-int8-v2.tflite")
    assert needs("digits-int8-v1.tflite").io != needs("digits-v1.tflite").io


def test_keys_state_the_interface_and_arena():
    found = needs("digits-v1.tflite", PackOptions(raw=True), interface=2, arena=9000)
    assert found == Needs("raw", interface="2", arena=9000)


@pytest.mark.parametrize("keys", [{"interface": 1.1}, {"interface": True}, {"arena": "big"}])
def test_keys_of_the_wrong_type_are_named(keys):
    with pytest.raises(ReleaseError, match=next(iter(keys))):
        needs("digits-v1.tflite", **keys)


def test_weights_fit_their_graph_only_under_its_scales():
    old, new = needs("digits-int8-v1.tflite", SPLIT), needs("digits-int8-v2.tflite", SPLIT)
    [reason] = unmet_needs(new, device(graph=old.graph, quantization=old.quantization))
    assert "quantization" in reason
    assert unmet_needs(new, device(graph=old.graph, quantization="*")) == []
    assert "graph" in unmet_needs(new, device())[0]
    assert "graph" in unmet_needs(needs("digits-int8-v2.tflite"), device(graph=old.graph))[0]


def test_float_weights_need_only_their_graph_and_order():
    firmware = device(graph=needs("digits-v1.tflite", SPLIT).graph)
    assert unmet_needs(needs("digits-v2.tflite", SPLIT), firmware) == []
    transposed = PackOptions(weights_only=True, layouts=(("fc", "io"),))
    assert "graph" in unmet_needs(needs("digits-v2.tflite", transposed), firmware)[0]
