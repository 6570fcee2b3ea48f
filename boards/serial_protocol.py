"""What the host and the Arty's bridge say to each other over the serial line.

A packet is its content and the content's CRC-32, between two FLAG bytes. A damaged packet is ignored.
A request is a HEADER, then the data if it writes. Its reply is the tag, the data if it reads, and a
byte of Trouble. Replies come in order. A request with the same tag as the one before it is answered
again but writes nothing, so the host may repeat even a START.
"""

import struct
import zlib
from enum import IntEnum, IntFlag

BAUD = 3_000_000
FLAG = 0x7E
ESCAPE = 0x7D  # stands before a FLAG or an ESCAPE in a packet, which is then sent with FLIP inverted
FLIP = 0x20
CHECKSUM_BYTES = 4

HEADER = struct.Struct("<HBBI")  # tag, Space and WRITE, count of bytes less one, address
WRITE = 0x80
MAX_DATA = 256

DESCRIPTION = struct.Struct("<4sI")  # SIGNATURE, bytes of memory
SIGNATURE = b"CNS1"


class Space(IntEnum):
    REGISTERS = 0
    MEMORY = 1
    DESCRIPTION = 2


class Trouble(IntFlag):
    NO_SUCH_ADDRESS = 1
    RESTARTED = 2  # no host has read the DESCRIPTION since the board's reset


_FLAG, _ESCAPE = bytes([FLAG]), bytes([ESCAPE])
_ESCAPED_FLAG, _ESCAPED_ESCAPE = bytes([ESCAPE, FLAG ^ FLIP]), bytes([ESCAPE, ESCAPE ^ FLIP])


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES, "little")


def encode_packet(content: bytes) -> bytes:
    checked = content + _checksum(content)
    return _FLAG + checked.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_FLAG, _ESCAPED_FLAG) + _FLAG


def decode_packets(received: bytes) -> tuple[list[bytes], bytes]:
    """The contents of the intact packets, and the start of a packet that has yet to end."""
    *packets, rest = received.split(_FLAG)
    contents = []
    for escaped in packets:
        checked = escaped.replace(_ESCAPED_FLAG, _FLAG).replace(_ESCAPED_ESCAPE, _ESCAPE)
        content = checked[:-CHECKSUM_BYTES]
        if content and checked[-CHECKSUM_BYTES:] == _checksum(content):
            contents.append(content)
    return contents, rest
