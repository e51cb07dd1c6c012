"""`file:PATH`: the model file of a Linux device, which is replaced in one step."""

import hashlib
import time
from pathlib import Path
from typing import Self

from blobtool.blob import Blob, as_blob
from blobtool.errors import BlobtoolError
from blobtool.files import MAX_FILE_SIZE, read_file, write_file
from blobtool.gate.receiver import ANY
from blobtool.release import Abilities, Partition, Release
from blobtool.update import DeviceReport, Running, StatusCode, split_update
from device_agent.link import LocalData, LocalInfo, OnProgress, Transfer, UpdateOutcome
from device_agent.link.session import outcome_of

SCHEME = "file:"

_NAME = "model"


class FileDevice:
    """Has a session's methods. Whoever may write the file is trusted, so no key is checked."""

    def __init__(self, port: str) -> None:
        name = port[len(SCHEME) :]
        self.path = Path(name[2:] if name.startswith("///") else name).expanduser()
        if not name or (self.path.exists() and not self.path.is_file()):
            raise BlobtoolError(f"{port} names no file. Write it like file:/opt/app/model.tflite.")
        self.bytes_sent = self.bytes_received = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        pass

    def now(self) -> float:
        return time.monotonic()

    def blob(self) -> Blob | None:
        """A file that is not a model is refused, so that a slip in its name loses nothing."""
        if not self.path.exists() or not (data := read_file(self.path)):
            return None
        try:
            return as_blob(data)
        except BlobtoolError as error:
            raise BlobtoolError(
                f"{self.path} does not hold a model, and is left alone. "
                "Check the path, or remove the file."
            ) from error

    def status(self) -> DeviceReport:
        blob = self.blob()
        partition = Partition(
            name=_NAME,
            slot_size=MAX_FILE_SIZE,
            interface=ANY,
            graph=ANY,
            quantization=ANY,
            active=blob.sha256 if blob else None,
        )
        abilities = Abilities(
            product="file",
            # onert picks its loader by the file's extension.
            format={".tflite": "tflite", ".circle": "circle"}.get(self.path.suffix),
            accelerator=ANY,
            accepts_unsigned=True,
            allows_read=True,
            partitions=(partition,),
        )
        running = {_NAME: Running(blob.sha256, len(blob.data), 0, None)} if blob else {}
        return DeviceReport(abilities, running=running)

    def replace(self, data: bytes) -> Transfer:
        write_file(self.path, data)
        self.bytes_sent += len(data)
        return Transfer(StatusCode.OK, len(data), True, 0, 0)

    def send(self, update: bytes, progress: OnProgress | None = None) -> Transfer:
        from blobtool.delta import apply

        release, base = Release.parse(update), self.blob()
        if release.action != "install":
            raise BlobtoolError(f"a file cannot carry out `{release.action}`. Flash a model.")
        data = apply(base.data if base else None, split_update(update)[1])
        if hashlib.sha256(data).hexdigest() != release.sha256:
            raise BlobtoolError("the update's patch is not for its release. Export it again.")
        return self.replace(data)

    def wait(self, partition: str | None, sha256: str, timeout: float = 0.0) -> UpdateOutcome:
        return outcome_of(self.status().abilities.partition(partition), sha256)

    def read(self, partition: str | None = None, progress: OnProgress | None = None) -> bytes:
        if (blob := self.blob()) is None:
            raise BlobtoolError(f"there is no model at {self.path}. Flash one first.")
        return blob.data

    def local(self, partition: str | None = None) -> LocalInfo | None:
        return None

    def pull(
        self, partition: str | None = None, progress: OnProgress | None = None
    ) -> LocalData | None:
        return None
