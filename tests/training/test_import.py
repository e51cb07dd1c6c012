import random

import numpy as np
import pytest

from blobtool.blob import PackOptions, load_blob, pack, unpack
from blobtool.errors import BlobtoolError
from blobtool.export import divide
from blobtool.model import read_model
from blobtool.training import export_checkpoint, import_checkpoint, read_trained
from blobtool.training.checkpoints import doubts
from blobtool.training.indexed import write_micro
from blobtool.training.settings import TrainingSettings, with_settings
from tests.support import corpus, corpus_names
from tests.training.training_support import (
    EXAMPLES,
    arrays,
    changed,
    dense,
    digits,
    micro_checkpoint,
    nudged,
    onert_checkpoint,
    shared_biases,
    wof,
)

REAL = corpus_names("one/gen_*.ckpt")
BOSTON, NUMBERS = "one/om_boston_housing.circle", "one/om_numbers_classification_model.circle"
WRITERS = {
    "onert-micro": lambda blob: micro_checkpoint(11, arrays(blob).items()),
    "onert": lambda blob: onert_checkpoint(list(arrays(blob).values())[::-1]),
    "wof": lambda blob: wof(11, arrays(blob).items()),
    "model": unpack,
}


def base_of(name):
    return load_blob(corpus(NUMBERS if "numbers" in name else BOSTON))


@pytest.mark.parametrize("name", REAL)
def test_a_real_checkpoint_gives_the_weights_that_its_runtime_saved(name):
    base, data = base_of(name), corpus(name).read_bytes()
    child, saved = import_checkpoint(base, data), corpus(name).with_suffix(".circle")
    assert changed(base, child) and not changed(child, load_blob(saved))
    assert import_checkpoint(base, saved.read_bytes()) == child
    trained = read_trained(base, data)
    assert trained.kind == ("onert" if "onert" in name else "onert-micro")
    assert bool(trained.moments) == ("adam" in name)
    if trained.kind == "onert-micro":  # It saves in place, so the whole files agree.
        assert unpack(child) == saved.read_bytes()


def test_a_real_checkpoint_is_refused_by_every_other_model():
    others = [load_blob(corpus(n)) for n in corpus_names("one/om_*.circle", "one/plus_*.circle")]
    for name in REAL:
        for other in set(others) - {base_of(name)}:
            with pytest.raises(BlobtoolError):
                import_checkpoint(other, corpus(name).read_bytes())


@pytest.mark.parametrize("name", corpus_names("one/gen_om_*.ckpt"))
def test_checkpoints_are_written_byte_for_byte_as_onert_micro_writes_them(name):
    data, base = corpus(name).read_bytes(), base_of(name)
    assert write_micro(base.model, int("last1" in name), read_trained(base, data)) == data


def test_an_export_equals_the_upstream_sample():
    base = load_blob(corpus("one/om_checkpoint_simple_example_model.circle"))
    sample = corpus("one/om_saved_checkpoint_example.ckpt").read_bytes()
    assert export_checkpoint(import_checkpoint(base, sample).model).data == sample


def test_an_export_follows_the_list_and_refuses_integers():
    assert [t.index for t in export_checkpoint(dense(4, 5, 6, 3, train=[2]).model).tensors] == [
        7,
        8,
    ]
    assert [t.index for t in export_checkpoint(digits().model, "1").tensors] == [7, 8, 4, 5]
    with pytest.raises(BlobtoolError, match="only float32"):
        export_checkpoint(load_blob(EXAMPLES / "digits-int8-v1.tflite").model)
    with pytest.raises(BlobtoolError, match="none is among"):
        export_checkpoint(digits().model, "last1")


def test_a_real_wof_fills_its_graph_or_overrides_its_model():
    data, whole = corpus("one/gen_boston.wof").read_bytes(), load_blob(corpus(BOSTON))
    assert import_checkpoint(whole, data) == whole
    filled = import_checkpoint(load_blob(corpus("one/gen_boston.graph.circle")), data)
    assert not changed(whole, filled)


