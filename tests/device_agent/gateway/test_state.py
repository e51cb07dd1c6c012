"""Downloads, the journal and the waits, each by itself."""

import hashlib
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from blobtool.api.updates import Offer, Report
from blobtool.client import Unavailable
from blobtool.errors import BlobtoolError
from device_agent.gateway.downloads import Downloads
from device_agent.gateway.journal import Journal
from device_agent.gateway.visits import wait_after_failure
from tests.support import ROOT

DATA = bytes(range(250)) * 4


def offer_of(data, **changes):
    facts = {"attempt": 1, "partition": "m", "sha256": "", "kind": "full", "url": ""}
    return Offer(
        **facts | {"size": len(data), "digest": hashlib.sha256(data).hexdigest()} | changes
    )


class Source:
    def __init__(self, data, breaks_at=None):
        self.data, self.breaks_at, self.starts = data, breaks_at, []

    def __call__(self, offer, start):
        self.starts.append(start)
        yield self.data[start : self.breaks_at]
        if self.breaks_at:
            self.breaks_at = None
            raise Unavailable("cut off")


def test_a_cut_download_resumes_after_a_restart(tmp_path):
    source = Source(DATA, breaks_at=300)
    with pytest.raises(Unavailable):
        Downloads(tmp_path, 5000).get(offer_of(DATA), source)
    for _ in range(2):
        assert Downloads(tmp_path, 5000).get(offer_of(DATA), source) == DATA
    assert source.starts == [0, 300]


@pytest.mark.parametrize("kept", [b"x" * 10, b"x" * 1000, DATA + b"x"], ids=len)
def test_a_damaged_file_is_fetched_again(tmp_path, kept):
    (tmp_path / offer_of(DATA).digest).write_bytes(kept)
    assert Downloads(tmp_path, 5000).get(offer_of(DATA), Source(DATA)) == DATA


@pytest.mark.parametrize("served", [DATA[::-1], DATA * 2, DATA[:-1]], ids=len)
def test_wrong_bytes_reach_no_device(tmp_path, served):
    with pytest.raises(BlobtoolError, match="damaged"):
        Downloads(tmp_path, 5000).get(offer_of(DATA), Source(served))
    assert not any(tmp_path.iterdir())


def test_a_digest_is_never_a_path(tmp_path):
    with pytest.raises(BlobtoolError, match="malformed"):
        Downloads(tmp_path / "cache", 5000).get(offer_of(DATA, digest="../x"), Source(DATA))


def test_the_cache_stays_within_its_limit_but_keeps_the_newest(tmp_path):
    for limit, files in (2500, 2), (0, 1):
        downloads = Downloads(tmp_path, limit)
        for data in [bytes([number]) * 1000 for number in range(4)]:
            downloads.get(offer_of(data), Source(data))
            assert (tmp_path / offer_of(data).digest).exists()
        assert len(list(tmp_path.iterdir())) == files


def test_gateways_that_share_a_folder_keep_their_reports_apart(tmp_path):
    with closing(Journal(tmp_path / "j", "a")) as a, closing(Journal(tmp_path / "j", "b")) as b:
        for state in "trial", "trial", "confirmed":
            a.add("door", Report(attempt=1, state=state))
        assert [entry.report.state for entry in a.waiting("door")] == ["trial", "confirmed"]
        assert a.waiting("gate") == b.waiting() == []


def test_the_first_releases_journal_opens_and_a_newer_one_is_refused(tmp_path):
    path = shutil.copy(ROOT / "tests" / "golden" / "gateway" / "journal.db", tmp_path / "j")
    with closing(Journal(path, "hall")) as journal:
        assert [(e.device, e.report.attempt, e.report.state) for e in journal.waiting()] == [
            ("door", 7, "trial"),
            ("door", 7, "confirmed"),
        ]
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(BlobtoolError, match="format version 2"):
        Journal(path, "hall")
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(BlobtoolError, match="cannot use"):
        Journal(path, "hall")


def test_back_off_doubles_up_to_a_ceiling_and_obeys_the_service():
    chance = random.Random(1)
    for failures, ceiling in (1, 1), (4, 8), (10, 300), (10**6, 300):
        waits = [wait_after_failure(failures, 0, chance) for _ in range(100)]
        assert ceiling / 2 <= min(waits) < ceiling * 0.6 < ceiling * 0.9 < max(waits) <= ceiling
    assert wait_after_failure(1, 900, chance) > 900
