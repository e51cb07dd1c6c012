"""The receiver's code, RAM and stack on a Cortex-M4 at -Os, against its budget.

    python -m benchmarks.footprint [--detail]

Exits 1 if a figure is over. It needs arm-none-eabi-gcc 10 or later, with newlib.
"""
