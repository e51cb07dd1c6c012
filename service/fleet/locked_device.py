"""A device under its lock: loads its partitions, hands events to the rules, and stores the result.

Every request of every update comes through here, so it uses statements that are built once, and
plain rows rather than the ORM.
"""

from typing import Any, cast

from sqlalchemy import Select, Table, bindparam, delete, insert, select, update

from blobtool.release import Abilities
from service.core.tables import InstanceRow
from service.fleet.clocks import UPTIME
from service.fleet.context import FleetTransaction
from service.fleet.rules.attempts import Attempt, Moment
from service.fleet.rules.partitions import Event, Offered, PartitionState, apply
from service.fleet.rules.situation import ABSENT, Situation, write_mapping
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, ReadingRow

DEVICES, PARTITIONS, ATTEMPTS = (
    cast(Table, row.__table__) for row in (DeviceRow, PartitionRow, AttemptRow)
)
SITUATION_COLUMNS = DEVICES.c.firmware_id, *(PARTITIONS.c[name] for name in Situation._fields[1:])
ATTEMPT_COLUMNS = [ATTEMPTS.c[name] for name in Attempt._fields]
GENERATION = select(InstanceRow.generation).scalar_subquery()


def locking(*conditions: Any) -> Select[*tuple[Any, ...]]:
    """Whatever changes a device, its partitions or its attempts holds this lock."""
    return select(DEVICES).where(*conditions).with_for_update(key_share=True)


BY_ID = locking(DEVICES.c.id == bindparam("id"))
BY_NAME = locking(DEVICES.c.name == bindparam("name"))

# A statement of its own: one that waited for the lock would show its joined rows as they were.
_STATE = (
    select(
        GENERATION,
        UPTIME.scalar_subquery(),
        *(PARTITIONS.c[name] for name in ("id", "trial", "details", "returns")),
        *SITUATION_COLUMNS,
        *ATTEMPT_COLUMNS,
    )
    .select_from(DEVICES)
    .outerjoin(PARTITIONS)
    .outerjoin(ATTEMPTS, ATTEMPTS.c.id == PARTITIONS.c.attempt_id)
    .where(DEVICES.c.id == bindparam("device"))
    .order_by(PARTITIONS.c.position)
)
_SITUATION = slice(6, 6 + len(Situation._fields))
_OF_PARTITION = select(*ATTEMPT_COLUMNS).where(ATTEMPTS.c.partition_id == bindparam("partition"))
_BY_NUMBER = _OF_PARTITION.where(ATTEMPTS.c.id == bindparam("number"))
_STANDING = _OF_PARTITION.where(
    ATTEMPTS.c.counts | ATTEMPTS.c.retry.is_not(None), ATTEMPTS.c.new == bindparam("sha256")
)
_UPDATES = {t: update(t).where(t.c.id == bindparam("row")) for t in (DEVICES, PARTITIONS, ATTEMPTS)}
_NEW_ATTEMPT = insert(ATTEMPTS).returning(ATTEMPTS.c.id)
_NEW_PARTITION = insert(PARTITIONS).returning(PARTITIONS.c.id)
_FORGET_READINGS = delete(ReadingRow).where(
    ReadingRow.partition_id == bindparam("partition"), ReadingRow.sha256 == bindparam("version")
)


