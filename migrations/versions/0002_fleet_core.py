"""The fleet's clock, each partition's history, and what rollouts remember of their evidence."""

import json
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_DEFAULTS: dict[type, Any] = {bool: sa.Boolean(), int: WHOLE, float: sa.Double(), str: TEXT}
_REMEMBERED = 8


def add(table: str, **defaults: Any) -> None:
    for name, value in defaults.items():
        kind = _DEFAULTS.get(type(value), sa.JSON())
        text = value if isinstance(value, str) else json.dumps(value)
        default = sa.false() if value is False else sa.true() if value is True else text
        op.add_column(table, sa.Column(name, kind, nullable=False, server_default=default))


def rows(sql: str, **values: Any) -> Any:
    return op.get_bind().execute(sa.text(sql), values)


def as_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def upgrade() -> None:
    start_uptime()
    add("instance", registry_generation=0)
    op.execute("ALTER TABLE devices RENAME COLUMN build_id TO firmware_id")
    op.add_column("devices", sa.Column("board", TEXT))
    with op.batch_alter_table("readings") as readings:
        readings.alter_column("value", existing_type=sa.Double(), nullable=True)
    with op.batch_alter_table("updates") as updates:
        updates.alter_column("delta_id", existing_type=WHOLE, nullable=True)
    upgrade_attempts()
    upgrade_partitions()
    upgrade_rollouts()


def start_uptime() -> None:
    """It goes on from the last sign of life, so that stored deadlines keep their meaning."""
    op.create_table(
        "uptime",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    signs = "SELECT max(counted_at) FROM rollouts", "SELECT max(updated_at) FROM attempts"
    seconds = max(rows(sql).scalar() or 1.0 for sql in signs)
    rows("INSERT INTO uptime VALUES (1, :seconds)", seconds=seconds)


def upgrade_attempts() -> None:
    add("attempts", action="install", sequence=0, received=0, patience=3600.0, changed_at=0.0)
    add("attempts", is_renumbered=False, is_unable=False, has_stale_failure=False)
    op.add_column("attempts", sa.Column("key_id", TEXT))
    release = (
        "FROM updates JOIN releases ON releases.id = updates.release_id "
        "WHERE updates.id = attempts.update_id"
    )
    op.execute(
        f"UPDATE attempts SET key_id = (SELECT nullif(releases.key_id, '') {release}), "
        f"sequence = coalesce((SELECT releases.sequence {release}), 0), changed_at = updated_at"
    )
    # Devices that were offered nothing are incompatible, and have not failed.
    op.execute("UPDATE attempts SET counts = false WHERE state = 'failed' AND update_id IS NULL")
    op.drop_index("ix_attempts_rollout_updated_at", "attempts")
    op.create_index("ix_attempts_rollout_changed_at", "attempts", ["rollout", "changed_at"])


def upgrade_partitions() -> None:
    op.execute("ALTER TABLE partitions RENAME COLUMN state TO details")
    add("partitions", peers="", history="", returns=0, is_pin_forced=False, is_held=False)
    op.add_column("partitions", sa.Column("lost_below", WHOLE))
    unreported = "SELECT id FROM devices WHERE firmware_id IS NULL"
    op.execute(f"UPDATE partitions SET position = -1 WHERE device_id IN ({unreported})")
    fill_histories()
    last = "FROM attempts WHERE partition_id = partitions.id AND cause IN ('rollout', 'pin')"
    op.execute(
        "UPDATE partitions SET history = lost || ':', "
        f"lost_below = (SELECT max(sequence) {last}), "
        f"installed_by = (SELECT coalesce(rollout, 0) {last} ORDER BY id DESC LIMIT 1) "
        "WHERE lost IS NOT NULL"
    )
    fill_peers()
    op.drop_column("partitions", "previous")
    op.drop_column("partitions", "lost")


def fill_histories() -> None:
    installs = rows(
        "SELECT p.id, p.active, p.installed_by, p.previous, a.new, a.old, a.rollout "
        "FROM partitions p JOIN attempts a ON a.partition_id = p.id "
        "WHERE p.previous IS NOT NULL AND a.state = 'confirmed' AND a.cause IN ('rollout', 'pin') "
        "ORDER BY p.id, a.id"
    )
    found = [
        {"row": number, "history": history_of(list(own))}
        for number, own in groupby(installs, key=lambda row: row.id)
    ]
    op.execute("UPDATE partitions SET history = previous || ':' WHERE previous IS NOT NULL")
    update_each("UPDATE partitions SET history = :history WHERE id = :row", found)


def history_of(installs: list[Any]) -> str:
    """Follow each version back to the attempt that installed it."""
    by_version = {install.new: install for install in installs}
    version, seen = installs[0].previous, {installs[0].active}
    entries: list[str] = []
    while version and version not in seen and len(entries) < _REMEMBERED:
        seen.add(version)
        install = by_version.get(version)
        entries.append(f"{version}:{(install.rollout or 0) if install else ''}")
        version = install and install.old
    return " ".join(entries)


def fill_peers() -> None:
    several = "SELECT device_id FROM partitions WHERE position = 1"
    found = rows(
        f"SELECT device_id, name, active FROM partitions WHERE device_id IN ({several}) "
        "ORDER BY device_id"
    )
    peers = [
        {"row": device, "peers": compact({row.name: row.active for row in own})}
        for device, own in groupby(found, key=lambda row: row.device_id)
    ]
    update_each("UPDATE partitions SET peers = :peers WHERE device_id = :row", peers)


def compact(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def update_each(sql: str, values: Iterable[dict[str, Any]]) -> None:
    if values := list(values):
        op.get_bind().execute(sa.text(sql), values)


def upgrade_rollouts() -> None:
    add("rollouts", builds={}, scope={}, proven=[], findings={}, trend=[], needs_count=True)
    add("rollouts", has_completed=False, is_overtaken=False, lacks_readings=False, is_held=False)
    add("rollouts", rolled_back_at=0, counted_uptime=0.0)
    op.execute("UPDATE rollouts SET count_after = 0, has_completed = (state = 'completed')")
    documents = (sa.column(name, sa.JSON()) for name in ("builds", "scope", "proven"))
    rollouts = sa.table("rollouts", sa.column("id"), *documents)
    for row in rows("SELECT id, sha256, plan, phase, progress FROM rollouts").all():
        scope: dict[str, list[str]] = {}
        signed = "SELECT DISTINCT product, partition FROM releases WHERE sha256 = :sha256"
        for product, partition in rows(signed, sha256=row.sha256):
            scope.setdefault(product, []).append(partition)
        proven = [as_json(row.progress).get("confirmed", 0)] * max(0, row.phase - 1)
        values = {"builds": {row.sha256: None}, "scope": scope, "proven": proven}
        op.execute(rollouts.update().where(rollouts.c.id == row.id).values(values))
        patience = as_json(row.plan)["halt"]["silence_seconds"]
        rows("UPDATE attempts SET patience = :p WHERE rollout = :id", p=patience, id=row.id)
