"""Taking in what a device says. The caller holds the device's lock."""

from sqlalchemy import delete, func, select

from blobtool.api.updates import Readings, Report, Status
from blobtool.release import Partition
from blobtool.update import describe_status
from service.core.context import Transaction
from service.core.errors import Conflict, Forbidden, NotFound, OverQuota, ServiceError
from service.fleet import attempts, steps
from service.fleet.abilities import abilities_of, build_id_of, floors_of, state_of
from service.fleet.catalog import Catalogs
from service.fleet.labels import labels_for
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, ReadingRow

MAX_METRICS = 50
_MAX_ERROR_LENGTH = 1000


def take_status(tx: Transaction, device: DeviceRow, status: Status) -> None:
    abilities = status.abilities
    names = [partition.name for partition in abilities.partitions]
    if len(set(names)) < len(names) or not all(names):
        raise ServiceError("each partition needs a name of its own. Correct the firmware.")
    _check_product(device, abilities.product)
    build_id = build_id_of(tx, abilities)
    is_rebuilt = device.build_id != build_id
    device.build_id, device.product = build_id, abilities.product
    device.reported, device.last_seen = status.attributes, tx.now
    device.labels = labels_for(device)
    _match_partitions(tx, device, names)
    for row, partition in zip(device.partitions, abilities.partitions, strict=True):
        _observe(tx, row, partition)
        if is_rebuilt and not row.trial:
            attempts.cancel(tx, row)


def _check_product(device: DeviceRow, product: str) -> None:
    """Releases are signed for the product that a device names, so it may not name another."""
    expected = device.attributes.get("product") or device.product
    if expected not in (None, product):
        raise Forbidden(
            f"{device.name} is a {expected}, and now says that it is a {product}. "
            f"If that is true, have an operator give it the attribute product={product}."
        )


def _match_partitions(tx: Transaction, device: DeviceRow, names: list[str]) -> None:
    rows = {row.name: row for row in device.partitions}
    if early := rows.pop("", None):  # It holds a pin from before the first report.
        rows.setdefault(names[0], early)
    device.partitions = [rows.get(name) or PartitionRow() for name in names]
    for position, row in enumerate(device.partitions):
        row.name, row.position = names[position], position
    tx.session.flush()


def _observe(tx: Transaction, row: PartitionRow, partition: Partition) -> None:
    row.state = state_of(partition)
    attempts.observe_active(tx, row, partition)
    last, trial = attempts.last_attempt(tx, row), partition.trial
    if last and last.new in (partition.trial, partition.pending):
        attempts.advance(tx, row, last, "trial")
        trial = trial or (last.new if last.state == "trial" else None)
    elif last and last.state == "trial" and not partition.updating:
        attempts.revert(tx, row, last, partition)
    row.trial, row.floors = trial, floors_of(partition)


def take_active(tx: Transaction, device: DeviceRow, row: PartitionRow, active: str | None) -> None:
    """A poll can say what runs. The rest is taken to be as in the last status."""
    if active != row.active and (abilities := abilities_of(tx, device)):
        seen = abilities.partition(row.name).model_copy(
            update={"active": active, "last_failure": None}
        )
        attempts.observe_active(tx, row, seen)


def take_report(tx: Transaction, device: DeviceRow, report: Report) -> None:
    attempt = tx.session.get(AttemptRow, report.attempt)
    mine = [row for row in device.partitions if attempt and row.id == attempt.partition_id]
    if attempt is None or not mine or attempt.update_id is None:
        raise NotFound(f"this device was made no offer {report.attempt}. Drop the report.")
    attempts.advance(tx, mine[0], attempt, report.state, _in_words(report))
    if attempt.state not in steps.OPEN:  # A place under the cap may have come free.
        tx.context.part(Catalogs).latest.full_until.clear()


def _in_words(report: Report) -> str | None:
    if report.error:
        return report.error[:_MAX_ERROR_LENGTH]
    return None if report.code is None else describe_status(report.code)


def take_readings(tx: Transaction, device: DeviceRow, readings: Readings) -> None:
    """Keep the newest value of each metric, for the versions that it runs, tries and last ran."""
    holding = (row.name for row in device.partitions if readings.sha256 in (row.active, row.trial))
    partition = partition_of(device, readings.partition or next(holding, None))
    last = attempts.last_attempt(tx, partition)
    relevant = {
        partition.active,
        partition.trial,
        partition.previous,
        last.new if last else None,
    } - {None}
    if readings.sha256 not in relevant:
        return
    mine = ReadingRow.partition_id == partition.id
    tx.session.execute(delete(ReadingRow).where(mine, ReadingRow.sha256.not_in(relevant)))
    same = mine, ReadingRow.sha256 == readings.sha256
    rows = {row.name: row for row in tx.session.scalars(select(ReadingRow).where(*same))}
    for name, value in readings.metrics.items():
        if (row := rows.get(name)) is None:
            row = ReadingRow(partition_id=partition.id, sha256=readings.sha256, name=name)
            tx.session.add(row)
        if readings.at is None or readings.at >= (row.at or 0):
            row.value, row.at = value, readings.at
    if tx.session.scalars(select(func.count()).where(*same)).one() > MAX_METRICS:
        raise OverQuota(f"a device may report {MAX_METRICS} metrics for a version. Send fewer.")


def partition_of(device: DeviceRow, name: str | None) -> PartitionRow:
    if device.build_id is None:
        raise Conflict("the device has not sent its status. PUT /v1/d/status first.")
    for row in device.partitions:
        if name in (None, row.name):
            return row
    names = ", ".join(row.name for row in device.partitions)
    raise NotFound(f"the device has no partition {name}. It has: {names}.")
