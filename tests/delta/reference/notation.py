"""Arithmetic, and the address space that base and result share."""

MASK = 2**32 - 1


class Refused(Exception):
    """The patch is damaged."""


def require(condition, flaw):
    if not condition:
        raise Refused(flaw)


def signed(x, width=32):
    half = 1 << width - 1
    return (x + half & 2 * half - 1) - half


def divide(a, b):
    """÷, which rounds towards zero."""
    return a // b if a >= 0 else -(-a // b)


def bits(x):
    return (x & MASK).bit_length()


def clamp(x, low, high):
    return low if x < low else high if x > high else x


def limit(level):
    return clamp(signed(level), -9 * 65536, 29 * 65536)


class Memory:
    def __init__(self, base, result_size, window):
        self.base, self.result_size, self.window = base, result_size, window
        self.result = bytearray()

    @property
    def made(self):
        return len(self.result)

    def read(self, address, size):
        address &= MASK
        is_base = address < len(self.base)
        data, offset = (self.base, address) if is_base else (self.result, address - len(self.base))
        require(offset + size <= len(data), "a read runs past the end")
        require(not self.window or offset >= self.made - self.window, "a read is behind the window")
        return data[offset : offset + size]

    def word(self, address):
        return int.from_bytes(self.read(address, 4), "little")

    def need_room(self, size):
        require(self.made + size <= self.result_size, "an operation passes the result's size")

    def write(self, value, size):
        self.need_room(size)
        self.result += (value % 256**size).to_bytes(size, "little")

    def copy(self, address, size):
        self.need_room(size)
        if address < len(self.base):
            self.result += self.read(address, size)
        else:
            for n in range(size):
                self.result += self.read(address + n, 1)
