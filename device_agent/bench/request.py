"""What the user asked `flash` to do."""

from dataclasses import dataclass, replace

from blobtool.release import Partition, PrivateKey, Release, sign
from blobtool.update import EncryptionKey


@dataclass(frozen=True)
class FlashRequest:
    partition: str | None = None
    key: PrivateKey | None = None
    release: Release | None = None
    """One that was signed elsewhere."""
    encryption_key: EncryptionKey | None = None
    product: str | None = None
    sequence: int | None = None
    full: bool = False
    force: bool = False
    dry_run: bool = False
    wait: float = 30.0

    def signed(self, release: Release, partition: Partition) -> Release:
        """Number the gate's release, and sign it if there is a key."""
        release = replace(release, product=self.product or release.product)
        if self.key is None:
            return release
        next_number = partition.floor_for(self.key.public.id) + 1
        sequence = next_number if self.sequence is None else self.sequence
        return sign(replace(release, sequence=sequence), self.key)
