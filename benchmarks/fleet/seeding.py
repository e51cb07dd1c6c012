"""A large fleet, quickly: one device is enrolled through the API, and its rows are copied."""

import hashlib

from sqlalchemy import Connection, NullPool, create_engine, event, text

from blobtool.api.devices import NewDevice
from blobtool.api.rollouts import Phase, RolloutPlan
from blobtool.api.updates import Status
from blobtool.client import Client
from blobtool.release import Abilities, Partition
from service.fleet.tables import DeviceRow, PartitionRow
from tests.system.versions import EXAMPLE, series

MODEL = "model"
VERSIONS = 5
POLL = 'wrk.format("GET", "/v1/d/poll", {Authorization = "Bearer bd_" .. n})'


def token_of(number: int) -> str:
    return f"bd_{number}"


def seed(admin: Client, database: str, count: int) -> list[str]:
    """Devices 1 to `count` on five versions, the first half tagged `north` and the rest `south`.

    Returns the hashes of those versions, and of a sixth that none runs.
    """
    blobs = series([EXAMPLE], VERSIONS + 1)
    hashes = [admin.versions.push(MODEL, blob.data).sha256 for blob in blobs]
    key = admin.releases.signing_key().key_id
    place = Partition(name="model", slot_size=1 << 20, active=hashes[0], floors={key: 0})
    abilities = Abilities(product="meter", key_ids=(key,), partitions=(place,))
    admin.devices.add(NewDevice(name="pattern", tags=["north"], attributes={"region": "eu"}))
    with Client(admin.server, admin.devices.issue_token("pattern").token) as device:
        device.device_api().send_status(Status(abilities=abilities))
    engine = create_engine(
        database.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool
    )
    if engine.name == "sqlite":
        event.listen(engine, "connect", lambda raw, _: raw.create_function("digest", 1, _digest))
    with engine.begin() as connection:
        _copy(connection, count, hashes[:VERSIONS])
    admin.devices.remove("pattern")
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(text("ANALYZE" if engine.name == "sqlite" else "VACUUM ANALYZE"))
    return hashes


def plan(sha256: str, tag: str, *phases: float) -> RolloutPlan:
    steps = [Phase(percent=percent) for percent in phases]
    return RolloutPlan(model=MODEL, version=sha256, target={"tags": [tag]}, phases=steps)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _copy(connection: Connection, count: int, hashes: list[str]) -> None:
    token, half = "('bd_' || n)", f"CASE WHEN n <= {count // 2} THEN 'north' ELSE 'south' END"
    if connection.dialect.name == "sqlite":
        digest, tags = f"digest({token})", f"replace(tags, 'north', {half})"
    else:
        digest = f"encode(sha256({token}::bytea), 'hex')"
        tags = f"replace(tags::text, 'north', {half})::json"
    numbers = f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})"
    changed = {"name": "'d' || n", "token_digest": digest, "tags": tags}
    changed["labels"] = f"replace(labels, 'north', {half})"
    connection.execute(text(f"{numbers} {_insert(DeviceRow, changed)} FROM devices p, s"))
    versions = " ".join(f"WHEN {index} THEN '{sha256}'" for index, sha256 in enumerate(hashes))
    changed = {"device_id": "d.id", "active": f"CASE d.id % {len(hashes)} {versions} END"}
    source = "FROM partitions p, devices d WHERE d.name != 'pattern'"
    connection.execute(text(f"{_insert(PartitionRow, changed)} {source}"))


def _insert(table: type[DeviceRow | PartitionRow], changed: dict[str, str]) -> str:
    names = [column.name for column in table.__table__.columns if column.name != "id"]
    values = ", ".join(changed.get(name, f"p.{name}") for name in names)
    return f"INSERT INTO {table.__tablename__} ({', '.join(names)}) SELECT {values}"
