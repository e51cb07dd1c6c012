import re
import zipfile
from contextlib import closing

import pytest

from blobtool.errors import BlobtoolError
from service.core.settings import Settings
from service.startup import connect
from service.upkeep.restoring import restore_backup
from service.upkeep.saving import save_backup
from tests.service.harness import blob, sha

PAGES = (
    "models/digits/versions",
    "devices",
    "rollouts",
    "releases",
    "tokens",
    "audit",
    "signing-key",
)


def restore(path, settings):
    with closing(connect(Settings(**settings))) as context:
        restore_backup(context, path)


def pages(service):
    """Less the events of restoring and resuming."""
    service.tick(0)
    found = {page: service.get(f"/v1/{page}") for page in PAGES}
    holding = "fleet.restored", "fleet.resumed", "rollout.paused", "rollout.resumed"
    found["audit"] = [e for e in service.get("/v1/audit")["items"] if e["action"] not in holding]
    return found


def test_a_rollout_goes_on_after_moving_to_another_set_up_and_back(start, new_backend, tmp_path):
    service = start()
    service.push(1, 2)
    done, busy, waiting = service.fleet(3)
    service.roll_out()
    done.update()
    offer = busy.poll()
    before = pages(service)
    for name, backend in ("there", new_backend()), ("back", {}):
        save_backup(service.context, tmp_path / "backup.zip")
        restore(tmp_path / "backup.zip", {"data": tmp_path / name} | backend)
        token, service = service.token, start(data=tmp_path / name, **backend)
        service.token = token
        for device in busy, waiting:
            device.service, device.api.http = service, service.http
        assert busy.poll() is None and service.post("/v1/fleet/resume")["rollouts"] == [1]
        assert pages(service) == before
        assert busy.poll() == offer
        if name == "there":
            assert waiting.update()["sha256"] == sha(2) and service.device("new").update()
            before = pages(service)
    assert busy.update() and busy.model == blob(2).data


def test_bad_backups_are_refused_and_a_good_one_then_restores(start, tmp_path):
    service, good, bad = start(), tmp_path / "good.zip", tmp_path / "bad.zip"
    service.push(1)
    save_backup(service.context, good)
    with zipfile.ZipFile(good) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    target = {"data": tmp_path / "new"}
    for name, data, words in [
        ("backup.json", b'{"format": 2}', "format 2"),
        ("backup.json", re.sub(rb'"0\d{3}"', b'"0999"', entries["backup.json"]), "schema 0999"),
        (f"blobs/{sha(1)}", blob(2).data, "damaged"),
        ("tables/tokens.jsonl", b"", "damaged"),
    ]:
        with zipfile.ZipFile(bad, "w") as archive:
            for entry in (entries | {name: data}).items():
                archive.writestr(*entry)
        with pytest.raises(BlobtoolError, match=words):
            restore(bad, target)
    bad.write_bytes(good.read_bytes()[:-100])
    with pytest.raises(BlobtoolError, match="damaged"):
        restore(bad, target)
    restore(good, target)
    with pytest.raises(BlobtoolError, match="already"):
        restore(good, target)
