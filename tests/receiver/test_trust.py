"""Keys, sequence floors, and the releases that clear a partition or retire a key."""

import pytest

from blobtool.update import StatusCode
from tests.receiver.rig import ALLOW_UNSIGNED, Device, hex_of
from tests.receiver.updates import KEY, OTHER_KEY, STRANGER, release, update, version

V0, V1, V2, V3 = (version(n) for n in range(4))


@pytest.fixture
def keyed():
    return Device(partitions=2).trust(KEY, OTHER_KEY).install(update(None, V1, 10, KEY))


def _floors(device):
    report = device.report()
    return {hex_of(key.id, 8): key.floor for key in report.keys if key.id}


def _retire(key, signer, sequence=11):
    return release(None, sequence, signer, action="retire-key", retired_key=key.public.id)


def test_unsigned_updates_are_off_by_default():
    device = Device()
    device.config.allow = 0
    assert device.refuses(update(None, V1)) == StatusCode.UNSIGNED
    assert device.refuses(update(None, V1, 1, KEY)) == StatusCode.KEY


def test_a_device_with_a_key_cannot_also_take_unsigned_updates(keyed):
    keyed.config.allow |= ALLOW_UNSIGNED
    assert keyed.boot() == StatusCode.UNSIGNED_WITH_KEYS


def test_a_release_is_refused_unless_a_trusted_key_signed_every_byte(keyed):
    assert keyed.refuses(update(V1, V2, 11)) == StatusCode.UNSIGNED
    assert keyed.refuses(update(V1, V2, 11, STRANGER)) == StatusCode.KEY
    good = update(V1, V2, 11, KEY)
    for at in range(len(release(V2, 11, KEY))):
        assert keyed.refuses(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]) < StatusCode.BUSY


def test_the_floor_refuses_a_lower_number_and_an_equal_one_with_another_hash(keyed):
    keyed.boot()
    assert keyed.refuses(update(V1, V2, 9, KEY)) == StatusCode.SEQUENCE
    assert keyed.refuses(update(V1, V2, 10, KEY)) == StatusCode.SEQUENCE
    assert keyed.refuses(update(None, V1, 9, KEY)) == StatusCode.SEQUENCE
    keyed.install(update(V1, V1, 10, KEY))


def test_the_floor_rises_at_confirm_and_not_before(keyed):
    assert (keyed.send(update(V1, V2, 50, KEY)), keyed.activate()) == (StatusCode.OK, StatusCode.OK)
    keyed.call("revert", 0, StatusCode.REJECTED, 0)
    assert _floors(keyed)[KEY.public.id] == 10
    assert _floors(keyed.install(update(V1, V3, 11, KEY)))[KEY.public.id] == 11


def test_each_key_and_each_partition_has_its_own_floor(keyed):
    keyed.install(update(V1, V2, 0, OTHER_KEY))
    assert keyed.refuses(update(V2, V3, 0, OTHER_KEY)) == StatusCode.SEQUENCE
    assert keyed.send(update(None, V1, 1, KEY, partition="second")) == StatusCode.OK


def test_a_floor_follows_its_key_through_a_change_of_firmware(keyed):
    keyed.install(update(V1, V2, 20, OTHER_KEY))
    assert _floors(keyed.trust(OTHER_KEY, KEY)) == {KEY.public.id: 10, OTHER_KEY.public.id: 20}
    assert _floors(keyed.trust(OTHER_KEY)) == {OTHER_KEY.public.id: 20}
    keyed.trust(OTHER_KEY, STRANGER).install(update(V2, V3, 1, STRANGER))
    assert _floors(keyed.trust(STRANGER, OTHER_KEY)) == {
        STRANGER.public.id: 1,
        OTHER_KEY.public.id: 20,
    }


def test_boot_runs_no_model_whose_signer_the_firmware_does_not_trust(keyed, device):
    assert (keyed.trust(OTHER_KEY).model(), keyed.report().reason) == (None, StatusCode.KEY)
    assert (device.trust(KEY).model(), device.report().reason) == (None, StatusCode.UNSIGNED)


def test_a_retired_key_signs_nothing_more_in_any_partition(keyed):
    assert keyed.send(_retire(KEY, OTHER_KEY)) == StatusCode.OK
    keyed.trust(OTHER_KEY, KEY)
    assert keyed.model() == V1.data
    assert keyed.report(1).keys[1].retired
    assert keyed.refuses(update(V1, V2, 99, KEY)) == StatusCode.RETIRED
    assert keyed.refuses(update(None, V1, 99, KEY, partition="second")) == StatusCode.RETIRED
    assert keyed.refuses(_retire(OTHER_KEY, KEY)) == StatusCode.RETIRED
    assert keyed.install(update(V1, V2, 12, OTHER_KEY)).model() == V2.data


def test_retiring_a_key_stops_its_pending_model(keyed):
    assert keyed.send(update(V1, V2, 11, KEY)) == StatusCode.OK
    assert keyed.send(_retire(KEY, OTHER_KEY)) == StatusCode.OK
    assert (keyed.activate(), keyed.model()) == (StatusCode.RETIRED, V1.data)
    assert keyed.activate() == StatusCode.NO_PENDING


def test_only_the_first_key_of_the_device_can_be_retired(keyed, device):
    assert keyed.refuses(_retire(STRANGER, OTHER_KEY)) == StatusCode.RETIRE
    assert device.refuses(_retire(KEY, None)) == StatusCode.RETIRE
    assert keyed.trust(None, OTHER_KEY).refuses(_retire(KEY, OTHER_KEY)) == StatusCode.RETIRE


def test_a_leaked_first_key_cannot_lock_out_the_spare(keyed):
    keyed.install(update(V1, V2, 2**32 - 2, KEY))
    assert keyed.refuses(_retire(OTHER_KEY, KEY, 2**32 - 1)) == StatusCode.RETIRE
    assert keyed.send(_retire(KEY, OTHER_KEY, 1)) == StatusCode.OK
    assert keyed.install(update(None, V3, 2, OTHER_KEY)).model() == V3.data


def test_clearing_drops_both_models_and_raises_the_floor(keyed):
    keyed.build_in(V0).install(update(V1, V2, 11, KEY))
    assert keyed.refuses(release(None, 11, KEY, action="clear")) == StatusCode.SEQUENCE
    assert keyed.send(release(None, 12, KEY, action="clear")) == StatusCode.OK
    assert keyed.model() == V0.data
    keyed.boot()
    assert keyed.model() == V0.data
    assert keyed.refuses(update(None, V2, 11, KEY)) == StatusCode.SEQUENCE
    assert keyed.install(update(V0, V1, 13, KEY)).model() == V1.data
