from dataclasses import replace

import pytest

from blobtool.errors import BlobtoolError
from blobtool.gate import check_release
from blobtool.release import (
    Abilities,
    Needs,
    NewerReleaseError,
    Partition,
    Release,
    ReleaseError,
    sign,
    verify,
)
from blobtool.release.needs import UnknownNeed, known_names, name_id

DEVICE = Abilities(
    product="doorbell",
    accelerator="*",
    partitions=[
        Partition(name="model", slot_size=50_000, address=0x9000_0000, interface="*", floor=7),
        Partition(name="wake", slot_size=4096, slots=1, window=8192),
    ],
)


def test_round_trips(release, key):
    clear = Release("p", "m", 2**32 - 1, action="clear")
    retire = Release("p", "m", 0, action="retire-key", retired_key="12" * 8)
    for original in release, clear, retire, sign(release, key), sign(retire, key):
        assert Release.parse(original.to_bytes() + b"a patch") == original


def test_needs_from_the_future_survive_and_stay_signed(release, key):
    needs = Needs(operators=("MY_OP",), unknown=(UnknownNeed(99, False, b"later"),))
    data = sign(replace(release, needs=needs), key).to_bytes()
    parsed = Release.parse(data)
    assert parsed.needs == replace(needs, operators=(f"#{name_id('MY_OP'):04x}",))
    assert replace(parsed).to_bytes() == data
    assert verify(parsed, [key.public]) == key.public


def test_no_two_known_operators_share_an_id():
    assert len({name_id(name) for name in known_names()}) == len(known_names()) > 200


def test_the_longest_names_leave_room_for_forty_operators(release, key):
    needs = replace(release.needs, operators=tuple(sorted(known_names()))[:40], graph="00" * 8)
    assert sign(replace(release, product="p" * 32, partition="m" * 16, needs=needs), key)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"product": ""}, "product's name"),
        ({"product": "é" * 17}, "1 to 32 bytes"),
        ({"partition": "a\0b"}, "partition's name"),
        ({"sequence": -1}, "sequence number"),
        ({"sequence": 2**32}, "sequence number"),
        ({"size": 0}, "not empty"),
        ({"sha256": "ab"}, "64 lower-case"),
        ({"key_id": "00" * 8}, "no signature"),
        ({"needs": Needs(interface="x" * 250)}, "room for 320"),
        ({"needs": Needs(interface="x" * 256)}, "interface takes 256"),
    ],
)
def test_what_cannot_be_encoded_is_named(release, change, words):
    with pytest.raises(ReleaseError, match=words):
        replace(release, **change).to_bytes()


def test_a_key_cannot_retire_itself(key):
    with pytest.raises(ReleaseError, match="retire itself"):
        sign(Release("p", "m", 1, action="retire-key", retired_key=key.public.id), key)


@pytest.mark.parametrize(("at", "words"), [(4, "version 9"), (5, "algorithm 9"), (56, "action 9")])
def test_a_newer_release_is_refused_by_name(release, at, words):
    data = bytearray(release.to_bytes())
    data[at] = 9
    with pytest.raises(NewerReleaseError, match=words):
        Release.parse(bytes(data))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"product": "kettle"}, "product kettle, not doorbell"),
        ({"partition": "other"}, "no partition other"),
        ({"sequence": 6}, "below the device's floor of 7"),
        ({"size": 50_001}, "the slot holds 50,000"),
    ],
)
def test_refusals_in_words(release, key, change, words):
    device = DEVICE.model_copy(update={"key_ids": (key.public.id,)})
    assert refusals(sign(release, key), device) == []
    [reason] = refusals(sign(replace(release, **change), key), device)
    assert words in reason


def refusals(release, device):
    return [finding.message for finding in check_release(release, device)]


def test_refusals_about_keys(release, key):
    assert refusals(release, DEVICE) == ["the device takes only signed releases"]
    [reason] = refusals(sign(release, key), DEVICE.model_copy(update={"key_ids": ("00" * 8,)}))
    assert f"not {key.public.id}" in reason


def test_a_partition_is_found_by_name_or_address():
    assert DEVICE.partition("wake").slots == 1
    assert DEVICE.partition("0x90000000").name == "model"
    for name in None, "other":
        with pytest.raises(BlobtoolError, match="Choose one of: model, wake"):
            DEVICE.partition(name)


def test_each_partition_has_its_kind_of_patch():
    assert (DEVICE.profile("model").window, DEVICE.profile("wake").window) == (0, 8192)


def test_a_newer_device_may_report_more():
    assert Abilities.model_validate(DEVICE.model_dump() | {"later": 1}) == DEVICE
