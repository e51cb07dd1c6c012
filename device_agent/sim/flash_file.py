"""A file as a device's flash. It is mapped, so every write survives the process being killed.

Each partition's areas lie in the order of `spec.Layout`. A device in a fleet keeps its token in
`FLEET_STORAGE` further bytes at the file's end.
"""

import mmap
import sys
from pathlib import Path
from typing import BinaryIO

from blobtool.errors import BlobtoolError
from blobtool.files import write_file
from device_agent.sim.services import FLEET_STORAGE


def map_flash(path: Path, size: int, erased: int, in_fleet: bool = False) -> mmap.mmap:
    """Make the file if it is missing or empty. Any other file is used as it is, or refused.

    A device in a fleet keeps its token in a few more bytes, after the flash.
    """
    try:
        if not path.exists() or (path.is_file() and path.stat().st_size == 0):
            write_file(path, bytes([erased]) * size)
        if (found := path.stat().st_size) not in (size, size + FLEET_STORAGE) or not path.is_file():
            raise BlobtoolError(
                f"{path} has {found:,} bytes, and this device's flash has {size:,}. "
                "Give the options that it was made with, or a new file."
            )
        with path.open("r+b") as stream:
            _lock(stream, path)
            if in_fleet:
                stream.truncate(size := size + FLEET_STORAGE)
            return mmap.mmap(stream.fileno(), size)
    except OSError as error:
        raise BlobtoolError(f"cannot use {path}: {error.strerror}. Check the path.") from error


def _lock(stream: BinaryIO, path: Path) -> None:
    """The mapping keeps a copy of the descriptor, and with it the lock."""
    try:
        if sys.platform == "win32":
            import msvcrt

            stream.seek(0, 2)  # Past the end, since a lock there stops others from reading.
            msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        raise BlobtoolError(
            f"another simulator is using {path}. Stop it, or give a new file."
        ) from error
