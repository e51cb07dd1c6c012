import pytest

from blobtool.errors import BlobtoolError
from blobtool.release import PrivateKey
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
