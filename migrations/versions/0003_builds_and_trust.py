"""Builds of a version, limits on tokens, encryption keys, and releases that are checked."""

import time

import sqlalchemy as sa
from alembic import op

from blobtool.errors import BlobtoolError
from blobtool.release import Release
from service.registry.signatures import verify_alone

revision = "0003"
down_revision = "0002"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def upgrade() -> None:
    upgrade_versions()
    for name in "models", "products":
        op.add_column("tokens", sa.Column(name, sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("tokens", flag("needs_approval"))
    op.add_column("instance", flag("signs_by_command"))
    op.add_column("releases", flag("withdrawn"))
    op.add_column("updates", sa.Column("encryption_key_id", TEXT))
    op.create_table(
        "encryption_keys",
        sa.Column("product", TEXT, nullable=False),
        sa.Column("key_id", TEXT, nullable=False),
        sa.Column("secret", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("product", "key_id"),
    )
    discard_false_releases()


def upgrade_versions() -> None:
    """SQLite copies the table, which is safe because no other table points to it."""
    with op.batch_alter_table("versions", table_kwargs={"sqlite_autoincrement": True}) as versions:
        versions.add_column(sa.Column("variant", TEXT, nullable=False, server_default=""))
        for name in "model_file", "commit", "run_url", "fitted_from":
            versions.add_column(sa.Column(name, TEXT))
        for name in "number", "label":
            versions.drop_constraint(op.f(f"uq_versions_model_{name}"), type_="unique")
            unique = op.f(f"uq_versions_model_{name}_variant")
            versions.create_unique_constraint(unique, ["model", name, "variant"])


def discard_false_releases() -> None:
    """No device takes a release whose signature is wrong, so its number is free to be used.

    The audit log keeps its bytes.
    """
    connection = op.get_bind()
    columns = [sa.column(name, TEXT) for name in ("actor", "action", "subject")]
    events = sa.table("events", *columns, sa.column("at"), sa.column("detail", sa.JSON()))
    uploaded = sa.text("SELECT id, product, data FROM releases WHERE signed_by = 'publisher'")
    for number, product, data in connection.execute(uploaded).all():
        try:
            verify_alone(Release.parse(bytes(data)))
        except BlobtoolError:
            for rows in "updates WHERE release_id", "releases WHERE id":
                connection.execute(sa.text(f"DELETE FROM {rows} = :id"), {"id": number})
            event = {"at": time.time(), "actor": "service", "action": "release.discarded"}
            detail = {"id": number, "data": bytes(data).hex()}
            connection.execute(events.insert().values(subject=product, detail=detail, **event))
