"""PostgreSQL as operators really set it up."""

import secrets

import pytest

from blobtool.api.devices import NewDevice
from blobtool.delta import apply
from tests.service.harness import blob, refused, sha
from tests.service.servers import PgBouncer
from tests.support import assert_refused, run
from tests.system.processes import Api, as_variables, clean_environment

pytestmark = pytest.mark.long


def assert_makes_patches(data, count=1, **settings):
    with Api(data, **settings) as api, api.admin() as admin:
        for number in range(1, count + 1):
            admin.versions.push("digits", blob(number).data)
            admin.devices.add(NewDevice(name=f"d{number}"))
            assert apply(None, admin.versions.patch(None, sha(number))) == blob(number).data
    log = api.log.read_text()
    assert '"level": "error"' not in log and "prepared statement" not in log, log


def test_a_url_may_leave_the_database_to_its_default(postgres, tmp_path):
    postgres.execute("CREATE DATABASE test")  # Named after the role.
    assert_makes_patches(tmp_path / "data", database_url=postgres.url("").rstrip("/"))


def test_a_role_that_may_not_make_the_queues_schema_is_told_what_to_grant(postgres, tmp_path):
    role, owners = f"role_{secrets.token_hex(4)}", postgres.new_database()["database_url"]
    database = owners.rpartition("/")[2]
    postgres.execute(f"CREATE ROLE {role} LOGIN; GRANT ALL ON SCHEMA public TO {role}", database)
    settings = {"database_url": owners.replace("test@", f"{role}@")}
    environment = clean_environment(**as_variables(settings | {"port": 0, "log_level": "error"}))
    for command in "serve", "worker":
        result = run("blob-service", command, "--data", tmp_path / "data", env=environment)
        assert_refused(result, "job queue", role)
        assert result.stdout == ""
    postgres.execute(result.stderr.partition("run: ")[2], database)
    assert_makes_patches(tmp_path / "data", **settings)


def test_pgbouncer_in_transaction_mode(postgres, start, tmp_path):
    with PgBouncer(postgres) as pooler:
        settings = pooler.new_database()
        # The driver would prepare a statement on its sixth use.
        assert_makes_patches(tmp_path / "data", 8, **settings)
        service = start(**settings)
        devices = service.fleet(10, prefix="pooled-")
        rollout = service.roll_out(2)
        assert all(device.update() for device in devices)
        assert not any(device.poll() for device in devices * 3)
        service.tick()
        assert service.get(rollout)["progress"]["confirmed"] == 10


def test_a_direct_connection_keeps_its_prepared_statements(postgres, start):
    with start(**postgres.new_schema()).context.database.engine.connect() as connection:
        assert connection.connection.driver_connection.prepare_threshold is not None


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf8(postgres, start, encoding):
    service = start(**postgres.new_database(f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0"))
    device = service.device("Tür", tags=["Köln"])
    service.patch("/v1/devices/Tür", {"attributes": {"größe": "groß"}})
    service.push(1, 2)
    service.roll_out(2, target={"tags": ["Köln"]})
    assert device.update()["sha256"] == sha(2)
    export = service.send("GET", "/v1/devices.csv").content
    assert "größe" in export.decode()
    assert service.post("/v1/devices.csv", content=export)["unchanged"] == 1
    answer = service.send("POST", "/v1/devices", {"name": "門"})
    if encoding == "LATIN1":
        refused(answer, 422, "encoding")
    else:
        assert answer.json()["name"] == "門"
