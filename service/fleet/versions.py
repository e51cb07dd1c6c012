"""What the fleet has to say about versions: which may be shipped, and which may be retired."""

from sqlalchemy import ColumnElement, select

from blobtool.api.registry import Version, VersionChange
from blobtool.release import Needs
from service.core.context import Transaction
from service.core.errors import Conflict
from service.fleet.rules.phases import UNFINISHED
from service.fleet.tables import RolloutRow
from service.registry import versions
from service.registry.lookup import LATEST, builds_of, find_usable, find_version
from service.registry.tables import MAIN, VersionRow


def find_to_ship(tx: Transaction, model: str, ref: str) -> VersionRow:
    """A version that was rolled back goes out again only if it is asked for by name."""
    version = find_usable(tx, model, ref)
    if ref == LATEST and (rollout := withdrawn_by(tx, version)):
        raise Conflict(
            f"the latest version of {model}, number {version.number}, was rolled back in rollout "
            f"{rollout}. Push a better one, or name the version that you want."
        )
    return version


def builds_to_ship(tx: Transaction, version: VersionRow) -> dict[str, str | None]:
    """Each build's variant by its hash, best first: accelerated, then the main one, then larger."""

    def rank(build: VersionRow) -> tuple[bool, bool, int]:
        return not Needs.from_bytes(build.needs).accelerator, build.variant != MAIN, -build.size

    return {row.sha256: row.variant or None for row in sorted(builds_of(tx, version), key=rank)}


def withdrawn_by(tx: Transaction, version: VersionRow) -> int | None:
    """The version's newest rollout, if that was rolled back."""
    query = select(RolloutRow.id, RolloutRow.state).where(_ships(tx, version))
    newest = tx.session.execute(query.order_by(RolloutRow.id.desc()).limit(1)).first()
    return newest.id if newest and newest.state == "rolled_back" else None


def change_version(tx: Transaction, model: str, ref: str, change: VersionChange) -> Version:
    tx.lock()
    shipping = select(RolloutRow.id).where(
        _ships(tx, find_version(tx, model, ref)), RolloutRow.state.in_(UNFINISHED)
    )
    if change.retired and (rollout := tx.session.scalar(shipping.limit(1))):
        raise Conflict(f"rollout {rollout} is shipping this version. Abort it, or let it finish.")
    return versions.change_version(tx, model, ref, change)


def _ships(tx: Transaction, version: VersionRow) -> ColumnElement[bool]:
    return RolloutRow.sha256.in_([build.sha256 for build in builds_of(tx, version)])
