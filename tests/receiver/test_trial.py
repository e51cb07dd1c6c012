"""Pending, trial and confirmed; and what runs after a boot."""

from blobtool.release import Needs
from blobtool.update import StatusCode
from tests.receiver.rig import Device, hex_of
from tests.receiver.updates import update, version

V0, V1, V2, V3 = (version(n) for n in range(4))


def _on_trial(device):
    assert (device.send(update(V1, V2)), device.activate()) == (StatusCode.OK, StatusCode.OK)


def test_a_blank_device_has_no_model():
    device = Device()
    assert device.model() is None
    assert device.activate() == StatusCode.NO_PENDING
    assert device.call("confirm", 0) == StatusCode.NO_TRIAL
    assert device.call("revert", 0, StatusCode.REJECTED, 0) == StatusCode.NO_TRIAL


def test_the_application_chooses_when_to_switch_even_after_a_boot(device):
    assert device.send(update(V1, V2)) == StatusCode.OK
    device.boot()
    assert (device.model(), hex_of(device.report().pending)) == (V1.data, V2.sha256)
    assert device.activate() == StatusCode.OK
    report = device.report()
    assert (device.model(), report.trial, hex_of(report.confirmed)) == (V2.data, 1, V1.sha256)


def test_an_ordinary_boot_writes_nothing(device):
    before = device.chip.programs + device.chip.erases
    device.boot()
    assert device.chip.programs + device.chip.erases == before


def test_a_model_that_is_not_confirmed_is_dropped_at_boot_and_the_host_learns_why(device):
    _on_trial(device)
    for _ in range(2):
        device.boot()
        report = device.report()
        assert (report.reason, hex_of(report.dropped)) == (StatusCode.NOT_CONFIRMED, V2.sha256)
        assert device.model() == V1.data
    assert device.install(update(V1, V3)).report().reason == StatusCode.OK


def test_a_revert_keeps_the_applications_reason(device):
    _on_trial(device)
    assert device.call("revert", 0, StatusCode.SELF_TEST, 1234) == StatusCode.OK
    assert device.model() == V1.data
    device.boot()
    report = device.report()
    assert (report.reason, report.detail) == (StatusCode.SELF_TEST, 1234)


def test_an_update_is_refused_during_a_trial(device):
    _on_trial(device)
    assert device.refuses(update(V1, V3)) == StatusCode.IN_TRIAL


def test_a_trial_that_starts_during_an_updates_head_stops_it(device):
    assert device.send(update(V1, V2)) == StatusCode.OK
    assert device.send(update(V1, V3)[:100]) == StatusCode.NEED_INPUT
    assert device.activate() == StatusCode.OK
    assert (device.finish(), device.model()) == (StatusCode.IN_TRIAL, V2.data)


def test_an_update_is_refused_while_the_application_holds_the_target(device):
    first, second = device.hold(), device.hold()
    device.install(update(V1, V2))
    for model in first, second:
        assert device.refuses(update(V2, V3)) == StatusCode.HELD
        device.let_go(model)
        device.let_go(model)
    assert device.install(update(V2, V3)).model() == V3.data


def test_a_new_update_replaces_a_pending_one(device):
    assert device.send(update(V1, V2)) == StatusCode.OK
    assert device.send(update(V1, V3)[:1000]) == StatusCode.NEED_INPUT
    assert device.activate() == StatusCode.NO_PENDING


def test_boot_falls_back_to_the_other_slot_and_then_to_the_built_in_model():
    device = Device().build_in(V0).install(update(V0, V1)).install(update(V1, V2))
    for slot, left in (1, V1), (0, V0):
        device.damage(device.layout.slots[slot], 777)
        device.boot()
        report = device.report()
        assert (report.reason, hex_of(report.dropped)) == (StatusCode.HASH, V2.sha256)
        assert device.model() == left.data
    assert device.install(update(V0, V3)).model() == V3.data


def test_a_dropped_model_is_never_a_fallback(device):
    _on_trial(device)
    device.boot()
    device.damage(device.layout.slots[0], 777)
    device.boot()
    assert device.model() is None


def test_an_update_after_a_fallback_spares_the_model_that_runs(device):
    device.install(update(V1, V2))
    device.damage(device.layout.slots[1], 777)
    device.boot()
    assert device.send(update(V1, V3)[:2000]) == StatusCode.NEED_INPUT
    device.boot()
    assert device.model() == V1.data


def test_needs_are_checked_before_any_write_and_again_at_boot(device):
    sent = update(V1, V2, needs=Needs(operators=("ADD", "CONV_2D")))
    older, newer = device.text("ADD"), device.text("CONV_2D ADD")
    device.config.runtime.operators = older
    assert device.refuses(sent) == StatusCode.OPERATOR
    device.config.runtime.operators = newer
    device.install(sent)
    for operators, model, reason in (older, V1, StatusCode.OPERATOR), (newer, V2, StatusCode.OK):
        device.config.runtime.operators = operators
        device.boot()
        assert (device.model(), device.report().reason) == (model.data, reason)
