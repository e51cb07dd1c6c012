from contextlib import closing

import pytest

from blobtool.errors import BlobtoolError
from blobtool.release import PrivateKey
from service.core.settings import Settings
from service.startup import connect
from service.upkeep.restoring import restore_backup
from service.upkeep.saving import save_backup
from tests.service.harness import sha


def test_a_backup_replaces_an_earlier_one_but_none_of_the_services_files(start, tmp_path):
    key, data = tmp_path / "elsewhere.pem", tmp_path / "data"
    key.write_bytes(PrivateKey.generate().to_pem())
    service = start(signing_key=key)
    service.push(1)
    names = "service.db", "service.db-wal", "jobs.db", "admin.token", f"files/blobs/{sha(1)}"
    for path in key, data / "files" / ".." / "signing.pub", *(data / name for name in names):
        with pytest.raises(BlobtoolError, match="own files"):
            save_backup(service.context, path)
    for _ in range(2):
        assert save_backup(service.context, data / "nightly").rows["versions"] == 1


def test_a_backup_holds_the_key_in_use_or_is_refused(start, tmp_path):
    data, spare, backup = tmp_path / "data", tmp_path / "spare.pem", tmp_path / "backup.zip"
    spare.write_bytes((key := PrivateKey.generate()).to_pem())
    start()
    service = start(signing_key=spare)
    for wrong in None, tmp_path / "absent.pem":
        with (
            closing(connect(Settings(data=data, signing_key=wrong))) as context,
            pytest.raises(BlobtoolError, match=f"{key.public.id}.*BLOB_SERVICE_SIGNING_KEY"),
        ):
            save_backup(context, backup)
    assert not backup.exists()
    save_backup(service.context, backup)
    with (
        closing(connect(Settings(data=tmp_path / "new", signing_key=data / "signing.pem"))) as new,
        pytest.raises(BlobtoolError, match="not the backup's key"),
    ):
        restore_backup(new, backup)
    with closing(connect(Settings(data=tmp_path / "new"))) as new:
        restore_backup(new, backup)
    assert start(data=tmp_path / "new").context.public_key.id == key.public.id
