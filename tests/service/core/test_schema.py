import re

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from blobtool.errors import BlobtoolError
from service.core.settings import PREFIX, Settings, load_settings
from service.startup import open_context
from service.tables import metadata
from tests.service.harness import refused
from tests.support import ROOT


def test_the_migrations_match_the_models(service):
    with service.context.reading() as tx:
        context = MigrationContext.configure(tx.session.connection(), opts={"compare_type": True})
        assert compare_metadata(context, metadata) == []


def test_a_newer_database_is_refused_by_name(service, start):
    with service.context.writing() as tx:
        tx.session.execute(text("UPDATE alembic_version SET version_num = '0999'"))
    with pytest.raises(BlobtoolError, match=r"schema 0999.*Upgrade"):
        start(**service.settings)


def test_an_outage_of_the_database_is_a_503_that_passes(start, postgres):
    service = start(**postgres.new_database())
    device = service.device()
    assert device.poll() is device.poll() is None
    with service.context.reading() as tx:
        name = tx.session.scalar(text("SELECT current_database()"))
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    ending = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{}'"
    postgres.execute(ending.format(name))
    refused(device.api.send("GET", "/v1/d/poll"), 503, "database")
    refused(service.http.get("/readyz"), 503)
    assert service.http.get("/healthz").status_code == 200
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert device.poll() is None


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"poll_seconds": "soon"}, "BLOB_SERVICE_POLL_SECONDS"),
        ({"public_url": "fleet.example"}, "BLOB_SERVICE_PUBLIC_URL"),
        ({"database_url": "mysql://user:secret@127.0.0.1/x"}, "postgresql://"),
        ({"data": __file__}, "data folder"),
    ],
)
def test_wrong_settings_are_named(given, words, tmp_path):
    with pytest.raises(BlobtoolError, match=words) as refusal:
        open_context(load_settings(**{"data": tmp_path} | given))
    assert "secret" not in str(refusal.value)


def test_the_manual_has_every_setting_and_route(start):
    docs = {n: (ROOT / "docs" / f"{n}.md").read_text(encoding="utf-8") for n in ("service", "api")}
    assert PREFIX in docs["service"]
    assert [
        name for name in Settings.model_fields if f"`{name.upper()}`" not in docs["service"]
    ] == []
    listed = re.findall(r"`(/[^` ]*)`", docs["api"])
    for path, operations in start().app.openapi()["paths"].items():
        assert re.match(r"(/v1)?/[\w-]+", path)[0] in listed
        assert all(operation.get("description") for operation in operations.values()), path


def test_a_damaged_database_is_one_line(tmp_path):
    (tmp_path / "service.db").write_bytes(b"not a database" * 100)
    with pytest.raises(BlobtoolError, match="file is not a database"):
        open_context(Settings(data=tmp_path))
