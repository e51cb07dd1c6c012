"""Compiles and links one configuration of the receiver, and reads off its sizes."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.firmware.footprint.stack import CallGraph, Chain, depth
from tests.support import ROOT

FIRMWARE = ROOT / "firmware"
_TARGET = ["-mcpu=cortex-m4", "-mthumb", "-Os", "-ffunction-sections", "-fdata-sections"]
_STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror"]
_FORBIDDEN = re.compile(r"\b(_?malloc\w*|_sbrk|__aeabi_(?:[fd]\w+|\w+2[fd]))\b")


@dataclass(frozen=True)
class Footprint:
    code: int
    """Flash: instructions and constants, with all that they take from libraries but `common`."""
    common: int
    """memcpy, memset and memcmp, which any firmware already has."""
    ram: int
    """What the firmware lends. The receiver has no RAM of its own."""
    chain: Chain
    """The deepest chain of calls."""
    faults: list[str]
    """Uses of the heap, of floating point and of globals."""
    by_folder: dict[str, int]
    symbols: list[tuple[str, int]]
    """What is in flash, largest first."""

    @property
    def stack(self) -> int:
        return depth(self.chain)

    def excesses(self, budget: dict[str, int]) -> list[str]:
        over = [
            f"{name} is {getattr(self, name) - limit:,} bytes over its budget"
            for name, limit in budget.items()
            if getattr(self, name) > limit
        ]
        return over + self.faults


def measure(folders: list[str], defines: list[str], uncalled: tuple[str, ...] = ()) -> Footprint:
    """Link these folders of firmware/src, as if firmware called every public function but some."""
    sources = [path for name in folders for path in sorted(FIRMWARE.glob(f"src/{name}/*.c"))]
    with TemporaryDirectory() as scratch:
        objects = [_compile(source, Path(scratch), defines) for source in sources]
        lent = _compile(Path(__file__).with_name("memory.c"), Path(scratch), defines)
        image = _link([*objects, lent], Path(scratch), uncalled)
        sizes = [_sizes(path) for path in objects]
        faults = {f"uses {name}" for name in _FORBIDDEN.findall(_tool("nm", image))}
        faults |= {
            f"{s.name} has globals" for s, (_, ram) in zip(sources, sizes, strict=True) if ram
        }
        by_folder = dict.fromkeys(folders, 0)
        for source, (code, _) in zip(sources, sizes, strict=True):
            by_folder[source.parent.name] += code
        flash, ram, symbols = _sizes(image)[0], _sizes(lent)[1], _symbols(image)
        common = sum(size for name, size in symbols if name in ("memcpy", "memset", "memcmp"))
        chain = _deepest(objects)
        return Footprint(flash - common, common, ram, chain, sorted(faults), by_folder, symbols)


def _tool(name: str, *arguments: object) -> str:
    command = [f"arm-none-eabi-{name}", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _compile(source: Path, scratch: Path, defines: list[str]) -> Path:
    output = scratch / f"{source.parent.name}-{source.stem}.o"
    flags = [*_TARGET, *_STRICT, "-fcallgraph-info=su", *(f"-D{name}" for name in defines)]
    _tool("gcc", *flags, f"-I{FIRMWARE}/include", f"-I{FIRMWARE}/src", "-c", source, "-o", output)
    return output


def _link(objects: list[Path], scratch: Path, uncalled: tuple[str, ...]) -> Path:
    headers = "".join(path.read_text() for path in FIRMWARE.glob("include/*.h"))
    public = set(re.findall(r"\b(blob_\w+)\([a-z]", headers)).difference(uncalled)
    defined = _tool("nm", "--defined-only", "--format=just-symbols", *objects).split()
    roots = [f"-Wl,-u,{name}" for name in defined if name in public or name.startswith("lent_")]
    flags = ["--specs=nano.specs", "-nostartfiles", "-Wl,--gc-sections,-e,0"]
    _tool("gcc", *_TARGET, *flags, *roots, *objects, "-o", scratch / "image.elf")
    return scratch / "image.elf"


def _sizes(path: Path) -> tuple[int, int]:
    """Bytes of flash and of RAM."""
    text, data, bss = map(int, _tool("size", path).splitlines()[1].split()[:3])
    return text + data, data + bss


def _symbols(image: Path) -> list[tuple[str, int]]:
    listing = _tool("nm", "--size-sort", "--reverse-sort", image)
    return [(name, int(size, 16)) for size, name in re.findall(r"(\w+) [tTrRW] (\S+)", listing)]


def _deepest(objects: list[Path]) -> Chain:
    pointed_at = set(re.findall(r"R_ARM_ABS32\s+(\S+)", _tool("objdump", "-r", *objects)))
    graphs = (path.with_suffix(".ci").read_text() for path in objects)
    return CallGraph.read(graphs, pointed_at).deepest()