class LockedDevice:
    """`row` has the columns of `devices`, and `partitions` the state of each, by name."""

    def __init__(self, tx: FleetTransaction, row: dict[str, Any]) -> None:
        self.tx, self.row = tx, row
        self._connection = tx.session.connection()
        rows = self._connection.execute(_STATE, {"device": row["id"]}).all()
        self.now = Moment(tx.now, rows[0][1])
        self.lookups = tx.context.catalogs.lookups(tx, self.now.uptime, rows[0][0])
        states = (_state_in(found) for found in rows if found[2] is not None)
        self.partitions = {state.situation.name: state for state in states}

    @classmethod
    def find(
        cls, tx: FleetTransaction, query: Select[Any], **values: object
    ) -> "LockedDevice | None":
        row = tx.session.connection().execute(query, values).mappings().first()
        return None if row is None else cls(tx, dict(row))

    @property
    def name(self) -> str:
        return str(self.row["name"])

    @property
    def present(self) -> list[str]:
        """The partitions of its last status, in that order."""
        found = [state.situation for state in self.partitions.values()]
        return [at.name for at in sorted(found, key=lambda at: at.position) if at.position >= 0]

    @property
    def firmware(self) -> Abilities | None:
        firmware_id = self.row["firmware_id"]
        return None if firmware_id is None else self.lookups.firmware_with_id(firmware_id)

    def change(self, **columns: Any) -> None:
        self._write(DEVICES, self.row["id"], self.row, columns)
        self.row |= columns
        for name, state in self.partitions.items():
            situation = state.situation._replace(firmware_id=self.row["firmware_id"])
            self.partitions[name] = state._replace(situation=situation)

    def add_partition(self, name: str) -> None:
        values = {"device_id": self.row["id"], "name": name}
        number = self._connection.scalars(_NEW_PARTITION, values).one()
        situation = Situation(self.row["firmware_id"], name)
        self.partitions[name] = PartitionState(number, situation, None, {}, 0, None)

    def remove_partition(self, name: str) -> None:
        gone = self.partitions.pop(name)
        self._connection.execute(delete(PARTITIONS).where(PARTITIONS.c.id == gone.id))

    def set(self, name: str, **facts: Any) -> None:
        """For what no rule decides: a partition's position, its peers and its pin."""
        state = self.partitions[name]
        self._keep(state, state._replace(situation=state.situation._replace(**facts)))

    def apply(self, name: str, event: Event) -> PartitionState:
        before = self.partitions[name]
        after, older = apply(before, event, self.now, self.firmware)
        for attempt in older:
            self._store_attempt(before, attempt)
        if after.attempt:
            after = after._replace(attempt=self._store_attempt(before, after.attempt))
        self._keep(before, after)
        if isinstance(event, Offered):  # Those of an earlier try say nothing about this one.
            values = {"partition": before.id, "version": event.attempt.new}
            self._connection.execute(_FORGET_READINGS, values)
        if after.situation.active != before.situation.active:
            self.share_actives()
        return self.partitions[name]

    def share_actives(self) -> None:
        """Let each partition know what the others run, which says where a model belongs."""
        actives = {name: self.partitions[name].situation.active for name in self.present}
        peers = write_mapping(actives) if len(actives) > 1 else ""
        for name, state in list(self.partitions.items()):
            self.set(name, peers="" if state.situation.position == ABSENT else peers)

    def attempt_with_id(self, number: int) -> tuple[str, Attempt] | None:
        for name, state in self.partitions.items():
            if state.attempt and state.attempt.id == number:
                return name, state.attempt
        for name, state in self.partitions.items():
            values = {"partition": state.id, "number": number}
            if row := self._connection.execute(_BY_NUMBER, values).first():
                return name, Attempt(*row)
        return None

    def standing_attempts(self, name: str, sha256: str) -> list[Attempt]:
        values = {"partition": self.partitions[name].id, "sha256": sha256}
        return [Attempt(*row) for row in self._connection.execute(_STANDING, values)]

    def _store_attempt(self, before: PartitionState, attempt: Attempt) -> Attempt:
        columns = attempt._asdict()
        del columns["id"]
        if attempt.id is None:
            values = columns | {"partition_id": before.id}
            return attempt._replace(id=self._connection.scalars(_NEW_ATTEMPT, values).one())
        known = before.attempt if before.attempt and before.attempt.id == attempt.id else None
        self._write(ATTEMPTS, attempt.id, known._asdict() if known else {}, columns)
        return attempt

    def _keep(self, before: PartitionState, after: PartitionState) -> None:
        if after != before:
            self._write(PARTITIONS, before.id, _columns_of(before), _columns_of(after))
            self.partitions[after.situation.name] = after

    def _write(self, table: Table, row_id: int, old: dict[str, Any], new: dict[str, Any]) -> None:
        if changed := {name: value for name, value in new.items() if old.get(name, ...) != value}:
            self._connection.execute(_UPDATES[table], changed | {"row": row_id})


def _state_in(row: Any) -> PartitionState:
    number, trial, details, returns = row[2 : _SITUATION.start]
    attempt = Attempt(*row[_SITUATION.stop :]) if row[_SITUATION.stop] else None
    return PartitionState(number, Situation(*row[_SITUATION]), trial, details, returns, attempt)


def _columns_of(state: PartitionState) -> dict[str, Any]:
    columns = state.situation._asdict()
    del columns["firmware_id"]
    columns.update(trial=state.trial, details=state.details, returns=state.returns)
    return columns | {"attempt_id": state.attempt and state.attempt.id}
