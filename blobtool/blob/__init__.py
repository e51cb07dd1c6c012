"""Blobs: a model with its weights in one aligned region, and the application's keys beside them."""

from typing import TYPE_CHECKING, Any

from blobtool.blob.blob import Blob, is_blob
from blobtool.blob.header import WOF_OFFSET
from blobtool.blob.join import join_wof
from blobtool.blob.keys import KeyChange, key_changes
from blobtool.blob.loading import as_blob, load_blob
from blobtool.blob.options import PackOptions
from blobtool.blob.packing import ProbeNeedsRun, derive, pack, unpack, weightless_graph
from blobtool.blob.probe import Probe, make_probe

if TYPE_CHECKING:
    from blobtool.blob.manifest import Manifest, manifest_of

__all__ = [
    "WOF_OFFSET",
    "Blob",
    "KeyChange",
    "Manifest",
    "PackOptions",
    "Probe",
    "ProbeNeedsRun",
    "as_blob",
    "derive",
    "is_blob",
    "join_wof",
    "key_changes",
    "load_blob",
    "make_probe",
    "manifest_of",
    "pack",
    "unpack",
    "weightless_graph",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Importing pydantic takes longer than most commands do, so the manifest waits."""
        if name not in ("Manifest", "manifest_of"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from blobtool.blob import manifest

        return getattr(manifest, name)
