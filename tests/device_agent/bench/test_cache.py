import hashlib
import os

from device_agent.bench.cache import BlobCache


def name(data):
    return hashlib.sha256(data).hexdigest()


def test_it_lies_under_xdg_cache_home(tmp_path):
    BlobCache().put(b"blob")
    assert (tmp_path / "cache/blobtool/blobs" / f"{name(b'blob')}.blob").read_bytes() == b"blob"


def test_the_blobs_used_longest_ago_go_first(tmp_path):
    cache, blobs = BlobCache(tmp_path, limit=350), [bytes([n]) * 100 for n in range(4)]
    for age, blob in enumerate(blobs[:3]):
        cache.put(blob)
        os.utime(tmp_path / f"{name(blob)}.blob", (age, age))
    cache.get(name(blobs[0]))
    cache.put(blobs[3])
    assert [cache.get(name(blob)) for blob in blobs] == [blobs[0], None, blobs[2], blobs[3]]


def test_a_base_and_its_successor_stay_whatever_their_size(tmp_path):
    cache = BlobCache(tmp_path, limit=1)
    for blob in b"old", b"new":
        cache.put(blob)
    assert (cache.get(name(b"old")), cache.get(name(b"new"))) == (b"old", b"new")


def test_a_damaged_entry_is_replaced(tmp_path):
    (tmp_path / f"{name(b'blob')}.blob").write_bytes(b"blub")
    cache = BlobCache(tmp_path)
    assert cache.get(name(b"blob")) is None
    cache.put(b"blob")
    assert cache.get(name(b"blob")) == b"blob"
