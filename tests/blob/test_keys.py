import pytest

from blobtool.blob import key_changes, pack
from blobtool.blob.settings import parse_keys, read_attachments, read_key_file
from blobtool.errors import BlobtoolError
from tests.blob.fuzz import KEYS, small_model

MODEL = small_model()


def test_keys_keep_their_types_in_any_order():
    keys = KEYS | {"one": 1.0, "ints": [1, -(2**63)], "floats": [0.1], "none": [], "mix": [1, "a"]}
    blob = pack(MODEL, keys=keys)
    assert repr(blob.keys) == repr(dict(sorted(keys.items())))
    assert pack(MODEL, keys=dict(reversed(keys.items()))) == blob


def test_keys_move_no_weights():
    plain, keyed = pack(MODEL), pack(MODEL, keys=KEYS)
    assert keyed.sha256 != plain.sha256
    assert keyed.data[40 : len(plain.data)] == plain.data[40:]


def deep(levels):
    return [deep(levels - 1)] if levels else 1


@pytest.mark.parametrize(
    "keys",
    [{"": 1}, {"a\n": 1}, {"n" * 256: 1}, {"\udcff": 1}, {"f": 1}]
    + [{"a": value} for value in (float("nan"), 2**63, "a\0b", "\udcff", [1e999], deep(33))],
    ids=ascii,
)
def test_keys_that_firmware_could_not_read_are_refused(keys):
    with pytest.raises(BlobtoolError):
        pack(MODEL, keys=keys, attachments={"f": b""})


def test_changes():
    old = pack(MODEL, keys={"same": 1, "type": 1, "gone": "x"}, attachments={"labels": b"a"})
    new = pack(MODEL, keys={"same": 1, "type": 1.0, "new": None}, attachments={"labels": b"b"})
    changes = key_changes(old, new)
    assert [change[:2] for change in changes] == [
        ("gone", "removed"),
        ("labels", "changed"),
        ("new", "added"),
        ("type", "changed"),
    ]
    assert str(changes[-1]) == "type: 1 -> 1.0"


@pytest.mark.parametrize(
    ("text", "value", "warns"),
    [
        ("0.8", 0.8, False),
        (" .5", 0.5, False),
        ("-12", -12, False),
        ("1e-3", 0.001, False),
        ("True", True, False),
        ("007", "007", False),
        ("1.2.3", "1.2.3", False),
        ("12e4567", "12e4567", False),
        ("nan", "nan", False),
        ("a=b", "a=b", False),
        ("", "", False),
        ('"12"', "12", False),
        ('["yes", "no"]', ["yes", "no"], False),
        ("1.10", 1.1, True),
        ("0,8", "0,8", True),
    ],
)
def test_typed_values(text, value, warns):
    warnings = []
    assert repr(parse_keys([f"key={text}"], warnings.append)) == repr({"key": value})
    assert bool(warnings) == warns


@pytest.mark.parametrize("pairs", [["a"], ["a=1", "a=2"], ["a=[yes,no]"]])
def test_unclear_pairs(pairs):
    with pytest.raises(BlobtoolError):
        parse_keys(pairs, print)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_key_files(tmp_path, encoding):
    (tmp_path / "k").write_bytes('{\r\n"é": [1, 2]}\r\n'.encode(encoding))
    assert read_key_file(tmp_path / "k") == {"é": [1, 2]}


@pytest.mark.parametrize(
    ("text", "words"), [("[1]", "one object"), ('{"a":1,"a":2}', "twice"), ("{\n'a'}", "line 2")]
)
def test_bad_key_files(tmp_path, text, words):
    (tmp_path / "k").write_text(text)
    with pytest.raises(BlobtoolError, match=words):
        read_key_file(tmp_path / "k")


def test_attachments_lose_their_folder(tmp_path):
    path = tmp_path / "a=b.txt"
    path.write_bytes(b"x")
    assert read_attachments([str(path), f"labels={path}"]) == {"a=b.txt": b"x", "labels": b"x"}
    with pytest.raises(BlobtoolError, match="two files"):
        read_attachments([str(path), str(path)])
