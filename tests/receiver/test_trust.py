"""Keys, sequence floors, and the releases that clear a partition or retire a key."""

import pytest

from blobtool.update import Status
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
    assert device.refuses(update(None, V1)) == Status.UNSIGNED
    assert device.refuses(update(None, V1, 1, KEY)) == Status.KEY


def test_a_device_with_a_key_cannot_also_take_unsigned_updates(keyed):
    keyed.config.allow |= ALLOW_UNSIGNED
    assert keyed.boot() == Status.UNSIGNED_WITH_KEYS


def test_a_release_is_refused_unless_a_trusted_key_signed_every_byte(keyed):
    assert keyed.refuses(update(V1, V2, 11)) == Status.UNSIGNED
    assert keyed.refuses(update(V1, V2, 11, STRANGER)) == Status.KEY
    good = update(V1, V2, 11, KEY)
    for at in range(len(release(V2, 11, KEY))):
        assert keyed.refuses(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]) < Status.BUSY


def test_the_floor_refuses_a_lower_number_and_an_equal_one_with_another_hash(keyed):
    keyed.boot()
    assert keyed.refuses(update(V1, V2, 9, KEY)) == Status.SEQUENCE
    assert keyed.refuses(update(V1, V2, 10, KEY)) == Status.SEQUENCE
    assert keyed.refuses(update(None, V1, 9, KEY)) == Status.SEQUENCE
    keyed.install(update(V1, V1, 10, KEY))


def test_the_floor_rises_at_confirm_and_not_before(keyed):
    assert (keyed.send(update(V1, V2, 50, KEY)), keyed.activate()) == (Status.OK, Status.OK)
    keyed.call("revert", 0, Status.REJECTED, 0)
    assert _floors(keyed)[KEY.public.id] == 10
    assert _floors(keyed.install(update(V1, V3, 11, KEY)))[KEY.public.id] == 11


def test_each_key_and_each_partition_has_its_own_floor(keyed):
    keyed.install(update(V1, V2, 0, OTHER_KEY))
    assert keyed.refuses(update(V2, V3, 0, OTHER_KEY)) == Status.SEQUENCE
    assert keyed.send(update(None, V1, 1, KEY, partition="second")) == Status.OK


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
    assert (keyed.trust(OTHER_KEY).model(), keyed.report().reason) == (None, Status.KEY)
    assert (device.trust(KEY).model(), device.report().reason) == (None, Status.UNSIGNED)


def test_a_retired_key_signs_nothing_more_in_any_partition(keyed):
    assert keyed.send(_retire(KEY, OTHER_KEY)) == Status.OK
    keyed.trust(OTHER_KEY, KEY)
    assert keyed.model() == V1.data
    assert keyed.report(1).keys[1].retired
    assert keyed.refuses(update(V1, V2, 99, KEY)) == Status.RETIRED
    assert keyed.refuses(update(None, V1, 99, KEY, partition="second")) == Status.RETIRED
    assert keyed.refuses(_retire(OTHER_KEY, KEY)) == Status.RETIRED
    assert keyed.install(update(V1, V2, 12, OTHER_KEY)).model() == V2.data


def test_retiring_a_key_stops_its_pending_model(keyed):
    assert keyed.send(update(V1, V2, 11, KEY)) == Status.OK
    assert keyed.send(_retire(KEY, OTHER_KEY)) == Status.OK
    assert (keyed.activate(), keyed.model()) == (Status.RETIRED, V1.data)
    assert keyed.activate() == Status.NO_PENDING


def test_only_the_first_key_of_the_device_can_be_retired(keyed, device):
    assert keyed.refuses(_retire(STRANGER, OTHER_KEY)) == Status.RETIRE
    assert device.refuses(_retire(KEY, None)) == Status.RETIRE
    assert keyed.trust(None, OTHER_KEY).refuses(_retire(KEY, OTHER_KEY)) == Status.RETIRE


def test_a_leaked_first_key_cannot_lock_out_the_spare(keyed):
    keyed.install(update(V1, V2, 2**32 - 2, KEY))
    assert keyed.refuses(_retire(OTHER_KEY, KEY, 2**32 - 1)) == Status.RETIRE
    assert keyed.send(_retire(KEY, OTHER_KEY, 1)) == Status.OK
    assert keyed.install(update(None, V3, 2, OTHER_KEY)).model() == V3.data


def test_clearing_drops_both_models_and_raises_the_floor(keyed):
    keyed.build_in(V0).install(update(V1, V2, 11, KEY))
    assert keyed.refuses(release(None, 11, KEY, action="clear")) == Status.SEQUENCE
    assert keyed.send(release(None, 12, KEY, action="clear")) == Status.OK
    assert keyed.model() == V0.data
    keyed.boot()
    assert keyed.model() == V0.data
    assert keyed.refuses(update(None, V2, 11, KEY)) == Status.SEQUENCE
    assert keyed.install(update(V0, V1, 13, KEY)).model() == V1.data
