"""What `backup` and `restore` print."""

from pathlib import Path
from typing import TYPE_CHECKING

from blobtool.cli.output import print_json, printable

if TYPE_CHECKING:
    from blobtool.api.devices import Held
    from service.upkeep.backup_layout import BackupIndex


def report_backup(
    verb: str, path: Path, index: "BackupIndex", as_json: bool, held: "Held | None" = None
) -> None:
    counts = {name: index.rows[name] for name in ("versions", "devices", "rollouts")}
    counts["files"] = len(index.files)
    if as_json:
        print_json({"path": str(path), **counts} | ({"paused": held.model_dump()} if held else {}))
    else:
        listed = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        print(printable(f"{verb} {path}: {listed}"))
        if held:
            print(held.in_words())
