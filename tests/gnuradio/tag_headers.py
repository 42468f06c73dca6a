"""GNU Radio's tag header, written and read without GNU Radio. test_flowgraphs.py checks the real thing."""

import struct

NO = b"\x01"


def symbol(text):
    return struct.pack(">BH", 2, len(text)) + text.encode()


def real(value):
    return struct.pack(">Bd", 4, value)


def rx_time(seconds, fraction):
    return struct.pack(">BIBQ", 12, 2, 11, seconds) + real(fraction)


def header(offset, *tags, count=None, version=1):
    """Each tag is (offset, key, serialised value)."""
    start = struct.pack("<HBQQ", 0x5FF0, version, offset, len(tags) if count is None else count)
    return start + b"".join(struct.pack("<Q", at) + symbol(key) + value + NO for at, key, value in tags)


def tagged(offset, items, *tags):
    return header(offset, *tags) + (items if isinstance(items, bytes) else items.tobytes())


def parse(message):
    """Returns a sink's offset, its tags by key, and its items."""
    position = 0

    def take(layout):
        nonlocal position
        values = struct.unpack_from(layout, message, position)
        position += struct.calcsize(layout)
        return values[0] if len(values) == 1 else values

    def value():
        match take(">B"):
            case 2:
                return take(f"{take('>H')}s").decode()
            case 12:
                return tuple(value() for _ in range(take(">I")))
            case kind:
                return take({4: ">d", 11: ">Q"}[kind])

    magic, version, offset, count = take("<HBQQ")
    assert (magic, version) == (0x5FF0, 1)
    tags = {}
    for _ in range(count):
        assert take("<Q") == offset
        key = value()
        tags[key] = value()
        assert value() == "fftd"
    return offset, tags, message[position:]
