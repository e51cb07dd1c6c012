"""One request from a device, or from its gateway: all that it can say and ask."""

import math

from sqlalchemy import bindparam, delete, func, select

from blobtool.api.updates import Poll, Readings, Report, Status
from blobtool.update import describe_status
from service.core.errors import Conflict, Forbidden, NotFound, OverQuota, ServiceError
from service.fleet.abilities import firmware_id_of, firmware_text, is_same_firmware
from service.fleet.context import FleetTransaction
from service.fleet.labels import labels_from
from service.fleet.locked_device import BY_ID, DEVICES, LockedDevice, locking
from service.fleet.offers import answer_poll
from service.fleet.pins import place_early_pins
from service.fleet.rules.partitions import Cancelled, Fetched, Reported, Runs, Seen
from service.fleet.rules.situation import ABSENT, read_history
from service.fleet.tables import ReadingRow
from service.fleet.token_limits import product_of
from service.tokens.principal import Principal

MAX_METRICS = 50
_LARGEST_READING = 1e30
_MAX_ERROR_LENGTH = 1000
_MAX_PARTITIONS = 128
_BEHIND = locking(DEVICES.c.name == bindparam("name"), DEVICES.c.gateway == bindparam("gateway"))
_MINE = ReadingRow.partition_id == bindparam("partition")
_OUTDATED = delete(ReadingRow).where(
    _MINE, ReadingRow.sha256.not_in(bindparam("kept", expanding=True))
)
_HOW_MANY = select(func.count()).where(_MINE, ReadingRow.sha256 == bindparam("sha256"))


def refuse_if_revoked(device: LockedDevice) -> None:
    if device.row["revoked"]:
        raise Forbidden(f"the device {device.name} is revoked. An operator can reinstate it.")


