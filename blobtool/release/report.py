"""A release in words."""

from blobtool.release.release import Release
from blobtool.text import labelled

_NEEDS = "format", "accelerator", "interface", "io", "graph", "quantization"


def describe(release: Release) -> list[str]:
    """One line for each thing that the release states."""
    needs = release.needs
    rows: dict[str, object] = {
        "action": release.action,
        "product": release.product,
        "partition": release.partition,
        "sequence": str(release.sequence),
        "signed by": release.key_id and f"key {release.key_id}",
        "retires": release.retired_key and f"key {release.retired_key}",
        "blob": release.sha256 and f"{release.sha256} ({release.size:,} bytes)",
        **{name: getattr(needs, name) for name in _NEEDS},
        "operators": " ".join(needs.operators),
        "arena": needs.arena and f"{needs.arena:,} bytes",
        "unknown needs": " ".join(str(need.number) for need in needs.unknown),
    }
    return list(labelled(rows, indent="  "))
