"""The tables of the first release. Constraints are named by the convention in env.py's metadata."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def required(name: str, kind: sa.types.TypeEngine[Any]) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def upgrade() -> None:
    create_builds()
    create_deltas()
    create_events()
    create_instance()
    create_models()
    create_releases()
    create_rollouts()
    create_tokens()
    create_sessions()
    create_webhooks()
    create_workers()
    create_deliveries()
    create_devices()
    create_updates()
    create_versions()
    create_partitions()
    create_attempts()
    create_readings()


def create_builds() -> None:
    op.create_table(
        "builds",
        required("id", WHOLE),
        required("digest", TEXT),
        required("abilities", TEXT),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
        sqlite_autoincrement=True,
    )


def create_deltas() -> None:
    op.create_table(
        "deltas",
        required("base", TEXT),
        required("result", TEXT),
        required("codec", WHOLE),
        required("memory", WHOLE),
        required("window", WHOLE),
        sa.Column("digest", TEXT),
        sa.Column("size", WHOLE),
        required("id", WHOLE),
        required("state", TEXT),
        required("job", TEXT),
        required("due_at", sa.Double()),
        required("tries", WHOLE),
        sa.Column("error", TEXT),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("result", "base", "codec", "memory", "window"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_deltas_state_due_at", "deltas", ["state", "due_at"])


def create_events() -> None:
    op.create_table(
        "events",
        required("id", WHOLE),
        required("at", sa.Double()),
        required("actor", TEXT),
        required("action", TEXT),
        required("subject", TEXT),
        required("detail", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_events_action_id", "events", ["action", "id"])
    op.create_index("ix_events_subject_id", "events", ["subject", "id"])


def create_instance() -> None:
    op.create_table(
        "instance",
        required("id", WHOLE),
        required("generation", WHOLE),
        sa.Column("key_id", TEXT),
        sa.PrimaryKeyConstraint("id"),
    )


def create_models() -> None:
    op.create_table(
        "models",
        required("name", TEXT),
        required("last_number", WHOLE),
        required("created_at", sa.Double()),
        sa.PrimaryKeyConstraint("name"),
    )


def create_releases() -> None:
    op.create_table(
        "releases",
        required("id", WHOLE),
        required("product", TEXT),
        required("partition", TEXT),
        required("key_id", TEXT),
        required("sequence", WHOLE),
        required("sha256", TEXT),
        required("signed_by", TEXT),
        required("data", sa.LargeBinary()),
        required("created_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("product", "partition", "key_id", "sequence"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_releases_sha256", "releases", ["sha256"])


def create_rollouts() -> None:
    op.create_table(
        "rollouts",
        required("id", WHOLE),
        required("sha256", TEXT),
        required("plan", sa.JSON()),
        required("state", TEXT),
        required("phase", WHOLE),
        required("reason", TEXT),
        sa.Column("soak_until", sa.Double()),
        required("forgiven", sa.JSON()),
        sa.Column("back_to", TEXT),
        required("revision", WHOLE),
        required("seats", WHOLE),
        required("seats_taken", WHOLE),
        required("progress", sa.JSON()),
        sa.Column("counted_at", sa.Double()),
        required("count_after", sa.Double()),
        required("created_at", sa.Double()),
        required("created_by", TEXT),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_rollouts_state", "rollouts", ["state"])


def create_tokens() -> None:
    op.create_table(
        "tokens",
        required("id", WHOLE),
        required("name", TEXT),
        required("role", TEXT),
        required("digest", TEXT),
        required("tags", sa.JSON()),
        sa.Column("uses_left", WHOLE),
        required("revoked", sa.Boolean()),
        sa.Column("expires_at", sa.Double()),
        required("created_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
        sqlite_autoincrement=True,
    )


def create_sessions() -> None:
    op.create_table(
        "sessions",
        required("digest", TEXT),
        required("token_id", WHOLE),
        required("expires_at", sa.Double()),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"]),
        sa.PrimaryKeyConstraint("digest"),
    )


def create_webhooks() -> None:
    op.create_table(
        "webhooks",
        required("id", WHOLE),
        required("url", TEXT),
        required("events", sa.JSON()),
        required("secret", TEXT),
        required("created_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )


def create_workers() -> None:
    op.create_table(
        "workers",
        required("name", TEXT),
        required("alive_until", sa.Double()),
        sa.PrimaryKeyConstraint("name"),
    )


def create_deliveries() -> None:
    op.create_table(
        "deliveries",
        required("webhook_id", WHOLE),
        required("event", WHOLE),
        required("id", WHOLE),
        required("state", TEXT),
        required("job", TEXT),
        required("due_at", sa.Double()),
        required("tries", WHOLE),
        sa.Column("error", TEXT),
        sa.ForeignKeyConstraint(["event"], ["events.id"]),
        sa.ForeignKeyConstraint(["webhook_id"], ["webhooks.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_deliveries_state_due_at", "deliveries", ["state", "due_at"])
    op.create_index("ix_deliveries_webhook_id_id", "deliveries", ["webhook_id", "id"])


def create_devices() -> None:
    op.create_table(
        "devices",
        required("id", WHOLE),
        required("name", TEXT),
        sa.Column("token_digest", TEXT),
        sa.Column("gateway", TEXT),
        required("revoked", sa.Boolean()),
        sa.Column("product", TEXT),
        sa.Column("build_id", WHOLE),
        required("tags", sa.JSON()),
        required("attributes", sa.JSON()),
        required("reported", sa.JSON()),
        required("labels", TEXT),
        sa.Column("last_seen", sa.Double()),
        required("created_at", sa.Double()),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
        sa.UniqueConstraint("token_digest"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_devices_gateway", "devices", ["gateway"])


def create_updates() -> None:
    op.create_table(
        "updates",
        required("id", TEXT),
        required("release_id", WHOLE),
        required("delta_id", WHOLE),
        required("size", WHOLE),
        required("digest", TEXT),
        sa.ForeignKeyConstraint(["delta_id"], ["deltas.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["release_id"], ["releases.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_updates_delta_id", "updates", ["delta_id"])


def create_versions() -> None:
    op.create_table(
        "versions",
        required("id", WHOLE),
        required("model", TEXT),
        required("sha256", TEXT),
        required("number", WHOLE),
        required("size", WHOLE),
        required("needs", sa.LargeBinary()),
        sa.Column("label", TEXT),
        sa.Column("parent", TEXT),
        required("notes", TEXT),
        required("metrics", sa.JSON()),
        required("origin", TEXT),
        sa.Column("device", TEXT),
        sa.Column("steps", WHOLE),
        sa.Column("samples", WHOLE),
        required("warnings", sa.JSON()),
        required("retired", sa.Boolean()),
        required("created_at", sa.Double()),
        required("created_by", TEXT),
        sa.ForeignKeyConstraint(["model"], ["models.name"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("model", "label"),
        sa.UniqueConstraint("model", "number"),
        sa.UniqueConstraint("sha256", "model"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_versions_device", "versions", ["device"])
    op.create_index("ix_versions_parent", "versions", ["parent"])


def create_partitions() -> None:
    op.create_table(
        "partitions",
        required("id", WHOLE),
        required("device_id", WHOLE),
        required("name", TEXT),
        required("position", WHOLE),
        sa.Column("active", TEXT),
        sa.Column("trial", TEXT),
        required("floors", TEXT),
        required("state", sa.JSON()),
        sa.Column("pinned", TEXT),
        sa.Column("installed_by", WHOLE),
        sa.Column("previous", TEXT),
        sa.Column("lost", TEXT),
        sa.Column("attempt_id", WHOLE),
        sa.ForeignKeyConstraint(["device_id"], ["devices.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("device_id", "name"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_partitions_active", "partitions", ["active"])


def create_attempts() -> None:
    op.create_table(
        "attempts",
        required("id", WHOLE),
        required("partition_id", WHOLE),
        required("cause", TEXT),
        sa.Column("rollout", WHOLE),
        sa.Column("old", TEXT),
        required("new", TEXT),
        sa.Column("update_id", TEXT),
        sa.Column("kind", TEXT),
        required("size", WHOLE),
        required("full_size", WHOLE),
        required("state", TEXT),
        sa.Column("error", TEXT),
        sa.Column("retry", TEXT),
        required("retries_left", WHOLE),
        required("counts", sa.Boolean()),
        required("due_at", sa.Double()),
        required("started_at", sa.Double()),
        required("updated_at", sa.Double()),
        sa.ForeignKeyConstraint(["partition_id"], ["partitions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_attempts_partition_id_rollout", "attempts", ["partition_id", "rollout"])
    op.create_index("ix_attempts_rollout_updated_at", "attempts", ["rollout", "updated_at"])
    op.create_index("ix_attempts_state_rollout_due_at", "attempts", ["state", "rollout", "due_at"])
    op.create_index("ix_attempts_update_id", "attempts", ["update_id"])


def create_readings() -> None:
    op.create_table(
        "readings",
        required("partition_id", WHOLE),
        required("sha256", TEXT),
        required("name", TEXT),
        required("value", sa.Double()),
        sa.Column("at", sa.Double()),
        sa.ForeignKeyConstraint(["partition_id"], ["partitions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("partition_id", "sha256", "name"),
    )
