"""Keeping what a device trained as a child version. Nothing here ever releases one."""

from functools import partial

from sqlalchemy import func, or_, select

from blobtool.api.registry import Version
from blobtool.training import import_checkpoint
from service.core.context import Context, Transaction
from service.core.errors import NotFound, OverQuota, ServiceError
from service.core.reach import Actor
from service.fleet.locked_device import LockedDevice
from service.fleet.tables import AttemptRow
from service.registry.intake import Added, Description, add_version, without_self_test
from service.registry.lookup import find_by_hash, load_blob
from service.registry.tables import VersionRow


def base_for(tx: Transaction, device: LockedDevice, sha256: str) -> VersionRow:
    """Trained weights outlive an update, so the base may be any version that it has had."""
    history = select(AttemptRow.id).where(
        AttemptRow.partition_id.in_([state.id for state in device.partitions.values()]),
        or_(AttemptRow.old == sha256, AttemptRow.new == sha256),
    )
    has_it = any(sha256 in (s.situation.active, s.trial) for s in device.partitions.values())
    if not has_it and tx.session.scalar(history.limit(1)) is None:
        raise NotFound(f"{device.name} is not known to have run {sha256}. Send its status first.")
    return find_by_hash(tx, sha256)


def upload_trained(
    context: Context, actor: Actor, data: bytes, base: str, about: Description
) -> Added:
    parent = load_blob(context, base)
    child = import_checkpoint(untested := without_self_test(parent), data)
    if child == untested:
        raise ServiceError("these weights equal their base's. Upload them after training.")
    admit = partial(_within_quota, about=about, size=len(child.data))
    added = add_version(context, actor, child, parent, about, admit)
    return added._replace(version=_for_device(added.version, about, actor))


def _within_quota(tx: Transaction, about: Description, size: int) -> None:
    settings = tx.context.settings
    trained = VersionRow.model == about.model, VersionRow.origin == "device"
    own = select(func.count()).where(
        *trained, VersionRow.device == about.device, ~VersionRow.retired
    )
    if tx.session.scalars(own).one() >= settings.trained_versions_per_device:
        raise OverQuota(
            f"{about.device} has its {settings.trained_versions_per_device} trained versions of "
            f"{about.model}. Retire some to make room."
        )
    total = tx.session.scalar(select(func.sum(VersionRow.size)).where(*trained)) or 0
    if total + size > settings.trained_bytes_per_model:
        raise OverQuota(
            f"versions of {about.model} from devices may take {settings.trained_bytes_per_model:,} "
            "bytes. Retire some and collect garbage."
        )


def _for_device(version: Version, about: Description, actor: Actor) -> Version:
    """The bytes may have been there already. What others said about them is not for a device."""
    return version.model_copy(update=vars(about) | {"created_by": actor.name, "variant": None})