class DeviceRequest:
    """Holds the device's lock until the transaction ends."""

    def __init__(self, device: LockedDevice) -> None:
        refuse_if_revoked(device)
        device.tx.reach.require_product(product_of(device.row))
        self.device = device
        device.tx.context.presence.saw(device.row["id"], device.tx.now)

    @classmethod
    def by(
        cls, tx: FleetTransaction, principal: Principal, name: str | None = None
    ) -> "DeviceRequest":
        """The caller's own device, or the named one behind the calling gateway."""
        if principal.role == "device" and name not in (None, principal.name):
            raise Forbidden("a device's token speaks only for that device. Leave out `device`.")
        if principal.role == "device":
            device = LockedDevice.find(tx, BY_ID, id=principal.id)
        elif name is None:
            raise ServiceError("a gateway must say which device it speaks for. Add `?device=NAME`.")
        else:
            device = LockedDevice.find(tx, _BEHIND, name=name, gateway=principal.name)
        if device is None:
            raise NotFound(f"this gateway has no device {name}. Register it first.")
        return cls(device)

    def take_status(self, status: Status) -> None:
        device, abilities = self.device, status.abilities
        names = [partition.name for partition in abilities.partitions]
        if len(set(names)) < len(names) or not all(names):
            raise ServiceError("each partition needs a name of its own. Correct the firmware.")
        self._check_product(abilities.product)
        before, text = device.firmware, firmware_text(abilities)
        is_news = before is None or firmware_text(before) != text
        is_other_firmware = bool(is_news and before and not is_same_firmware(before, abilities))
        is_other_board = len({device.row["board"], status.board} - {None, ""}) > 1
        facts: dict[str, object] = {"product": abilities.product, "reported": status.attributes}
        if is_news:
            facts["firmware_id"] = firmware_id_of(device.tx, text)
        facts |= {"board": status.board or device.row["board"], "last_seen": device.tx.now}
        device.change(labels=labels_from(device.row | facts), **facts)
        self._arrange(names)
        for partition in abilities.partitions:
            device.apply(partition.name, Seen(partition, is_other_board, is_other_firmware))
        device.share_actives()
        place_early_pins(device, is_first_status=before is None)

    def take_report(self, report: Report) -> None:
        found = self.device.attempt_with_id(report.attempt)
        if found is None or found[1].update_id is None:
            raise NotFound(f"this device was made no offer {report.attempt}. Drop the report.")
        code = None if report.code is None else abs(report.code)
        words = report.error or (None if report.code is None else describe_status(report.code))
        words = words and words[:_MAX_ERROR_LENGTH]
        self.device.apply(found[0], Reported(found[1], report.state, words, code, report.offset))
        if report.state not in ("downloading", "trial"):  # A place under the cap has come free.
            self.device.lookups.catalog.full_until.clear()

    def take_readings(self, readings: Readings) -> None:
        """Keep each metric's newest value, for the versions that it runs, tries and last ran."""
        states = self.device.partitions
        holding = (n for n, s in states.items() if readings.sha256 in (s.situation.active, s.trial))
        state = states[self._partition(readings.partition or next(holding, None))]
        kept = {state.situation.active, state.trial, state.attempt and state.attempt.new}
        kept |= {entry.sha256 for entry in read_history(state.situation.history)[:1]}
        if readings.sha256 not in kept or not readings.metrics:
            return
        tx, mine = self.device.tx, {"partition": state.id}
        connection = tx.session.connection()
        connection.execute(_OUTDATED, mine | {"kept": sorted(filter(None, kept))})
        insert = tx.context.database.insert(ReadingRow)
        new = insert.excluded
        upsert = insert.on_conflict_do_update(
            index_elements=["partition_id", "sha256", "name"],
            set_={"value": new.value, "at": new.at},
            where=new.at.is_(None) | ReadingRow.at.is_(None) | (new.at >= ReadingRow.at),
        )
        common = {"partition_id": state.id, "sha256": readings.sha256, "at": readings.at}
        values = readings.metrics.items()
        connection.execute(upsert, [common | {"name": n, "value": _number(v)} for n, v in values])
        if connection.scalars(_HOW_MANY, mine | {"sha256": readings.sha256}).one() > MAX_METRICS:
            raise OverQuota(f"a device may report {MAX_METRICS} metrics for a version. Send fewer.")

    def take_active(self, active: str | None, partition: str | None = None) -> None:
        """A poll can say what runs. The rest is taken to be as in the last status."""
        self.device.apply(self._partition(partition), Runs(active))

    def note_fetched(self, update_id: str) -> None:
        for name, state in list(self.device.partitions.items()):
            if state.attempt and state.attempt.update_id == update_id:
                self.device.apply(name, Fetched())

    def poll(self, partition: str | None = None) -> Poll:
        self._partition(partition)
        return answer_poll(self.device)

    def _partition(self, name: str | None) -> str:
        if not (names := self.device.present):
            raise Conflict("the device has not sent its status. PUT /v1/d/status first.")
        if name is not None and name not in names:
            raise NotFound(f"the device has no partition {name}. It has: {', '.join(names)}.")
        return name or names[0]

    def _check_product(self, product: str) -> None:
        """Releases are signed for the product that a device names, so it may not name another."""
        row = self.device.row
        self.device.tx.reach.require_product(product)
        expected = row["attributes"].get("product") or row["product"]
        if expected not in (None, product):
            raise Forbidden(
                f"{row['name']} is a {expected}, and now says that it is a {product}. "
                f"If that is true, have an operator give it the attribute product={product}."
            )

    def _arrange(self, names: list[str]) -> None:
        """A partition that the status omits keeps its pin and its history, for when it is back."""
        device = self.device
        if len({*device.partitions, *names}) > _MAX_PARTITIONS:
            raise OverQuota(
                f"{device.name} has named over {_MAX_PARTITIONS} partitions. Delete the device."
            )
        for name in names:
            if name not in device.partitions:
                device.add_partition(name)
        for name in list(device.partitions):
            device.set(name, position=names.index(name) if name in names else ABSENT)
            if name not in names:
                device.apply(name, Cancelled())


def _number(value: float | None) -> float | None:
    is_number = value is not None and math.isfinite(value) and abs(value) <= _LARGEST_READING
    return value if is_number else None