@pytest.mark.parametrize("kind", WRITERS)
class TestEveryKind:
    def test_is_told_by_content_and_gives_the_packed_model(self, kind):
        data = WRITERS[kind](digits("v2"))
        assert read_trained(digits(), data).kind == kind
        assert import_checkpoint(digits(), data) == digits("v2")

    def test_keeps_the_options_and_keys_of_the_base(self, kind):
        for options in PackOptions(align=64), PackOptions(weights_only=True):
            old, new = (pack(digits(v).data, options, keys={"a": 1}) for v in ("v1", "v2"))
            assert import_checkpoint(old, WRITERS[kind](digits("v2"))) == new

    def test_may_be_followed_by_erased_flash(self, kind):
        data = WRITERS[kind](digits("v2")) + b"\xff" * 99
        assert import_checkpoint(digits(), data) == digits("v2")

    @pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
    def test_is_refused_after_divergence(self, kind, value):
        with pytest.raises(BlobtoolError, match=r"dense3/bias.*NaN or infinity"):
            import_checkpoint(digits(), WRITERS[kind](nudged(digits(), {8}, value)))

    @pytest.mark.parametrize("widths", [(64, 64, 32, 11), (64, 64, 31, 10), (64, 32, 64, 10)])
    def test_is_refused_for_other_widths(self, kind, widths):
        with pytest.raises(BlobtoolError, match="another model"):
            import_checkpoint(digits(), WRITERS[kind](dense(*widths)))

    def test_damage_never_gets_past_a_refusal_or_changes_the_graph(self, kind):
        base, draw = dense(3, 4, 5, 2), random.Random(1)
        good = WRITERS[kind](nudged(base, {7, 8}))
        for size in range(0, len(good) * (kind != "model"), 3):
            with pytest.raises(BlobtoolError):
                import_checkpoint(base, good[:size])
        for _ in range(200):
            data = bytearray(good)
            data[draw.randrange(70)] = draw.choice([0, 1, 255, draw.randrange(256)])
            try:
                assert import_checkpoint(base, bytes(data)).graph_hash == base.graph_hash
            except BlobtoolError as error:
                assert "\n" not in str(error)


def test_two_trained_tensors_of_one_size_are_refused_by_name():
    base = dense(3, 6, 6, 2)
    with pytest.raises(BlobtoolError, match=r"ambiguous.*dense1/bias.*dense2/bias.*24 bytes"):
        import_checkpoint(base, WRITERS["onert"](nudged(nudged(base, {2}, 0.02), {5})))


def test_an_untrained_tensor_is_known_by_content_in_any_order():
    base = nudged(dense(3, 6, 6, 2), {2}, 1)
    child = nudged(base, {4, 5})
    for seed in range(5):
        values = list(arrays(child).values())
        random.Random(seed).shuffle(values)
        assert import_checkpoint(base, onert_checkpoint(values)) == child


def test_equal_tensors_are_ambiguous_unless_the_base_lists_what_trains():
    plain = shared_biases()
    values = arrays(plain)
    checkpoint = onert_checkpoint([values[1], np.ones(4, "f"), values[4], values[2]])
    with pytest.raises(BlobtoolError, match="ambiguous"):
        import_checkpoint(plain, checkpoint)
    plus = pack(with_settings(unpack(plain), TrainingSettings(trainable_ops=(1,))))
    assert changed(plus, import_checkpoint(plus, checkpoint)) == {5}


def test_a_frozen_tensor_that_differs_shows_another_base():
    base = nudged(load_blob(corpus(BOSTON)), {1})
    with pytest.raises(BlobtoolError, match=r"another model.*frozen"):
        import_checkpoint(base, corpus("one/gen_onert_boston_adam_last1.ckpt").read_bytes())


def test_tensors_that_shared_their_bytes_are_parted():
    base = shared_biases()
    child = import_checkpoint(base, micro_checkpoint(7, [(5, np.ones(4, "f"))]))
    assert changed(base, child) == {5} and child.graph_hash == base.graph_hash


def test_a_tensor_of_two_operators_may_be_saved_twice():
    base, ones = shared_biases(tied=True), np.ones((4, 4), "f")
    child = import_checkpoint(base, micro_checkpoint(6, [(1, ones), (1, ones)]))
    assert (arrays(child)[1] == 1).all()


def test_an_exported_wof_of_integers_comes_back():
    base = load_blob(EXAMPLES / "digits-int8-v1.tflite")
    child = nudged(base, {base.table[-1].index}, 3)
    assert import_checkpoint(base, divide(read_model(unpack(child)), "last2").wof) == child


def test_doubts_name_frozen_changes_and_unrelated_weights():
    base = dense(20, 30, 10, 3, train=[2])
    assert doubts(base, nudged(base, {7, 8})) == []
    (frozen,) = doubts(base, nudged(base, {4, 7}))
    assert frozen.endswith("have changed: tensor 4 (dense2/weights).")
    frozen, unrelated = doubts(base, dense(20, 30, 10, 3, seed=1))
    assert "declared frozen" in frozen and "right base" in unrelated


def test_other_files_and_newer_versions_are_named():
    with pytest.raises(BlobtoolError, match="no checkpoint of onert"):
        import_checkpoint(digits(), b"PK\3\4" + bytes(99))
    with pytest.raises(BlobtoolError, match="version 2"):
        import_checkpoint(digits(), b"\xad\x01\x02" + WRITERS["onert"](digits())[3:])
    with pytest.raises(BlobtoolError, match="raw blob"):
        import_checkpoint(pack(b"abc", PackOptions(raw=True)), WRITERS["wof"](digits()))
