"""ExecuTorch's programs (.pte) and its files of weights (.ptd). Reading needs no PyTorch.

The runtime finds everything from the front of a file, so it ignores a blob's trailer unasked.
"""

from blobtool.formats.executorch.program import read_program
from blobtool.formats.executorch.storage import read_data_file
from blobtool.formats.graph import Format

EXECUTORCH = Format(
    "executorch",
    "an ExecuTorch program",
    lambda data: data[4:8] == b"ET12",
    read_program,
    may_lack_weights=True,
)
EXECUTORCH_DATA = Format(
    "executorch-data", "an ExecuTorch .ptd file", lambda data: data[4:8] == b"FT01", read_data_file
)
