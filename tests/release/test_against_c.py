"""Python and the firmware read the same bytes the same way, with either crypto library."""

import hashlib
import random
from collections import Counter
from dataclasses import replace

import pytest

from blobtool.gate import check_needs
from blobtool.release import (
    Abilities,
    Needs,
    NewerReleaseError,
    Partition,
    PrivateKey,
    Release,
    ReleaseError,
    sign,
)
from blobtool.release.needs import UnknownNeed

ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
HASHES = "0123456789abcdef", "0123456789abcdee"
OPERATORS = "ADD", "ADD_N", "CONV_2D", "ethos-u", "MyÖp"
WORDS = {
    "UNKNOWN_NEED": "is unknown",
    "FORMAT": "format",
    "ACCELERATOR": "accelerator",
    "INTERFACE": "interface",
    "IO": "inputs and outputs",
    "GRAPH": "graph",
    "QUANTIZATION": "quantization",
    "OPERATOR": "lacks the operator",
    "ARENA": "arena",
}


@pytest.mark.parametrize(("size", "piece"), [(0, 1), (55, 1), (64, 64), (100_001, 777)])
def test_adapter_hashes_like_hashlib(c, size, piece):
    data = random.Random(size).randbytes(size)
    assert c.sha256(data, piece) == hashlib.sha256(data).digest()


def test_c_reads_the_fields(c, release, key):
    data = sign(release, key).to_bytes()
    status, view = c.parse(data + b"a patch")
    assert (status, view.size, view.sequence, view.blob_size) == ("OK", len(data), 7, 50_000)
    assert bytes(view.subject[:32]).hex() == release.sha256
    assert bytes(view.key_id[:8]).hex() == key.public.id


def test_c_reads_the_other_actions(c, key):
    clear = Release("p", "m", 1, action="clear")
    retire = Release("p", "m", 1, action="retire-key", retired_key=HASHES[0])
    assert c.parse(clear.to_bytes())[1].action == 1
    view = c.parse(sign(retire, key).to_bytes())[1]
    assert (view.action, bytes(view.subject[:8]).hex()) == (2, HASHES[0])


def test_only_the_signer_is_accepted(c, release):
    # More checks than PSA has key slots, so a leaked slot would show.
    for key in (PrivateKey.generate() for _ in range(70)):
        assert c.verify(sign(release, key).to_bytes(), key.public.point) == "OK"
    assert c.verify(sign(release, PrivateKey.generate()).to_bytes(), key.public.point) == "KEY"
    assert c.verify(release.to_bytes(), key.public.point) == "UNSIGNED"


def test_every_byte_is_covered_by_the_signature(c, release, key):
    data = sign(release, key).to_bytes()
    for at in range(len(data)):
        changed = data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]
        assert c.verify(changed, key.public.point) != "OK", at


@pytest.mark.parametrize("r", [0, 1, ORDER, 2**256 - 1])
@pytest.mark.parametrize("s", [0, 1, ORDER, 2**256 - 1])
def test_degenerate_signatures_are_refused(c, release, key, r, s):
    forged = replace(sign(release, key), signature=r.to_bytes(32) + s.to_bytes(32))
    assert c.verify(forged.to_bytes(), key.public.point) == "SIGNATURE"


def test_a_key_that_is_not_on_the_curve_accepts_nothing(c, release, key):
    point = b"\x04" + bytes(64)
    forged = replace(sign(release, key), key_id=hashlib.sha256(point).hexdigest()[:16])
    assert c.verify(forged.to_bytes(), point) == "SIGNATURE"


@pytest.mark.parametrize(
    ("product", "partition", "verdict"),
    [
        ("doorbell", "model", "OK"),
        ("door", "model", "PRODUCT"),
        ("doorbellm", "odel", "PRODUCT"),
        ("doorbell", "model2", "PARTITION"),
        ("doorbell", "", "PARTITION"),
    ],
)
def test_names_match_whole(c, release, product, partition, verdict):
    assert c.is_for(release.to_bytes(), product, partition) == verdict


def parse_in_python(data):
    try:
        Release.parse(data)
    except NewerReleaseError:
        return "NEWER"
    except ReleaseError as error:
        return "DAMAGED" if "damaged" in str(error) else "FOREIGN"
    return "OK"


def test_parsers_agree_on_damaged_bytes(c, release, key):
    rng, seen = random.Random(1), Counter()
    originals = release.to_bytes(), sign(release, key).to_bytes()
    for _ in range(10_000):
        data = bytearray(rng.choice(originals))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 8, 0x89, rng.randrange(256)])
        data = bytes(data[: rng.choice([None, None, None, rng.randrange(len(data))])])
        verdict = c.parse(data)[0]
        assert parse_in_python(data) == verdict, data.hex()
        seen[verdict] += 1
    assert set(seen) == {"OK", "NEWER", "DAMAGED", "FOREIGN"}


def random_needs(rng):
    def sometimes(*values):
        return rng.choice(values) if rng.random() < 0.25 else None

    return Needs(
        sometimes("tflite", "circle"),
        sometimes("ethos-u55-128", "ethos-u55-12"),
        sometimes("a", "ab", "", "*"),
        *(sometimes(*HASHES) for _ in range(3)),
        tuple(rng.sample(OPERATORS, rng.randint(0, 2))),
        sometimes(0, 1000, 1001),
        (UnknownNeed(rng.randint(9, 127), rng.random() < 0.5, b"x"),) if sometimes(1) else (),
    )


def random_device(rng):
    def sometimes(*values):
        return rng.choice([*values, "*", ""]) if rng.random() < 0.5 else None

    spellings = HASHES[0], HASHES[0].upper() + "99", HASHES[0][:-1]
    partition = Partition(
        name="model",
        slot_size=1,
        interface=sometimes("a", "ab"),
        arena=rng.choice([None, 0, 1001]),
        **{name: sometimes(*spellings) for name in ("io", "graph", "quantization")},
    )
    return Abilities(
        product="doorbell",
        format=sometimes("tflite", "circle"),
        accelerator=sometimes("ethos-u55-128"),
        operators=rng.choice([None, rng.sample(OPERATORS, rng.randint(0, 5))]),
        arena=rng.choice([None, 1000]),
        partitions=[partition],
    )


def test_the_host_predicts_the_first_unmet_need(c, release):
    rng, seen = random.Random(2), Counter()
    for _ in range(5_000):
        device, data = random_device(rng), replace(release, needs=random_needs(rng)).to_bytes()
        verdict = c.check_needs(data, device)
        unmet = check_needs(Release.parse(data).needs, device, device.partition())
        words = [finding.message for finding in unmet]
        assert WORDS[verdict] in words[0] if verdict != "OK" else not words, (data.hex(), device)
        seen[verdict] += 1
    assert set(seen) == {"OK", *WORDS}
