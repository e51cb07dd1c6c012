"""The real oneDNN's reorder, through its C interface."""

import ctypes
import sys
from pathlib import Path

import numpy as np

from tests.support import lacking

# dnnl_format_tag_t in oneDNN 3.
ENUM = {
    "oi": 3, "io": 14, "oihw": 5, "ohwi": 22, "hwio": 28, "ihwo": 26, "iohw": 25, "OIhw8i8o": 107,
    "OIhw16i16o": 79, "OIhw8o8i": 100, "OIhw16o16i": 75, "OIhw4i4o": 88, "OIhw4i16o4i": 85,
    "OIhw2i8o4i": 99, "OIhw8i16o2i": 104, "Ohwi8o": 216, "Ohwi16o": 211, "Oihw16o": 73, "goihw": 6,
    "hwigo": 39, "gOIhw8i8o": 162, "gOIhw16i16o": 124, "Goihw8g": 138, "Goihw16g": 114,
}  # fmt: skip
_TYPES = {"float32": 3, "int8": 5}
_CPU, _IN_ORDER, _SOURCE, _DESTINATION = 1, 1, 1, 17


class _Argument(ctypes.Structure):
    _fields_ = (("id", ctypes.c_int), ("memory", ctypes.c_void_p))


class OneDnn:
    def __init__(self):
        path = Path(sys.prefix, "lib", "libdnnl.so.3")
        if not path.exists():
            lacking("needs the package onednn-cpu-gomp")
        self._library = ctypes.CDLL(str(path))
        self._library.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
        self._engine = self._create("engine_create", _CPU, ctypes.c_size_t(0))
        self._stream = self._create("stream_create", self._engine, _IN_ORDER)

    def _create(self, function, *arguments):
        handle = ctypes.c_void_p()
        assert getattr(self._library, f"dnnl_{function}")(ctypes.byref(handle), *arguments) == 0
        return handle

    def reorder(self, array, dimensions, source, target):
        """`dimensions` are (g,) o, i (, h, w), and `array` has the layout `source`."""
        shape = len(dimensions), (ctypes.c_int64 * 12)(*dimensions), _TYPES[array.dtype.name]
        before, after = (
            self._create("memory_desc_create_with_tag", *shape, ENUM[tag])
            for tag in (source, target)
        )
        result = np.full(self._library.dnnl_memory_desc_get_size(after), 0xAA, np.uint8)
        memories = [
            self._create("memory_create", layout, self._engine, ctypes.c_void_p(data.ctypes.data))
            for layout, data in ((before, array), (after, result))
        ]
        ends = before, self._engine, after, self._engine, None
        plan = self._create("reorder_primitive_desc_create", *ends)
        arguments = (_Argument * 2)((_SOURCE, memories[0]), (_DESTINATION, memories[1]))
        primitive = self._create("primitive_create", plan)
        assert self._library.dnnl_primitive_execute(primitive, self._stream, 2, arguments) == 0
        assert self._library.dnnl_stream_wait(self._stream) == 0
        return result.tobytes()
