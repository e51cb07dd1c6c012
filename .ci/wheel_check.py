"""Checks an installed wheel on any platform. usage: python wheel_check.py CHECKOUT"""

import subprocess
import sys
import tempfile
from pathlib import Path

import blobtool
import service
from blobtool.sources import firmware_folder


def files(folder: Path) -> set[Path]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in found if path.suffix not in {".pyc", ".so", ".pyd", ".o", ".elf"}}


def run(name: str, *words: object, folder: str) -> None:
    subprocess.run([Path(sys.executable).with_name(name), *map(str, words)], check=True, cwd=folder)


def main(checkout: Path) -> None:
    if Path(blobtool.__file__).resolve().parent.parent == checkout:
        sys.exit("blobtool comes from the checkout, not from a wheel.")
    installed = Path(service.__file__).parent
    for source, shipped in (
        ("firmware", firmware_folder()),
        ("migrations", installed / "_migrations"),
        ("service", installed),
        ("blobtool", Path(blobtool.__file__).parent),
    ):
        if missing := files(checkout / source) - files(shipped):
            sys.exit(f"the wheel lacks these of {source}: {sorted(map(str, missing))}")
    old, new = (checkout / "examples" / f"digits-int8-v{number}.tflite" for number in (1, 2))
    with tempfile.TemporaryDirectory() as folder:
        run("blobtool", "diff", old, new, "-o", "update.patch", folder=folder)
        run("blobtool", "apply", old, "update.patch", "-o", "new.blob", folder=folder)
        run("blob-agent", "flash", "new.blob", "--port", "file:model.tflite", folder=folder)
        run("blob-agent", "sim", "--help", folder=folder)
        run("blob-service", "--version", folder=folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
