"""Why trained weights were not taken."""

from blobtool.errors import BlobtoolError


class OtherModel(BlobtoolError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"these weights are of another model: {cause}. Give the base that was trained."
        )


class DamagedCheckpoint(BlobtoolError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the checkpoint is cut off or damaged: {cause}. Save or copy it again.")
