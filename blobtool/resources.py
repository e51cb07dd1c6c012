"""Where the files that ship beside the Python code are."""

from pathlib import Path


def firmware_folder() -> Path:
    """The receiver's C sources: inside the package in a wheel, at the top of a checkout."""
    package = Path(__file__).parent
    shipped = package / "_firmware"
    return shipped if shipped.is_dir() else package.parent / "firmware"
